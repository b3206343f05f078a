#include "harness/raw.hpp"

#include <dlfcn.h>
#include <stdexcept>

namespace cli::bench {

std::unique_ptr<RawDevice> open_raw(const Device &device) {
  [[maybe_unused]] const std::string_view driver = device.driver;
#ifdef FERRY_RAW_OPENCL
  if (driver == "opencl")
    return open_raw_opencl(device);
#endif
#ifdef FERRY_RAW_CUDA
  if (driver == "cuda")
    return open_raw_cuda(device);
#endif
#ifdef FERRY_RAW_HSA
  if (driver == "hsa")
    return open_raw_hsa(device);
#endif
  return open_raw_host();
}

void *vendor_symbol(const char *library, const char *name) {
  void *handle = dlopen(library, RTLD_NOW | RTLD_LOCAL);
  void *symbol = handle ? dlsym(handle, name) : nullptr;
  if (!symbol)
    throw std::runtime_error(std::string("the baseline cannot load ") + name + " from " + library);
  return symbol;
}

} // namespace cli::bench
