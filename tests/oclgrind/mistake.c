/* Usage: mistake call|access
 * Makes a mistake for Oclgrind to report, ignores the outcome, and succeeds. */
#include <CL/cl.h>

#include <string.h>

int main(int argc, char **argv) {
  cl_platform_id platform = NULL;
  cl_device_id device = NULL;
  if (argc != 2 || clGetPlatformIDs(1, &platform, NULL) != CL_SUCCESS ||
      clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL) != CL_SUCCESS)
    return 1;

  const char bytes[64] = {0};
  cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
  cl_command_queue queue = clCreateCommandQueue(context, device, 0, NULL);
  cl_mem buffer = clCreateBuffer(context, CL_MEM_READ_WRITE, sizeof bytes, NULL, NULL);

  /* The write goes past the buffer's end, or to bytes that are mapped. */
  size_t offset = 0;
  if (strcmp(argv[1], "call") == 0)
    offset = 1;
  else
    clEnqueueMapBuffer(queue, buffer, CL_TRUE, CL_MAP_READ, 0, sizeof bytes, 0, NULL, NULL, NULL);
  clEnqueueWriteBuffer(queue, buffer, CL_TRUE, offset, sizeof bytes, bytes, 0, NULL, NULL);
  return 0;
}
