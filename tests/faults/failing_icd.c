/* An OpenCL driver that the loader accepts and that cannot list its devices, like one whose kernel module
 * is missing. */
#include <CL/cl_icd.h>

#include <string.h>

static cl_int platform_info(cl_platform_id platform, cl_platform_info which, size_t room, void *value,
                            size_t *size) {
  const char *text = which == CL_PLATFORM_EXTENSIONS       ? "cl_khr_icd"
                     : which == CL_PLATFORM_VERSION        ? "OpenCL 1.2 failing"
                     : which == CL_PLATFORM_ICD_SUFFIX_KHR ? "FAILING"
                                                           : "Failing";
  (void)platform;
  if (size)
    *size = strlen(text) + 1;
  if (value && room <= strlen(text))
    return CL_INVALID_VALUE;
  if (value)
    memcpy(value, text, strlen(text) + 1);
  return CL_SUCCESS;
}

static cl_int device_ids(cl_platform_id platform, cl_device_type type, cl_uint room, cl_device_id *devices,
                         cl_uint *count) {
  (void)platform, (void)type, (void)room, (void)devices, (void)count;
  return CL_OUT_OF_RESOURCES;
}

static cl_int platform_ids(cl_uint room, cl_platform_id *platforms, cl_uint *count) {
  static const cl_icd_dispatch functions = {.clGetPlatformInfo = platform_info, .clGetDeviceIDs = device_ids};
  static const cl_icd_dispatch *platform = &functions; /* Every object of a driver starts with this. */
  if (count)
    *count = 1;
  if (room > 0)
    platforms[0] = (cl_platform_id)&platform;
  return CL_SUCCESS;
}

void *clGetExtensionFunctionAddress(const char *name) {
  if (strcmp(name, "clIcdGetPlatformIDsKHR") == 0)
    return (void *)platform_ids;
  return strcmp(name, "clGetPlatformInfo") == 0 ? (void *)platform_info : NULL;
}
