// A layer for the OpenCL loader that lets one call at a time into Oclgrind. Oclgrind has no locks, and the
// library calls it from threads of its own even when a test has just one. Oclgrind runs all work inside the
// call that flushes or waits, so a call never needs another to finish.
#include <CL/cl_layer.h>

#include <algorithm>
#include <cstring>
#include <mutex>

namespace {

constexpr cl_uint table_entries = sizeof(cl_icd_dispatch) / sizeof(void *);

cl_icd_dispatch below, locking;
std::recursive_mutex mutex; // Oclgrind calls its own API.

template <auto entry, class... Arguments>
auto call_locked(Arguments... arguments) {
  const std::lock_guard lock(mutex);
  return (below.*entry)(arguments...);
}

template <auto... entries>
void put_under_lock() {
  ((locking.*entries = call_locked<entries>), ...);
}

} // namespace

cl_int clGetLayerInfo(cl_layer_info name, size_t size, void *value, size_t *size_out) {
  constexpr cl_layer_api_version version = CL_LAYER_API_VERSION_100;
  if (name != CL_LAYER_API_VERSION || (value && size < sizeof version))
    return CL_INVALID_VALUE;
  if (value)
    std::memcpy(value, &version, sizeof version);
  if (size_out)
    *size_out = sizeof version;
  return CL_SUCCESS;
}

cl_int clInitLayer(cl_uint entries, const cl_icd_dispatch *target, cl_uint *entries_out,
                   const cl_icd_dispatch **layer) {
  *entries_out = std::min(entries, table_entries);
  std::memcpy(&below, target, *entries_out * sizeof(void *));
  locking = below;

  // Every call of the backend's that makes, changes or reads an object.
  using Table = cl_icd_dispatch;
  put_under_lock<&Table::clCreateContext, &Table::clReleaseContext, &Table::clCreateCommandQueue,
                 &Table::clReleaseCommandQueue, &Table::clCreateBuffer, &Table::clReleaseMemObject,
                 &Table::clEnqueueMigrateMemObjects, &Table::clEnqueueReadBuffer,
                 &Table::clEnqueueWriteBuffer, &Table::clEnqueueReadBufferRect,
                 &Table::clEnqueueWriteBufferRect, &Table::clEnqueueCopyBuffer, &Table::clEnqueueFillBuffer,
                 &Table::clEnqueueMapBuffer, &Table::clEnqueueUnmapMemObject,
                 &Table::clEnqueueMarkerWithWaitList, &Table::clFlush, &Table::clFinish,
                 &Table::clWaitForEvents, &Table::clGetEventInfo, &Table::clGetEventProfilingInfo,
                 &Table::clRetainEvent, &Table::clReleaseEvent>();
  *layer = &locking;
  return CL_SUCCESS;
}
