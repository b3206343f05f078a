// The OpenCL loader's entry points, and its errors.
#pragma once

#include "driver/shared_library.hpp"

#include <CL/cl.h>

namespace ferry::opencl {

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
  FERRY_SYMBOL(ReleaseContext);
  FERRY_SYMBOL(CreateCommandQueue);
  FERRY_SYMBOL(ReleaseCommandQueue);
  FERRY_SYMBOL(CreateBuffer);
  FERRY_SYMBOL(ReleaseMemObject);
  FERRY_SYMBOL(EnqueueMigrateMemObjects);
  FERRY_SYMBOL(EnqueueReadBuffer);
  FERRY_SYMBOL(EnqueueWriteBuffer);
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
#undef FERRY_SYMBOL
};

/// "clFinish: CL_OUT_OF_RESOURCES (-5)".
std::string describe(cl_int code, const std::string &call);
[[noreturn]] void raise(cl_int code, const std::string &call);

void check(cl_int code, const auto &...call) {
  if (code != CL_SUCCESS) [[unlikely]]
    raise(code, concat(call...));
}

} // namespace ferry::opencl
