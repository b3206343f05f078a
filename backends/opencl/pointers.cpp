#include "opencl/pointers.hpp"

#include "driver/driver.hpp"

namespace ferry::opencl {

Pointers::Pointers(const Api &cl, cl_platform_id platform, cl_device_id device, cl_context context)
    : context_(context) {
  const auto text = [&](cl_device_info which) {
    return text_of("clGetDeviceInfo", cl.GetDeviceInfo, device, which);
  };
  constexpr cl_device_info svm_capabilities = 0x1053; // The header names it only for OpenCL 2.0.
  if (!text(CL_DEVICE_VERSION).starts_with("OpenCL 1.") &&
      value_of<cl_bitfield>("clGetDeviceInfo", cl.GetDeviceInfo, device, svm_capabilities) != 0)
    svm_ = cl.svm;
  if (text(CL_DEVICE_EXTENSIONS).find("cl_intel_unified_shared_memory") == std::string::npos)
    return;
  const auto find = [&]<class Function>(Function &function, const char *name) {
    function = reinterpret_cast<Function>(cl.GetExtensionFunctionAddressForPlatform(platform, name));
    return name;
  };
  find(describe_, "clGetMemAllocInfoINTEL");
  usm_.copy_name = find(usm_.copy, "clEnqueueMemcpyINTEL");
  usm_.fill_name = find(usm_.fill, "clEnqueueMemFillINTEL");
  usm_.set_argument_name = find(usm_.set_argument, "clSetKernelArgMemPointerINTEL");
}

template <class Value>
Value Pointers::ask(const void *pointer, cl_mem_info_intel which) const {
  return value_of<Value>("clGetMemAllocInfoINTEL", describe_, context_, pointer, which);
}

bool Pointers::is_usm(const void *pointer) const {
  return describe_ && usm_ &&
         ask<cl_unified_shared_memory_type_intel>(pointer, CL_MEM_ALLOC_TYPE_INTEL) !=
             CL_MEM_TYPE_UNKNOWN_INTEL;
}

void Pointers::check(const void *pointer, size_t size, const char *device_name) const {
  const Range range = Range::at(pointer, size);
  if (is_usm(pointer)) {
    const Range allocation = Range::at(ask<void *>(pointer, CL_MEM_ALLOC_BASE_PTR_INTEL),
                                       ask<size_t>(pointer, CL_MEM_ALLOC_SIZE_INTEL));
    driver::check_within(allocation, range);
  } else if (!svm_ && usm_) {
    fail(FERRY_ERR_INVALID, hexadecimal(range.begin), " is not USM of this cl_context, and ", device_name,
         " has no SVM");
  } else if (!svm_) {
    fail(FERRY_ERR_UNSUPPORTED, device_name,
         " has neither USM nor SVM; give a cl_mem, without FERRY_BUFFER_USM");
  }
}

const PointerCalls &Pointers::calls_for(const void *pointer) const {
  return !svm_ || is_usm(pointer) ? usm_ : svm_;
}

} // namespace ferry::opencl
