// Loading and unloading modules, and asking about their kernels.
#include "call.hpp"
#include "images.hpp"

#include <cstdio>
#include <span>

namespace sim {
namespace {

// Takes the options, of which only the error log is simulated.
std::span<char> error_log(Call &call, unsigned count, const CUjit_option *options, void **values) {
  char *text = nullptr;
  size_t size = 0;
  for (unsigned index = 0; index < count; ++index) {
    if (options[index] == CU_JIT_ERROR_LOG_BUFFER)
      text = static_cast<char *>(values[index]);
    else if (options[index] == CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES)
      size = reinterpret_cast<size_t>(values[index]);
    else
      call.violation(CUDA_ERROR_INVALID_VALUE, "option ", options[index], " is not simulated");
  }
  return {text, text ? size : 0};
}

std::shared_ptr<Module> module_of(Call &call, CUmodule handle) {
  const auto found = call.sim.modules.find(handle);
  if (found == call.sim.modules.end())
    call.violation(CUDA_ERROR_INVALID_HANDLE, "module ", handle, " is unloaded, or never was one");
  return found->second;
}

void synchronise(Call &call) {
  const auto context = call.current();
  call.sim.engine.drain(call.lock, context.get());
  call.check_health(*context);
}

} // namespace

CUresult ModuleLoadDataEx(Call &call, CUmodule *out, const void *image, unsigned count, CUjit_option *options,
                          void **values) {
  const std::span<char> log = error_log(call, count, options, values);
  if (!image || reinterpret_cast<uintptr_t>(image) % 8 != 0)
    call.violation(CUDA_ERROR_INVALID_VALUE, "the image is NULL, or not aligned");
  if (call.sim.settings.load_result != CUDA_SUCCESS)
    return call.sim.settings.load_result;
  synchronise(call);
  auto module = std::make_shared<Module>();
  module->context = call.current();
  try {
    module->program = read_image(static_cast<const char *>(image), call.sim.settings.architecture,
                                 call.sim.settings.driver_version);
  } catch (const BadImage &bad) {
    std::snprintf(log.data(), log.size(), "%s", bad.log.c_str());
    return bad.code;
  } catch (const ptx::Unsupported &unsupported) {
    call.violation(CUDA_ERROR_NOT_SUPPORTED, unsupported.what, " is not simulated");
  }
  call.result(out) = call.sim.new_handle<CUmodule>();
  call.sim.modules[*out] = std::move(module);
  return CUDA_SUCCESS;
}

// As with a free: it may wait for the device, but need not.
CUresult ModuleUnload(Call &call, CUmodule handle) {
  const auto module = module_of(call, handle);
  call.check_current(*module->context, "module");
  if (module->launches > 0)
    call.violation(CUDA_ERROR_INVALID_VALUE, "a launch of the module is still queued");
  std::erase_if(call.sim.kernels, [&](const auto &each) { return each.second.module == module; });
  call.sim.modules.erase(handle);
  call.sim.engine.drain(call.lock, module->context.get());
  return CUDA_SUCCESS;
}

CUresult ModuleGetFunction(Call &call, CUfunction *out, CUmodule handle, const char *name) {
  const auto module = module_of(call, handle);
  call.check_current(*module->context, "module");
  const auto found = module->program.routines.find(std::string_view(&call.result(name)));
  if (found == module->program.routines.end() || !found->second.is_kernel || !found->second.defined)
    return CUDA_ERROR_NOT_FOUND;
  synchronise(call); // A driver that loads lazily does it here.
  Kernel kernel{module, &found->second};
  for (const auto &[address, size] : found->second.shared_sizes)
    kernel.static_shared += static_cast<int>(size);
  if (kernel.static_shared > default_shared_bytes)
    return CUDA_ERROR_INVALID_PTX;
  kernel.max_dynamic_shared = default_shared_bytes - kernel.static_shared;
  if (const uint32_t bound = found->second.max_threads; bound != 0 && bound < max_block_size)
    kernel.max_threads = static_cast<int>(bound);
  call.result(out) = call.sim.new_handle<CUfunction>();
  call.sim.kernels[*out] = std::move(kernel);
  return CUDA_SUCCESS;
}

CUresult FuncGetAttribute(Call &call, int *value, CUfunction_attribute attribute, CUfunction handle) {
  const Kernel &kernel = call.kernel(handle);
  switch (attribute) {
  case CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK:
    call.result(value) = kernel.max_threads;
    return CUDA_SUCCESS;
  case CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES:
    call.result(value) = kernel.static_shared;
    return CUDA_SUCCESS;
  case CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES:
    call.result(value) = kernel.max_dynamic_shared;
    return CUDA_SUCCESS;
  default:
    call.violation(CUDA_ERROR_INVALID_VALUE, "attribute ", attribute, " is not simulated");
  }
}

CUresult FuncSetAttribute(Call &call, CUfunction handle, CUfunction_attribute attribute, int value) {
  Kernel &kernel = call.kernel(handle);
  if (attribute != CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES)
    call.violation(CUDA_ERROR_INVALID_VALUE, "attribute ", attribute, " is not simulated");
  if (value < 0 || value > max_shared_bytes - kernel.static_shared)
    call.violation(CUDA_ERROR_INVALID_VALUE, "the device has no ", value, " bytes of dynamic shared memory");
  kernel.max_dynamic_shared = value;
  return CUDA_SUCCESS;
}

#if CUDA_VERSION >= 12040
CUresult FuncGetParamInfo(Call &call, CUfunction handle, size_t index, size_t *offset, size_t *size) {
  const std::vector<ptx::Variable> &parameters = call.kernel(handle).routine->parameters;
  if (index >= parameters.size())
    return CUDA_ERROR_INVALID_VALUE;
  call.result(offset) = parameters[index].offset;
  if (size)
    *size = parameters[index].size;
  return CUDA_SUCCESS;
}
#endif

} // namespace sim
