// Whether an OpenCL platform of this machine has a GPU. It needs no OpenCL header.
#include "common/shared_library.hpp"

#include <array>
#include <span>

namespace ferry::opencl {

// An AMD GPU does not count: desktops have a driver for it that nobody chose. ROCr's presence decides that.
bool gpu_is_installed() {
  constexpr uint64_t type_gpu = 1 << 2;
  constexpr uint32_t vendor_id = 0x1001, amd = 0x1002;
  void *loader = driver::open_library("libOpenCL.so.1");
  if (!loader)
    return false;
  const auto get_platforms =
      driver::find_symbol<int (*)(uint32_t, void **, uint32_t *)>(loader, "clGetPlatformIDs");
  const auto get_devices =
      driver::find_symbol<int (*)(void *, uint64_t, uint32_t, void **, uint32_t *)>(loader, "clGetDeviceIDs");
  const auto get_info =
      driver::find_symbol<int (*)(void *, uint32_t, size_t, void *, size_t *)>(loader, "clGetDeviceInfo");

  std::array<void *, 32> platforms{};
  uint32_t count = 0;
  if (!get_platforms || !get_devices || !get_info ||
      get_platforms(platforms.size(), platforms.data(), &count) != 0)
    return false;
  for (void *platform : std::span(platforms).first(std::min<size_t>(count, platforms.size()))) {
    void *gpu = nullptr;
    uint32_t vendor = 0;
    if (get_devices(platform, type_gpu, 1, &gpu, nullptr) == 0 &&
        get_info(gpu, vendor_id, sizeof vendor, &vendor, nullptr) == 0 && vendor != amd)
      return true;
  }
  return false;
}

} // namespace ferry::opencl
