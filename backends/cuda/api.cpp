#include "cuda/api.hpp"

#include <algorithm>

namespace ferry::cuda {
namespace {

// By number, because the oldest headers that we build with lack some of the names.
bool sticks(CUresult code) noexcept {
  constexpr int sticky[] = {4, 214, 226, 700, 702, 709, 710, 714, 715, 716, 717, 718, 719, 721, 810, 911};
  return std::find(std::begin(sticky), std::end(sticky), code) != std::end(sticky);
}

const char *advice(CUresult code) noexcept {
  switch (code) {
  case CUDA_ERROR_STUB_LIBRARY:
    return "; this libcuda.so.1 is the toolkit's stub: take its folder off the library path, and install "
           "the NVIDIA driver";
  case CUDA_ERROR_NO_DEVICE:
    return "; no GPU is visible: check CUDA_VISIBLE_DEVICES";
  case CUDA_ERROR_SYSTEM_DRIVER_MISMATCH:
  case CUDA_ERROR_COMPAT_NOT_SUPPORTED_ON_DEVICE:
    return "; libcuda.so.1 does not match the kernel's driver: reboot, or install the NVIDIA driver again";
  default:
    return "";
  }
}

} // namespace

void *Api::require(const char *name, int version) const {
  void *function = nullptr;
  const CUresult code = look_up_(name, &function, version, CU_GET_PROC_ADDRESS_DEFAULT);
  if (*advice(code) != '\0')
    fail(FERRY_ERR_NO_DEVICE, "cuGetProcAddress: error ", static_cast<int>(code), advice(code));
  if (code != CUDA_SUCCESS || !function)
    fail(FERRY_ERR_NO_DEVICE, "libcuda.so.1 has no ", name, " (cuGetProcAddress gave ",
         static_cast<int>(code), "): it is too old; update the NVIDIA driver to one for CUDA 11.4 or later");
  return function;
}

void *Api::find(const char *name, int version) const noexcept {
  void *function = nullptr;
  return look_up_(name, &function, version, CU_GET_PROC_ADDRESS_DEFAULT) == CUDA_SUCCESS ? function : nullptr;
}

std::string Api::describe(CUresult code, std::string_view call) const {
  const char *name = nullptr;
  if (GetErrorName(code, &name) != CUDA_SUCCESS || !name)
    name = "unknown error";
  return concat(call, ": ", name, " (", static_cast<int>(code), ")", advice(code));
}

void Api::raise(CUresult code, const std::string &call, Health *context) const {
  const std::string message = describe(code, call);
  if (context && sticks(code))
    context->lose(message.c_str()).raise();
  fail(code == CUDA_ERROR_OUT_OF_MEMORY ? FERRY_ERR_OUT_OF_MEMORY : FERRY_ERR_DRIVER, message);
}

} // namespace ferry::cuda
