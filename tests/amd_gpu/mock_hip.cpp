// A mock for libamdhip64, with the waits and the rules of graph capture that HIP 6 has.
#include "mock_hip.hpp"

#include <cstdlib>
#include <utility>

namespace {

constexpr int relaxed = 2;
MockHip mock;
thread_local int current_device = 0, capture_mode = 0;

void await_device() {
  std::unique_lock lock(mock.mutex);
  mock.waits.emplace_back(current_device, std::this_thread::get_id());
  mock.changed.notify_all();
  mock.changed.wait(lock, [] { return !mock.busy; });
}

} // namespace

// NOLINTBEGIN(readability-identifier-naming): the names are HIP's.
#pragma GCC visibility push(default)
extern "C" {

MockHip *mock_hip() { return &mock; }

int hipGetDeviceCount(int *count) { return *count = 3, 0; }
int hipGetDevice(int *device) { return *device = current_device, 0; }
int hipSetDevice(int device) { return current_device = device, 0; }
int hipDevicePrimaryCtxGetState(int device, unsigned *flags, int *active) {
  return *flags = 0, *active = device < 2, 0;
}
int hipThreadExchangeStreamCaptureMode(int *mode) { return std::swap(*mode, capture_mode), 0; }

int hipDeviceSynchronize() {
  mock.capture_spoilt = true;
  return await_device(), 0;
}

int hipHostMalloc(void **block, size_t size, unsigned) {
  if (capture_mode != relaxed)
    mock.capture_spoilt = true;
  return mock.out_of_memory ? 2 : (*block = std::malloc(size), 0);
}

int hipHostFree(void *block) {
  if (capture_mode != relaxed)
    mock.capture_spoilt = true;
  await_device();
  return std::free(block), 0;
}
}
#pragma GCC visibility pop
// NOLINTEND(readability-identifier-naming)
