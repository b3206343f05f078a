// Green contexts. Each has a handle of its own, but its memory, modules and events are the primary context's.
#include "call.hpp"

#if CUDA_VERSION >= 12050
namespace sim {

CUresult DeviceGetDevResource(Call &call, CUdevice device, CUdevResource *out, CUdevResourceType type) {
  call.check_device(device);
  call.result(out) = {};
  out->type = type;
  return CUDA_SUCCESS;
}

CUresult DevResourceGenerateDesc(Call &call, CUdevResourceDesc *out, CUdevResource *, unsigned) {
  call.result(out) = call.sim.new_handle<CUdevResourceDesc>();
  return CUDA_SUCCESS;
}

CUresult GreenCtxCreate(Call &call, CUgreenCtx *out, CUdevResourceDesc, CUdevice device, unsigned flags) {
  if (flags != CU_GREEN_CTX_DEFAULT_STREAM)
    call.violation(CUDA_ERROR_INVALID_VALUE, "CU_GREEN_CTX_DEFAULT_STREAM is required");
  CUcontext primary = nullptr;
  DevicePrimaryCtxRetain(call, &primary, device);
  call.result(out) = call.sim.new_handle<CUgreenCtx>();
  call.sim.green_contexts[reinterpret_cast<CUcontext>(*out)] = primary;
  return CUDA_SUCCESS;
}

CUresult CtxFromGreenCtx(Call &call, CUcontext *out, CUgreenCtx green) {
  call.result(out) = reinterpret_cast<CUcontext>(green);
  if (!call.sim.green_contexts.contains(*out))
    call.violation(CUDA_ERROR_INVALID_CONTEXT, "green context ", green, " is destroyed, or never was one");
  return CUDA_SUCCESS;
}

CUresult GreenCtxDestroy(Call &call, CUgreenCtx green) {
  CUcontext handle = nullptr;
  CtxFromGreenCtx(call, &handle, green);
  const CUdevice device = call.context(handle)->device;
  call.sim.green_contexts.erase(handle);
  return DevicePrimaryCtxRelease(call, device);
}

CUresult GreenCtxStreamCreate(Call &call, CUstream *out, CUgreenCtx green, unsigned flags, int) {
  if (flags != CU_STREAM_NON_BLOCKING)
    call.violation(CUDA_ERROR_INVALID_VALUE, "CU_STREAM_NON_BLOCKING is required");
  auto stream = std::make_shared<Stream>();
  CtxFromGreenCtx(call, &stream->green, green);
  stream->context = call.context(stream->green);
  stream->applications = true;
  call.result(out) = call.sim.new_handle<CUstream>();
  call.sim.streams.emplace(*out, std::move(stream));
  return CUDA_SUCCESS;
}

} // namespace sim
#endif
