// Frees and unpins wait for the device. Nothing else may wait for them.
#include "fixture.hpp"

#include <atomic>

namespace {

/// A pinned wrap that counts itself in `released` when the library lets go of it.
Buffer pinned_wrap(ferry_ctx *ctx, void *host, size_t size, std::atomic<size_t> &released) {
  const auto count = [](void *counter) { ++*static_cast<std::atomic<size_t> *>(counter); };
  Buffer buffer;
  must(ferry_buffer_wrap(ctx, host, size, FERRY_BUFFER_PINNED, count, &released, buffer.out()));
  return buffer;
}

/// Needs a thread for a host function and one for a copy.
void check_host_work_runs() {
  const Rig rig("host", MiB);
  call(rig.stream, [](ferry_status status) { return status; });
  copy_all(rig.spare, rig.buffer, rig.stream);
  CHECK(drains(rig.stream));
}

} // namespace

SIM_TEST("unpins that wait for the device hold up no release and no other work") {
  constexpr size_t count = 40;
  Bytes host((count + 1) * 4 * KiB);
  std::atomic<size_t> released = 0;
  const IdleRig rig("cuda:0");
  std::vector<Buffer> wraps(count);
  for (size_t index = 0; index < count; ++index)
    wraps[index] = pinned_wrap(rig.ctx, &host[index * 4 * KiB], 4 * KiB, released);

  Stall stall;
  fill(rig.buffer, 1, rig.stream);
  wraps.clear();
  check_host_work_runs();
  for (const std::string &device : devices()) {
    std::atomic<size_t> elsewhere = 0;
    if (driver_of(device) != "cuda") {
      pinned_wrap(make_ctx(device), &host[count * 4 * KiB], 4 * KiB, elsewhere);
      CHECK(elsewhere == 1);
    }
  }
  CHECK(released == 0);
  stall.end();
  CHECK(eventually([&] { return released == count; }));
}

SIM_TEST("frees past the limit that wait for the device hold up no other work") {
  const IdleRig rig("cuda:0");
  std::vector<Buffer> buffers(40);
  for (Buffer &buffer : buffers)
    buffer = alloc(rig.ctx, MiB);
  REQUIRE_OK(ferry_ctx_set_memory_limit(rig.ctx, MiB));

  Stall stall;
  fill(rig.buffer, 1, rig.stream);
  for (Buffer &buffer : buffers) {
    buffer.reset();
    check_host_work_runs();
  }
  stall.end();
  CHECK(eventually([] { return stats().device_bytes <= MiB; }));
}

SIM_TEST("a wrap made after another's release does not inherit its pin, which may be of other pages") {
  Bytes host(4 * KiB);
  std::atomic<size_t> released = 0;
  const IdleRig rig("cuda:0");
  Buffer first = pinned_wrap(rig.ctx, host.data(), host.size(), released);
  Gate gate(rig.stream);
  fill(first, 1, rig.stream);
  first.reset();
  ferry_sim_reset_counts();
  Buffer second = pinned_wrap(rig.ctx, host.data(), host.size(), released);
  CHECK(route(rig.buffer, second) == "staged");
  gate.open();
  CHECK(eventually([&] { return released == 1; }));
  CHECK(ferry_sim_calls("cuMemHostUnregister") == 1);
  CHECK(ferry_sim_calls("cuMemHostRegister") == 1);
  CHECK(route(rig.buffer, second) == "dma");
  second.reset();
  CHECK(eventually([&] { return released == 2; }));
}

SIM_TEST("out of memory, a released context that is still busy gives up its idle blocks") {
  ferry_sim_set_device_bytes(64 * MiB);
  Ctx old = make_ctx("cuda:0");
  alloc(old, 48 * MiB);
  const Gate gate(default_stream(old));
  old.reset();
  Buffer buffer;
  CHECK_OK(ferry_buffer_alloc(make_ctx("cuda:0"), 48 * MiB, 0, buffer.out()));
}

SIM_TEST("zeroing a small buffer does not queue behind zeroing a large one") {
  const IdleRig rig("cuda:0");
  const Stall stall(ferry_sim_hold_next);
  const Buffer large = alloc(rig.ctx, 16 * MiB, FERRY_BUFFER_ZERO);
  const Buffer small = alloc(rig.ctx, 64, FERRY_BUFFER_ZERO);
  CHECK_OK(ferry_buffer_copy_async(rig.buffer, 0, small, 0, 64, rig.stream));
  CHECK(drains(rig.stream));
}

SIM_TEST("a refused call is not pending, even on a busy stream") {
  const IdleRig rig("cuda:0");
  const Stall stall;
  copy_all(rig.spare, rig.buffer, rig.stream);
  ferry_sim_fail_call("cuMemcpyDtoDAsync", 1, CUDA_ERROR_INVALID_VALUE);
  CHECK_STATUS(ferry_buffer_copy_async(rig.spare, 0, rig.buffer, 0, 1, rig.stream), FERRY_ERR_DRIVER);
  CHECK(pending(rig.stream) == 1);
}
