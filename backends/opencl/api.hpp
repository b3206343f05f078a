// The OpenCL loader's entry points, and its errors.
#pragma once

#include "common/shared_library.hpp"

#include <CL/cl.h>
#include <CL/cl_ext.h>

#include <vector>

namespace ferry::opencl {

/// The calls that take a pointer where others take a cl_mem. SVM's have the same types as Intel's for USM.
struct PointerCalls {
  clEnqueueMemcpyINTEL_fn copy = nullptr;
  clEnqueueMemFillINTEL_fn fill = nullptr;
  clSetKernelArgMemPointerINTEL_fn set_argument = nullptr;
  const char *copy_name = "";
  const char *fill_name = "";
  const char *set_argument_name = "";

  explicit operator bool() const noexcept { return copy && fill && set_argument; }
};

class Api {
  const driver::SharedLibrary library_{"libOpenCL.so.1",
                                       "install an OpenCL loader (Debian: ocl-icd-libopencl1)"};

public:
#define FERRY_SYMBOL(name)                                                                                   \
  const decltype(&::cl##name) name = library_.require<decltype(&::cl##name)>("cl" #name)
  FERRY_SYMBOL(GetPlatformIDs);
  FERRY_SYMBOL(GetPlatformInfo);
  FERRY_SYMBOL(GetDeviceIDs);
  FERRY_SYMBOL(GetDeviceInfo);
  FERRY_SYMBOL(CreateContext);
  FERRY_SYMBOL(GetContextInfo);
  FERRY_SYMBOL(RetainContext);
  FERRY_SYMBOL(ReleaseContext);
  FERRY_SYMBOL(CreateCommandQueue);
  FERRY_SYMBOL(GetCommandQueueInfo);
  FERRY_SYMBOL(RetainCommandQueue);
  FERRY_SYMBOL(ReleaseCommandQueue);
  FERRY_SYMBOL(CreateBuffer);
  FERRY_SYMBOL(GetMemObjectInfo);
  FERRY_SYMBOL(RetainMemObject);
  FERRY_SYMBOL(ReleaseMemObject);
  FERRY_SYMBOL(EnqueueMigrateMemObjects);
  FERRY_SYMBOL(EnqueueReadBuffer);
  FERRY_SYMBOL(EnqueueWriteBuffer);
  FERRY_SYMBOL(EnqueueReadBufferRect);
  FERRY_SYMBOL(EnqueueWriteBufferRect);
  FERRY_SYMBOL(EnqueueCopyBuffer);
  FERRY_SYMBOL(EnqueueFillBuffer);
  FERRY_SYMBOL(EnqueueMapBuffer);
  FERRY_SYMBOL(EnqueueUnmapMemObject);
  FERRY_SYMBOL(EnqueueMarkerWithWaitList);
  FERRY_SYMBOL(Flush);
  FERRY_SYMBOL(Finish);
  FERRY_SYMBOL(WaitForEvents);
  FERRY_SYMBOL(GetEventInfo);
  FERRY_SYMBOL(GetEventProfilingInfo);
  FERRY_SYMBOL(RetainEvent);
  FERRY_SYMBOL(ReleaseEvent);
  FERRY_SYMBOL(CreateSubBuffer);
  FERRY_SYMBOL(CreateProgramWithSource);
  FERRY_SYMBOL(CreateProgramWithBinary);
  FERRY_SYMBOL(BuildProgram);
  FERRY_SYMBOL(GetProgramInfo);
  FERRY_SYMBOL(GetProgramBuildInfo);
  FERRY_SYMBOL(ReleaseProgram);
  FERRY_SYMBOL(CreateKernel);
  FERRY_SYMBOL(GetKernelInfo);
  FERRY_SYMBOL(GetKernelArgInfo);
  FERRY_SYMBOL(GetKernelWorkGroupInfo);
  FERRY_SYMBOL(SetKernelArg);
  FERRY_SYMBOL(ReleaseKernel);
  FERRY_SYMBOL(EnqueueNDRangeKernel);
  FERRY_SYMBOL(GetExtensionFunctionAddressForPlatform);
#undef FERRY_SYMBOL

  /// OpenCL 2.1's clCreateProgramWithIL, or null. It has the type of the extension that it came from.
  const clCreateProgramWithILKHR_fn CreateProgramWithIL =
      library_.find<clCreateProgramWithILKHR_fn>("clCreateProgramWithIL");
  /// OpenCL 2.0's, or null.
  const PointerCalls svm{library_.find<clEnqueueMemcpyINTEL_fn>("clEnqueueSVMMemcpy"),
                         library_.find<clEnqueueMemFillINTEL_fn>("clEnqueueSVMMemFill"),
                         library_.find<clSetKernelArgMemPointerINTEL_fn>("clSetKernelArgSVMPointer"),
                         "clEnqueueSVMMemcpy",
                         "clEnqueueSVMMemFill",
                         "clSetKernelArgSVMPointer"};
};

/// "clFinish: CL_OUT_OF_RESOURCES (-5)".
std::string describe(cl_int code, const std::string &call);
[[noreturn]] void raise(cl_int code, const std::string &call);

void check(cl_int code, const auto &...call) {
  if (code != CL_SUCCESS) [[unlikely]]
    raise(code, concat(call...));
}

/// Asks a clGet*Info function, whose first arguments are `which`.
template <class Value>
Value value_of(const char *call, auto query, auto... which) {
  Value value{};
  check(query(which..., sizeof value, &value, nullptr), call);
  return value;
}

template <class Item>
std::vector<Item> items_of(const char *call, auto query, auto... which) {
  size_t size = 0;
  check(query(which..., 0, nullptr, &size), call);
  std::vector<Item> items(size / sizeof(Item)); // NOLINT(bugprone-sizeof-expression): handles are pointers.
  check(query(which..., size, items.data(), nullptr), call);
  return items;
}

std::string text_of(const char *call, auto query, auto... which) {
  size_t size = 0;
  check(query(which..., 0, nullptr, &size), call);
  std::string text(size + 1, '\0');
  check(query(which..., text.size(), text.data(), nullptr), call);
  return std::string(trimmed(text.c_str()));
}

} // namespace ferry::opencl
