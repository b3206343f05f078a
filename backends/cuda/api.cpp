#include "cuda/api.hpp"

#include <algorithm>
#include <optional>

namespace ferry::cuda {
namespace {

/// Nothing for an error that leaves the context usable. By number, because the oldest headers that we build
/// with lack some of the names.
std::optional<Health::Cure> cure_for(CUresult code) noexcept {
  const auto among = [&](std::initializer_list<int> codes) {
    return std::ranges::count(codes, int{code}) != 0;
  };
  if (among({214, 709, 710}))
    return Health::Cure::new_context;
  if (among({4, 226, 700, 702, 714, 715, 716, 717, 718, 719, 721, 810, 911}))
    return Health::Cure::new_process;
  return std::nullopt;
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

CUcontext Api::primary_behind(CUstream stream) const noexcept {
  // By hand, since headers before 12.5 lack this form of the call. Its last result is the green context.
  const auto get_contexts =
      reinterpret_cast<CUresult (*)(CUstream, CUcontext *, void **)>(find("cuStreamGetCtx", 12050));
  CUcontext primary = nullptr;
  void *green = nullptr;
  return get_contexts && get_contexts(stream, &primary, &green) == CUDA_SUCCESS && green ? primary : nullptr;
}

std::string Api::describe(CUresult code, std::string_view call) const {
  const char *name = nullptr;
  if (GetErrorName(code, &name) != CUDA_SUCCESS || !name)
    name = "unknown error";
  return concat(call, ": ", name, " (", static_cast<int>(code), ")", advice(code));
}

void Api::raise(CUresult code, const std::string &call, Health *context) const {
  const std::string message = describe(code, call);
  if (const auto cure = cure_for(code); context && cure)
    context->lose(message.c_str(), *cure).raise();
  fail(code == CUDA_ERROR_OUT_OF_MEMORY ? FERRY_ERR_OUT_OF_MEMORY : FERRY_ERR_DRIVER, message);
}

} // namespace ferry::cuda
