// The list of backends. One whose header was missing at build time stays in it, to say so.
#include "driver/registry.hpp"

namespace ferry {

namespace cuda {
bool gpu_is_installed();
std::unique_ptr<driver::Driver> load();
#ifdef FERRY_CUDA_ABSENT
std::unique_ptr<driver::Driver> load() { fail(FERRY_ERR_NO_DEVICE, FERRY_CUDA_ABSENT); }
#endif
} // namespace cuda

namespace hsa {
bool gpu_is_installed();
std::unique_ptr<driver::Driver> load();
#ifdef FERRY_HSA_ABSENT
std::unique_ptr<driver::Driver> load() { fail(FERRY_ERR_NO_DEVICE, FERRY_HSA_ABSENT); }
#endif
} // namespace hsa

namespace opencl {
bool gpu_is_installed();
std::unique_ptr<driver::Driver> load();
#ifdef FERRY_OPENCL_ABSENT
std::unique_ptr<driver::Driver> load() { fail(FERRY_ERR_NO_DEVICE, FERRY_OPENCL_ABSENT); }
#endif
} // namespace opencl

namespace host {
std::unique_ptr<driver::Driver> load();
} // namespace host

std::span<const driver::Backend> driver::backends() noexcept {
  static constinit Backend all[] = {{"cuda", cuda::load, cuda::gpu_is_installed},
                                    {"hsa", hsa::load, hsa::gpu_is_installed},
                                    {"opencl", opencl::load, opencl::gpu_is_installed},
                                    {"host", host::load, [] { return false; }, true}};
  return all;
}

} // namespace ferry
