/* Writes past a buffer's end for Oclgrind to report, ignores the refusal, and succeeds. */
#include <CL/cl.h>

int main(void) {
  cl_platform_id platform = NULL;
  cl_device_id device = NULL;
  if (clGetPlatformIDs(1, &platform, NULL) != CL_SUCCESS ||
      clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL) != CL_SUCCESS)
    return 1;

  const char bytes[64] = {0};
  cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
  cl_command_queue queue = clCreateCommandQueue(context, device, 0, NULL);
  cl_mem buffer = clCreateBuffer(context, CL_MEM_READ_WRITE, sizeof bytes, NULL, NULL);
  clEnqueueWriteBuffer(queue, buffer, CL_TRUE, 1, sizeof bytes, bytes, 0, NULL, NULL);
  return 0;
}
