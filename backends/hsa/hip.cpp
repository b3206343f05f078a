#include "hsa/hip.hpp"

#include "common/shared_library.hpp"
#include "hsa/installation.hpp"

namespace ferry::hsa {
namespace {

/// Each function returns 0 for success.
struct Hip {
  driver::SharedLibrary library;

  int (*get_device_count)(int *) = library.find<decltype(get_device_count)>("hipGetDeviceCount");
  int (*get_device)(int *) = library.find<decltype(get_device)>("hipGetDevice");
  int (*set_device)(int) = library.find<decltype(set_device)>("hipSetDevice");
  int (*get_state)(int, unsigned *, int *) = library.find<decltype(get_state)>("hipDevicePrimaryCtxGetState");
  int (*synchronize)() = library.find<decltype(synchronize)>("hipDeviceSynchronize");
  int (*exchange_mode)(int *) = library.find<decltype(exchange_mode)>("hipThreadExchangeStreamCaptureMode");
  int (*host_malloc)(void **, size_t, unsigned) = library.find<decltype(host_malloc)>("hipHostMalloc");
  int (*host_free)(void *) = library.find<decltype(host_free)>("hipHostFree");

  [[nodiscard]] bool has_used(int device) const noexcept {
    unsigned flags = 0;
    int active = 0;
    return !get_state || get_state(device, &flags, &active) != 0 || active != 0;
  }

  /// hipDeviceSynchronize spoils a graph capture in any thread. HIP's frees wait for the same streams, and in
  /// the relaxed mode spoil none.
  [[nodiscard]] bool await_by_freeing() const noexcept {
    constexpr int relaxed = 2;
    int mode = relaxed;
    if (!exchange_mode || !host_malloc || !host_free || exchange_mode(&mode) != 0)
      return false;
    void *block = nullptr;
    const bool waited = host_malloc(&block, 1, 0) == 0 && host_free(block) == 0;
    exchange_mode(&mode);
    return waited;
  }

  void await(int device) const noexcept {
    int before = device;
    if (get_device)
      get_device(&before);
    if (set_device(device) == 0 && !await_by_freeing())
      synchronize();
    set_device(before);
  }
};

/// Null until one is loaded, which may be at any time.
const Hip *loaded_hip() {
  static constinit std::atomic<const Hip *> known{nullptr};
  if (const Hip *hip = known)
    return hip;
  const std::string path = loaded_library("libamdhip64");
  void *const library = path.empty() ? nullptr : driver::open_library(path.c_str(), RTLD_NOLOAD);
  if (!library)
    return nullptr;
  auto hip = std::make_unique<const Hip>(Hip{{library, "HIP"}});
  if (!hip->set_device || !hip->synchronize)
    return nullptr;
  process::stop_first_at_exit();
  if (const Hip *none = nullptr; known.compare_exchange_strong(none, hip.get()))
    return hip.release();
  return known;
}

} // namespace

void await_hip(std::optional<int> device) noexcept {
  const Hip *hip = nullptr;
  attempt([&] { hip = loaded_hip(); });
  if (!hip)
    return;
  if (device)
    return hip->await(*device);
  int count = 1;
  if (hip->get_device_count && hip->get_device_count(&count) != 0)
    return;
  for (int each = 0; each < count; ++each)
    if (hip->has_used(each))
      hip->await(each);
}

} // namespace ferry::hsa
