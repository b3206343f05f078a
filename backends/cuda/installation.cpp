// Whether this machine has an NVIDIA GPU. It needs no header of NVIDIA's.
#include "common/shared_library.hpp"
#include "common/visibility.hpp"

#include <glob.h>

namespace ferry::cuda {
namespace {

/// A container that was given no GPU has no such file, though its /proc may tell of the host's driver.
bool has_device_file() {
  glob_t files{};
  const bool found = glob("/dev/nvidia[0-9]*", GLOB_NOSORT, nullptr, &files) == 0;
  globfree(&files);
  return found;
}

/// Drivers before 11.3 have no cuGetProcAddress, and the toolkit's stub gives nothing through it.
template <class Function>
Function entry_point(void *library, const char *name) {
  constexpr int first_version = 2000;
  const auto look_up =
      driver::find_symbol<int (*)(const char *, void **, int, uint64_t)>(library, "cuGetProcAddress");
  void *address = nullptr;
  if (look_up && look_up(name, &address, first_version, 0) == 0 && address)
    return reinterpret_cast<Function>(address);
  return driver::find_symbol<Function>(library, name);
}

} // namespace

bool gpu_is_installed() {
  if (driver::hides_every_gpu(std::getenv("CUDA_VISIBLE_DEVICES")))
    return false;
  void *library = driver::open_library("libcuda.so.1");
  if (!library)
    return has_device_file();
  const auto init = entry_point<int (*)(unsigned)>(library, "cuInit");
  const auto get_count = entry_point<int (*)(int *)>(library, "cuDeviceGetCount");
  if (!init || !get_count)
    return false;

  constexpr int stub_library = 34, no_device = 100;
  if (const int code = init(0); code != 0)
    return code != stub_library && code != no_device;
  int count = 0;
  return get_count(&count) != 0 || count > 0;
}

} // namespace ferry::cuda
