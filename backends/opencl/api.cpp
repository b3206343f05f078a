#include "opencl/api.hpp"

namespace ferry::opencl {
namespace {

const char *error_name(cl_int code) noexcept {
  switch (code) {
#define FERRY_CASE(name)                                                                                     \
  case name:                                                                                                 \
    return #name
    FERRY_CASE(CL_DEVICE_NOT_FOUND);
    FERRY_CASE(CL_DEVICE_NOT_AVAILABLE);
    FERRY_CASE(CL_MEM_OBJECT_ALLOCATION_FAILURE);
    FERRY_CASE(CL_OUT_OF_RESOURCES);
    FERRY_CASE(CL_OUT_OF_HOST_MEMORY);
    FERRY_CASE(CL_PROFILING_INFO_NOT_AVAILABLE);
    FERRY_CASE(CL_MEM_COPY_OVERLAP);
    FERRY_CASE(CL_MAP_FAILURE);
    FERRY_CASE(CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST);
    FERRY_CASE(CL_INVALID_VALUE);
    FERRY_CASE(CL_INVALID_PLATFORM);
    FERRY_CASE(CL_INVALID_DEVICE);
    FERRY_CASE(CL_INVALID_CONTEXT);
    FERRY_CASE(CL_INVALID_COMMAND_QUEUE);
    FERRY_CASE(CL_INVALID_MEM_OBJECT);
    FERRY_CASE(CL_INVALID_EVENT_WAIT_LIST);
    FERRY_CASE(CL_INVALID_EVENT);
    FERRY_CASE(CL_INVALID_OPERATION);
    FERRY_CASE(CL_INVALID_BUFFER_SIZE);
    FERRY_CASE(CL_BUILD_PROGRAM_FAILURE);
    FERRY_CASE(CL_INVALID_BINARY);
    FERRY_CASE(CL_INVALID_BUILD_OPTIONS);
    FERRY_CASE(CL_INVALID_PROGRAM_EXECUTABLE);
    FERRY_CASE(CL_INVALID_ARG_VALUE);
    FERRY_CASE(CL_INVALID_ARG_SIZE);
    FERRY_CASE(CL_INVALID_KERNEL_ARGS);
    FERRY_CASE(CL_INVALID_WORK_GROUP_SIZE);
#undef FERRY_CASE
  default:
    return "error";
  }
}

} // namespace

std::string describe(cl_int code, const std::string &call) {
  return concat(call, ": ", error_name(code), " (", code, ")");
}

void raise(cl_int code, const std::string &call) {
  const bool memory = code == CL_MEM_OBJECT_ALLOCATION_FAILURE || code == CL_OUT_OF_HOST_MEMORY;
  fail(memory ? FERRY_ERR_OUT_OF_MEMORY : FERRY_ERR_DRIVER, describe(code, call));
}

} // namespace ferry::opencl
