// The names that vendors give the types of parameters.
#pragma once

#include "driver/kernel.hpp"

namespace ferry::driver {

/// As in a Parameter. All are 0 for a struct or a typedef.
struct NamedType {
  ferry_dtype dtype = 0;
  uint32_t size = 0; ///< Of a value.
  ferry_dtype lane = 0;
};

/// What OpenCL C's name for a parameter's type says, such as "uint", "float*" or "float4". CUDA's vectors
/// have those names too.
NamedType opencl_type(std::string_view name) noexcept;

} // namespace ferry::driver
