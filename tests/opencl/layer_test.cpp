// The layer's own traps, sprung by plain OpenCL calls. Without these, tests that the library avoids a trap
// would pass if the trap were missing. FERRY_CL_NEEDS_FLUSH is 1.
#include "fixture.hpp"

namespace {

struct Plain {
  static constexpr size_t size = 64;

  Plain() {
    cl_platform_id platform = nullptr;
    cl_device_id device = nullptr;
    REQUIRE(clGetPlatformIDs(1, &platform, nullptr) == CL_SUCCESS);
    REQUIRE(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, nullptr) == CL_SUCCESS);
    context = clCreateContext(nullptr, 1, &device, nullptr, nullptr, nullptr);
    queue = clCreateCommandQueue(context, device, 0, nullptr);
    other = clCreateCommandQueue(context, device, 0, nullptr);
    buffer = clCreateBuffer(context, CL_MEM_READ_WRITE, size, nullptr, nullptr);
  }
  ~Plain() {
    for (cl_event event : events)
      clReleaseEvent(event);
    clReleaseMemObject(buffer);
    clReleaseCommandQueue(other);
    clReleaseCommandQueue(queue);
    clReleaseContext(context);
  }

  cl_event fill(uint8_t value) {
    cl_event event = nullptr;
    REQUIRE(clEnqueueFillBuffer(queue, buffer, &value, 1, 0, size, 0, nullptr, &event) == CL_SUCCESS);
    return events.emplace_back(event);
  }

  /// One that adds 1 to the first byte of `target`. The caller releases it.
  cl_kernel make_kernel(cl_mem target) const {
    const char *text = "kernel void add1(global uchar *bytes) { ++bytes[0]; }";
    cl_program program = clCreateProgramWithSource(context, 1, &text, nullptr, nullptr);
    REQUIRE(clBuildProgram(program, 0, nullptr, nullptr, nullptr, nullptr) == CL_SUCCESS);
    cl_kernel kernel = clCreateKernel(program, "add1", nullptr);
    clReleaseProgram(program);
    REQUIRE(clSetKernelArg(kernel, 0, sizeof(cl_mem), &target) == CL_SUCCESS);
    return kernel;
  }

  cl_event launch(cl_kernel kernel) {
    const size_t one = 1;
    cl_event event = nullptr;
    REQUIRE(clEnqueueNDRangeKernel(queue, kernel, 1, nullptr, &one, &one, 0, nullptr, &event) == CL_SUCCESS);
    return events.emplace_back(event);
  }

  uint8_t first_byte(cl_command_queue on) const {
    uint8_t value = 0;
    REQUIRE(clEnqueueReadBuffer(on, buffer, CL_TRUE, 0, 1, &value, 0, nullptr, nullptr) == CL_SUCCESS);
    return value;
  }

  cl_context context;
  cl_command_queue queue, other;
  cl_mem buffer;
  std::vector<cl_event> events;
};

cl_int status_of(cl_event event) {
  cl_int status = CL_QUEUED;
  clGetEventInfo(event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof status, &status, nullptr);
  return status;
}

} // namespace

LAYER_TEST("the layer starts nothing until it is flushed") {
  Plain cl;
  cl.fill(1);
  REQUIRE(cl.first_byte(cl.queue) == 1);
  cl_event filled = cl.fill(2);
  for (int look = 0; look < 100; ++look)
    REQUIRE(cl.first_byte(cl.other) == 1);
  CHECK(status_of(filled) > CL_RUNNING);
  clFlush(cl.queue);
  CHECK(eventually([&] { return status_of(filled) == CL_COMPLETE; }));
}

LAYER_TEST("a transfer that the layer fails moves nothing, and only its event tells") {
  Plain cl;
  ferry_cl_fail_transfer(2);
  cl_event good = cl.fill(1);
  cl_event bad = cl.fill(2);
  CHECK(clFinish(cl.queue) == CL_SUCCESS);
  CHECK(status_of(good) == CL_COMPLETE);
  CHECK(status_of(bad) == CL_OUT_OF_RESOURCES);
  CHECK(clWaitForEvents(1, &bad) == CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST);
  CHECK(cl.first_byte(cl.queue) == 1);
}

LAYER_TEST("the layer counts objects, maps of device memory and pageable transfers") {
  const Plain cl;
  cl.first_byte(cl.queue);
  void *mapped =
      clEnqueueMapBuffer(cl.queue, cl.buffer, CL_TRUE, CL_MAP_READ, 0, 1, 0, nullptr, nullptr, nullptr);
  CHECK(stats().objects == 5);
  CHECK(stats().device_maps == 1);
  CHECK(stats().pageable_transfers == 1);
  CHECK(clEnqueueUnmapMemObject(cl.queue, cl.buffer, mapped, 0, nullptr, nullptr) == CL_SUCCESS);
  CHECK(clFinish(cl.queue) == CL_SUCCESS);
}

LAYER_TEST("the layer counts kernels and sub-buffers, and a launch that it fails does nothing") {
  Plain cl;
  const cl_buffer_region region{0, 1};
  cl_mem part = clCreateSubBuffer(cl.buffer, 0, CL_BUFFER_CREATE_TYPE_REGION, &region, nullptr);
  cl_kernel kernel = cl.make_kernel(part);
  CHECK(stats().objects == 6);
  cl.fill(1);
  ferry_cl_fail_transfer(2);
  cl_event good = cl.launch(kernel);
  cl_event bad = cl.launch(kernel);
  CHECK(cl.first_byte(cl.queue) == 2);
  CHECK(status_of(good) == CL_COMPLETE);
  CHECK(status_of(bad) == CL_OUT_OF_RESOURCES);
  CHECK(stats().device_bytes == Plain::size);
  clReleaseKernel(kernel);
  clReleaseMemObject(part);
}
