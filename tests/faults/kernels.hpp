// The kernels that the scenario launches. Each takes (dst, src, uint32_t count, uint32_t failure), and
// stores each of the bytes of src, plus 1, in dst.
#pragma once

#include <gpuferry/ferry.h>

namespace ferry::test {

constexpr uint32_t block_size = 16;

extern const ferry_kernel_source plain_kernel;
/// It then calls ferry_fail(failure), unless that is 0.
extern const ferry_kernel_source fallible_kernel;
/// In OpenCL C, with a byte of dynamic shared memory for each thread.
extern const ferry_kernel_source opencl_kernel;

} // namespace ferry::test
