// The lives of programs and kernels, and kernels' arguments.
#include "layer.hpp"

#include <cstring>
#include <string>
#include <utility>

using namespace layer;

namespace {

constexpr const char *without_doubles = R"(#undef cl_khr_fp64
#undef __opencl_c_fp64
#undef cl_khr_int64_base_atomics
#pragma GCC poison double double2 double3 double4 double8 double16
#line 1
)";

/// `real` takes the context, then `arguments`, then the place for its code.
cl_program create_program(const char *function, cl_context context, cl_int *code_out, auto real,
                          auto... arguments) {
  live(Locked()->contexts, context);
  return create<cl_program>(
      function, code_out, [&](cl_int *code) { return real(context, arguments..., code); },
      [](State &state, cl_program program) { state.programs.insert(program); });
}

void check_live(cl_program program) { live(Locked()->programs, program); }
void check_live(cl_kernel kernel) { live(Locked()->kernels, kernel); }

/// For a call that changes nothing that the layer knows.
cl_int pass_on(const char *function, auto real, auto object, auto... arguments) {
  if (const cl_int code = admit(function))
    return code;
  check_live(object);
  return real(object, arguments...);
}

} // namespace

KernelUse::KernelUse(cl_kernel kernel) : kernel_(kernel) {
  if (std::exchange(live(Locked()->kernels, kernel)->second.in_use, true))
    misuse("two threads use the arguments of one kernel at once");
}

KernelUse::~KernelUse() { live(Locked()->kernels, kernel_)->second.in_use = false; }

cl_program clCreateProgramWithSource(cl_context context, cl_uint count, const char **texts,
                                     const size_t *sizes, cl_int *code_out) {
  if (Locked()->no_compiler)
    misuse("a program is made from source, for a device with no compiler");
  std::string whole = Locked()->no_doubles ? without_doubles : "";
  for (cl_uint index = 0; index < count; ++index)
    whole.append(texts[index], sizes && sizes[index] != 0 ? sizes[index] : std::strlen(texts[index]));
  const char *text = whole.c_str();
  return create_program(__func__, context, code_out, REAL(clCreateProgramWithSource), 1, &text, nullptr);
}

cl_program clCreateProgramWithBinary(cl_context context, cl_uint count, const cl_device_id *devices,
                                     const size_t *sizes, const unsigned char **binaries, cl_int *codes,
                                     cl_int *code_out) {
  return create_program(__func__, context, code_out, REAL(clCreateProgramWithBinary), count, devices, sizes,
                        binaries, codes);
}

cl_int clBuildProgram(cl_program program, cl_uint count, const cl_device_id *devices, const char *options,
                      void (*notify)(cl_program, void *), void *user) {
  size_t source_bytes = 0;
  REAL(clGetProgramInfo)(program, CL_PROGRAM_SOURCE, 0, nullptr, &source_bytes);
  if (source_bytes <= 1 && options && *options == '\0')
    misuse("a binary is built with empty options, which replace its own; only NULL keeps them");
  return pass_on(__func__, REAL(clBuildProgram), program, count, devices, options, notify, user);
}

cl_int clGetProgramInfo(cl_program program, cl_program_info which, size_t room, void *value, size_t *size) {
  return pass_on(__func__, REAL(clGetProgramInfo), program, which, room, value, size);
}

cl_int clGetProgramBuildInfo(cl_program program, cl_device_id device, cl_program_build_info which,
                             size_t room, void *value, size_t *size) {
  return pass_on(__func__, REAL(clGetProgramBuildInfo), program, device, which, room, value, size);
}

cl_int clReleaseProgram(cl_program program) {
  if (const cl_int code = admit(__func__))
    return code;
  {
    const Locked state;
    state->programs.erase(live(state->programs, program));
  }
  return REAL(clReleaseProgram)(program);
}

cl_kernel clCreateKernel(cl_program program, const char *name, cl_int *code_out) {
  check_live(program);
  return create<cl_kernel>(
      __func__, code_out, [&](cl_int *code) { return REAL(clCreateKernel)(program, name, code); },
      [](State &state, cl_kernel kernel) { state.kernels.emplace(kernel, Kernel{}); });
}

cl_int clGetKernelInfo(cl_kernel kernel, cl_kernel_info which, size_t room, void *value, size_t *size) {
  return pass_on(__func__, REAL(clGetKernelInfo), kernel, which, room, value, size);
}

cl_int clGetKernelArgInfo(cl_kernel kernel, cl_uint index, cl_kernel_arg_info which, size_t room, void *value,
                          size_t *size) {
  return pass_on(__func__, REAL(clGetKernelArgInfo), kernel, index, which, room, value, size);
}

cl_int clGetKernelWorkGroupInfo(cl_kernel kernel, cl_device_id device, cl_kernel_work_group_info which,
                                size_t room, void *value, size_t *size) {
  return pass_on(__func__, REAL(clGetKernelWorkGroupInfo), kernel, device, which, room, value, size);
}

cl_int clSetKernelArg(cl_kernel kernel, cl_uint index, size_t size, const void *value) {
  if (const cl_int code = admit(__func__))
    return code;
  const KernelUse use(kernel);
  if (const cl_int code = REAL(clSetKernelArg)(kernel, index, size, value))
    return code;
  // A program from a binary need not say which parameters are buffers, so a buffer is known by its handle.
  cl_mem handle = nullptr;
  if (value && size == sizeof(cl_mem))
    std::memcpy(&handle, value, size);
  const Locked state;
  auto &buffers = live(state->kernels, kernel)->second.buffers;
  buffers.erase(index);
  if (state->buffers.contains(handle))
    buffers.emplace(index, handle);
  return CL_SUCCESS;
}

cl_int clReleaseKernel(cl_kernel kernel) {
  if (const cl_int code = admit(__func__))
    return code;
  {
    const Locked state;
    state->kernels.erase(live(state->kernels, kernel));
  }
  return REAL(clReleaseKernel)(kernel);
}
