// The state, and the control functions that read and set it.
#include "layer.hpp"

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <dlfcn.h>

namespace layer {
namespace {

constexpr const char *functions[] = {"clGetPlatformIDs",
                                     "clGetPlatformInfo",
                                     "clGetExtensionFunctionAddressForPlatform",
                                     "clGetDeviceIDs",
                                     "clGetDeviceInfo",
                                     "clCreateContext",
                                     "clGetContextInfo",
                                     "clRetainContext",
                                     "clReleaseContext",
                                     "clCreateCommandQueue",
                                     "clGetCommandQueueInfo",
                                     "clRetainCommandQueue",
                                     "clReleaseCommandQueue",
                                     "clCreateBuffer",
                                     "clCreateSubBuffer",
                                     "clGetMemObjectInfo",
                                     "clRetainMemObject",
                                     "clReleaseMemObject",
                                     "clCreateProgramWithSource",
                                     "clCreateProgramWithBinary",
                                     "clBuildProgram",
                                     "clGetProgramInfo",
                                     "clGetProgramBuildInfo",
                                     "clReleaseProgram",
                                     "clCreateKernel",
                                     "clGetKernelInfo",
                                     "clGetKernelArgInfo",
                                     "clGetKernelWorkGroupInfo",
                                     "clSetKernelArg",
                                     "clReleaseKernel",
                                     "clEnqueueMigrateMemObjects",
                                     "clEnqueueReadBuffer",
                                     "clEnqueueReadBufferRect",
                                     "clEnqueueWriteBufferRect",
                                     "clEnqueueWriteBuffer",
                                     "clEnqueueCopyBuffer",
                                     "clEnqueueFillBuffer",
                                     "clEnqueueMapBuffer",
                                     "clEnqueueUnmapMemObject",
                                     "clEnqueueNDRangeKernel",
                                     "clEnqueueMarkerWithWaitList",
                                     "clFlush",
                                     "clFinish",
                                     "clWaitForEvents",
                                     "clGetEventInfo",
                                     "clGetEventProfilingInfo",
                                     "clRetainEvent",
                                     "clReleaseEvent"};

/// The same name, in storage that lasts.
std::string_view known(std::string_view function) {
  const auto *found = std::find(std::begin(functions), std::end(functions), function);
  if (found == std::end(functions))
    misuse("there is no function ", function);
  return *found;
}

constinit std::mutex mutex;

// Never destroyed, since other threads may still be calling at exit.
State &the_state() {
  static auto *const state = new State;
  return *state;
}

} // namespace

Locked::Locked() : lock_(mutex), state_(the_state()) {}

void *real_symbol(const char *name) {
  // By its path, because its name now means this library.
  static void *const loader = dlopen(REAL_LOADER_PATH, RTLD_NOW);
  void *symbol = loader ? dlsym(loader, name) : nullptr;
  if (!symbol)
    misuse(REAL_LOADER_PATH " does not provide ", name);
  return symbol;
}

bool switched_on(const char *variable) {
  const char *value = std::getenv(variable);
  return value && std::string_view(value) == "1";
}

void misuse(std::string_view what, std::string_view detail) {
  std::fprintf(stderr, "OpenCL layer: %.*s%.*s\n", static_cast<int>(what.size()), what.data(),
               static_cast<int>(detail.size()), detail.data());
  std::abort();
}

cl_int admit(std::string_view function) {
  const Locked state;
  ++state->stats.calls;
  ++state->calls[known(function)];
  const bool fails = function == state->failing_function && state->calls_to_failure.tick();
  return fails ? state->failing_code : CL_SUCCESS;
}

} // namespace layer

using layer::Locked;

ferry_cl_stats ferry_cl_get_stats() {
  const Locked state;
  ferry_cl_stats stats = state->stats;
  stats.objects = state->contexts.size() + state->queues.size() + state->events.size() +
                  state->programs.size() + state->kernels.size();
  for (const auto &[handle, buffer] : state->buffers)
    stats.objects += 1 + buffer.mappings.size();
  return stats;
}

uint64_t ferry_cl_calls(const char *function) { return Locked()->calls[layer::known(function)]; }

void ferry_cl_reset_counts() {
  const Locked state;
  ferry_cl_stats &stats = state->stats;
  stats.calls = stats.transfers = stats.pageable_transfers = stats.device_maps = stats.doomed_launches = 0;
  stats.peak_pinned_bytes = stats.pinned_bytes;
  state->calls.clear();
}

const char *ferry_cl_function(unsigned index) {
  return index < std::size(layer::functions) ? layer::functions[index] : nullptr;
}

void ferry_cl_fail_call(const char *function, uint64_t nth, int code) {
  const Locked state;
  state->failing_function = nth == 0 ? "" : layer::known(function);
  state->failing_code = code;
  state->calls_to_failure = {nth};
}

void ferry_cl_fail_transfer(uint64_t nth) { Locked()->transfers_to_failure = {nth}; }

int ferry_cl_failure_pending() {
  const Locked state;
  return state->calls_to_failure.left != 0 || state->transfers_to_failure.left != 0;
}

void ferry_cl_limit_memory(uint64_t bytes, int told_by) {
  const Locked state;
  state->memory_limit = bytes;
  state->shortage_told_by = told_by;
}

void ferry_cl_refuse_long_fills(int refuse) { Locked()->refuses_long_fills = refuse != 0; }
