// What a translated source uses, in CUDA C++.
#pragma once

#include <string_view>

namespace ferry::cuda {

inline constexpr std::string_view cuda_prelude = R"(
#define FERRY_KERNEL extern "C" __global__ __launch_bounds__(1024)
#define FERRY_FUNCTION static __device__ inline
#define FERRY_NOT_INLINED static __device__ __attribute__((noinline))
#define FERRY_GLOBAL
#define FERRY_IN_SHARED
#define FERRY_IN_CONSTANT
#define FERRY_SHARED_STORAGE __shared__
#define FERRY_CONSTANT_STORAGE static __device__
#define FERRY_MAY_ALIAS
#define FERRY_LITERAL(type, tag) tag
typedef bool ferry_bool;
typedef double ferry_float64, ferry_wide;
typedef signed char int8_t;
typedef short int16_t;
typedef int int32_t;
typedef long long int64_t;
typedef unsigned char uint8_t;
typedef unsigned short uint16_t;
typedef unsigned uint32_t;
typedef unsigned long long uint64_t;

#define FERRY_AXIS(name, v) \
  FERRY_FUNCTION uint64_t name(unsigned d) { return d == 0 ? v.x : d == 1 ? v.y : v.z; }
FERRY_AXIS(ferry_local_id, threadIdx) FERRY_AXIS(ferry_block_id, blockIdx)
FERRY_AXIS(ferry_block_size, blockDim) FERRY_AXIS(ferry_block_count, gridDim)
FERRY_FUNCTION uint64_t ferry_global_id(unsigned d) {
  return ferry_block_id(d) * ferry_block_size(d) + ferry_local_id(d);
}
FERRY_FUNCTION void ferry_barrier() { __syncthreads(); }

#define FERRY_ATOMIC(name, T) \
  FERRY_FUNCTION T ferry_atomic_add_##name(volatile T *p, T v) { return atomicAdd((T *)p, v); }
FERRY_ATOMIC(u32, uint32_t) FERRY_ATOMIC(i32, int32_t) FERRY_ATOMIC(u64, uint64_t) FERRY_ATOMIC(f32, float)
FERRY_FUNCTION void ferry_report(int32_t *word, int32_t code) { atomicCAS(word, 0, code); }

#define FERRY_MATHS(name, parameters, arguments) \
  FERRY_FUNCTION float ferry_##name##_float32 parameters(float) { return name##f arguments; } \
  FERRY_FUNCTION double ferry_##name##_float64 parameters(double) { return name arguments; }
FERRY_FUNCTION float ferry_for_type(float, float single, double) { return single; }
template <class T> FERRY_FUNCTION double ferry_for_type(T, float, double wide) { return wide; }
)";

} // namespace ferry::cuda
