#include "cuda/function.hpp"

#include "cuda/image.hpp"
#include "cuda/mangling.hpp"
#include "support/scope_exit.hpp"
#include "support/small_vector.hpp"

#include <cstring>

namespace ferry::cuda {
namespace {

/// No kernel's parameters take more, so there are no more of them than this either.
constexpr size_t max_parameter_bytes = 32764;

CUdeviceptr pointer_to(const driver::Argument &memory) noexcept {
  return memory.size == 0 ? 0 : pointer_of(memory.address);
}

} // namespace

Function::Function(const Session &session, const driver::Binary &binary)
    : session_(session), module_(nullptr, Unload{session}) {
  const std::string image(without_bom(binary.code));
  if (const char *flaw = flaw_in(image))
    driver::fail_to_load(session.info().name, flaw);
  const std::vector<Entry> entries = entries_in(image);
  const Session::Relaxed current(session);
  load(image);
  const CUresult code = session.cu.ModuleGetFunction(&function_, module_.get(), binary.symbol.c_str());
  if (code == CUDA_ERROR_NOT_FOUND)
    fail_no_entry(entries, binary.symbol);
  check_loaded(code, "cuModuleGetFunction"); // A driver that loads lazily reads the code only now.
  read_limits();

  signature = binary.signature;
  if (const Entry *entry = find_entry(entries, binary.symbol)) {
    signature = entry->signature;
    limits.required = entry->required_block;
  }
  if (!signature)
    ask_for_signature();
  if (signature) {
    describe_from_symbol(binary.symbol, *signature);
  } else {
    padded_values_.resize(2 * max_parameter_bytes);
    padded_parameters_.assign(max_parameter_bytes, &padded_values_[max_parameter_bytes]);
  }
}

void Function::load(const std::string &image) {
  char log[4096] = "";
  CUjit_option options[] = {CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES};
  void *values[] = {log, reinterpret_cast<void *>(sizeof log - 1)};
  CUmodule module = nullptr;
  check_loaded(session_.cu.ModuleLoadDataEx(&module, image.c_str(), std::size(options), options, values),
               "cuModuleLoadDataEx", log);
  module_.reset(module);
}

void Function::check_loaded(CUresult code, const char *call, const char *log) const {
  const auto refuse = [&](const auto &...why) {
    driver::fail_to_load(concat(session_.info().name, " (", session_.info().arch, ")"),
                         concat(session_.cu.describe(code, call), why..., "\n", log));
  };
  switch (code) {
  case CUDA_ERROR_INVALID_IMAGE:
  case CUDA_ERROR_INVALID_PTX:
  case CUDA_ERROR_INVALID_SOURCE:
  case CUDA_ERROR_NO_BINARY_FOR_GPU:
  case CUDA_ERROR_SHARED_OBJECT_SYMBOL_NOT_FOUND:
    return refuse();
  case CUDA_ERROR_UNSUPPORTED_PTX_VERSION:
    return refuse("; the PTX is newer than the driver: update the NVIDIA driver, or use an older compiler");
  case CUDA_ERROR_JIT_COMPILER_NOT_FOUND:
    fail(FERRY_ERR_UNSUPPORTED, session_.cu.describe(code, call),
         "; PTX needs libnvidia-ptxjitcompiler.so.1: install the whole NVIDIA driver");
  case CUDA_ERROR_JIT_COMPILATION_DISABLED:
    fail(FERRY_ERR_UNSUPPORTED, session_.cu.describe(code, call),
         "; the driver has been told to compile no PTX: unset CUDA_DISABLE_PTX_JIT");
  default:
    session_.check(code, call);
  }
}

int Function::attribute(CUfunction_attribute which) const {
  int value = 0;
  session_.check(session_.cu.FuncGetAttribute(&value, which, function_), "cuFuncGetAttribute");
  return value;
}

void Function::read_limits() {
  const auto device = [&](CUdevice_attribute which) {
    return static_cast<uint32_t>(session_.attribute(which));
  };
  limits.block = static_cast<uint32_t>(attribute(CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK));
  limits.threads = {device(CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X), device(CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y),
                    device(CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z)};
  limits.blocks = {device(CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X), device(CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y),
                   device(CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z)};

  // A kernel gets more than 48 KiB only by asking. Asking now keeps launches down to one call.
  const int given = attribute(CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES);
  const int possible = session_.attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN) -
                       attribute(CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES);
  if (possible > given)
    session_.check(
        session_.cu.FuncSetAttribute(function_, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, possible),
        "cuFuncSetAttribute");
  limits.shared_bytes = static_cast<uint64_t>(std::max(given, possible));
}

