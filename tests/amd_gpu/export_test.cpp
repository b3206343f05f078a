// Memory that has been handed to a library on HIP, and is released under its queued work.
#include "application.hpp"
#include "mock_hip.hpp"

TEST_CASE("exported memory is freed on a library thread, after the loaded HIP's queued work") {
  void *const library = dlopen(FERRY_MOCK_HIP, RTLD_NOW | RTLD_LOCAL);
  REQUIRE(library != nullptr);
  MockHip &hip = *reinterpret_cast<MockHip *(*)()>(dlsym(library, "mock_hip"))();
  const bool pinned = GENERATE(false, true);
  hip.out_of_memory = GENERATE(false, true);
  hip.capture_spoilt = false;

  const Ctx ctx = make_ctx("hsa:1");
  Buffer exported = alloc(ctx, MiB, pinned ? FERRY_BUFFER_PINNED : 0);
  void *const address = native_of(exported);
  const auto is_allocated = [&] {
    hsa_amd_pointer_info_t info{};
    info.size = sizeof info;
    HSA(amd_pointer_info, address, &info, nullptr, nullptr, nullptr);
    return info.type != HSA_EXT_POINTER_TYPE_UNKNOWN && info.sizeInBytes == MiB;
  };
  CHECK_OK(ferry_buffer_bypass_pool(exported));

  std::unique_lock lock(hip.mutex);
  hip.waits.clear();
  hip.busy = true;
  exported.reset();
  CHECK(hip.changed.wait_for(lock, patience, [&] { return !hip.waits.empty(); }));
  CHECK(is_allocated());
  hip.busy = false;
  hip.changed.notify_all();
  lock.unlock();

  CHECK_OK(ferry_ctx_trim(ctx));
  CHECK(!is_allocated());
  std::vector<int> devices;
  for (const auto &[device, thread] : hip.waits) {
    devices.push_back(device);
    CHECK(thread != std::this_thread::get_id());
  }
  CHECK(devices == (pinned ? std::vector{0, 1} : std::vector{1}));
  CHECK(hip.capture_spoilt.load() == hip.out_of_memory.load());
}
