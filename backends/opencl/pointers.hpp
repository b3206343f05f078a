// Memory that another library has allocated as USM (Intel's extension) or as SVM.
#pragma once

#include "driver/address.hpp"
#include "opencl/api.hpp"

namespace ferry::opencl {

/// For host memory or an adopted pointer.
inline void *pointer_of(const driver::Address &address) noexcept {
  return address.host ? address.host : reinterpret_cast<void *>(address.offset);
}

class Pointers {
public:
  Pointers(const Api &cl, cl_platform_id platform, cl_device_id device, cl_context context);

  /// Checks as much as the platform can tell.
  void check(const void *pointer, size_t size, const char *device_name) const;
  /// For a pointer that has been checked.
  [[nodiscard]] const PointerCalls &calls_for(const void *pointer) const;

private:
  [[nodiscard]] bool is_usm(const void *pointer) const;
  template <class Value>
  Value ask(const void *pointer, cl_mem_info_intel which) const;

  cl_context context_;
  clGetMemAllocInfoINTEL_fn describe_ = nullptr;
  PointerCalls usm_;
  PointerCalls svm_;
};

} // namespace ferry::opencl