void Function::ask_for_signature() {
#if CUDA_VERSION >= 12040
  const auto describe =
      reinterpret_cast<PFN_cuFuncGetParamInfo_v12040>(session_.cu.find("cuFuncGetParamInfo", 12040));
  if (!describe)
    return;
  std::vector<driver::Parameter> parameters;
  for (size_t offset = 0, size = 0;;) {
    const CUresult code = describe(function_, parameters.size(), &offset, &size);
    if (code == CUDA_ERROR_INVALID_VALUE) // The only way to learn how many there are.
      break;
    session_.check(code, "cuFuncGetParamInfo");
    parameters.push_back(parameter_of_size(static_cast<uint32_t>(size)));
  }
  signature = std::move(parameters);
#endif
}

void Function::launch(CUstream stream, const driver::Grid &grid,
                      std::span<const driver::Argument> arguments) {
  if (!signature)
    return launch_unchecked(stream, grid, arguments);
  SmallVector<CUdeviceptr, 64> pointers;
  SmallVector<void *, 64> parameters;
  pointers.reserve(arguments.size());
  parameters.reserve(arguments.size());
  CUdeviceptr *pointer = pointers.begin();
  void **parameter = parameters.begin();
  for (const driver::Argument &argument : arguments)
    *parameter++ = argument.value ? const_cast<std::byte *>(argument.value)
                                  : static_cast<void *>(&(*pointer++ = pointer_to(argument)));
  enqueue(stream, grid, parameters.begin());
}

// The driver reads as many parameters as the kernel has, each at the kernel's size for it. So there are as
// many here as any kernel has, with room after each for the largest.
void Function::launch_unchecked(CUstream stream, const driver::Grid &grid,
                                std::span<const driver::Argument> arguments) {
  const std::lock_guard lock(padding_mutex_);
  size_t count = 0;
  size_t used = 0;
  const ScopeExit clear([&] {
    std::fill_n(padded_parameters_.begin(), count, &padded_values_[max_parameter_bytes]);
    std::fill_n(padded_values_.begin(), used, std::byte{0});
  });
  for (const driver::Argument &argument : arguments) {
    const CUdeviceptr pointer = argument.value ? 0 : pointer_to(argument);
    const size_t size = argument.value ? argument.size : sizeof pointer;
    if (size > max_parameter_bytes - used || count == padded_parameters_.size())
      fail(FERRY_ERR_INVALID, "the arguments take more than the ", max_parameter_bytes,
           " bytes that CUDA allows");
    const void *bytes = argument.value ? static_cast<const void *>(argument.value) : &pointer;
    padded_parameters_[count++] = std::memcpy(&padded_values_[used], bytes, size);
    used += size;
  }
  enqueue(stream, grid, padded_parameters_.data());
}

void Function::enqueue(CUstream stream, const driver::Grid &grid, void **parameters) const {
  const auto blocks = [&](size_t axis) { return static_cast<unsigned>(grid.blocks[axis]); };
  session_.check(session_.cu.LaunchKernel(function_, blocks(0), blocks(1), blocks(2), grid.threads[0],
                                          grid.threads[1], grid.threads[2], grid.shared_bytes, stream,
                                          parameters, nullptr),
                 "cuLaunchKernel");
}

} // namespace ferry::cuda
