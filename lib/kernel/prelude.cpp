#include "kernel/prelude.hpp"

#include "support/text.hpp"

namespace ferry {
namespace {

// The markers outlive preprocessing, so that host_source.cpp can find them. It sets the position, too.
constexpr std::string_view for_c = R"(
#define FERRY_KERNEL FERRY_KERNEL
#define FERRY_FUNCTION FERRY_FUNCTION
#define FERRY_GLOBAL
#define FERRY_SHARED static __thread
#define bool _Bool
#define true 1
#define false 0
typedef __INT8_TYPE__ int8_t;
typedef __INT16_TYPE__ int16_t;
typedef __INT32_TYPE__ int32_t;
typedef __INT64_TYPE__ int64_t;
typedef __UINT8_TYPE__ uint8_t;
typedef __UINT16_TYPE__ uint16_t;
typedef __UINT32_TYPE__ uint32_t;
typedef __UINT64_TYPE__ uint64_t;
typedef __SIZE_TYPE__ size_t;

static __thread uint64_t ferry_global[3], ferry_local[3], ferry_block[3], ferry_size[3], ferry_count[3];
static inline uint64_t ferry_global_id(unsigned d) { return ferry_global[d]; }
static inline uint64_t ferry_local_id(unsigned d) { return ferry_local[d]; }
static inline uint64_t ferry_block_id(unsigned d) { return ferry_block[d]; }
static inline uint64_t ferry_block_size(unsigned d) { return ferry_size[d]; }
static inline uint64_t ferry_block_count(unsigned d) { return ferry_count[d]; }

#define FERRY_ATOMIC(name, T) \
  static inline T ferry_atomic_add_##name(volatile T *p, T v) { \
    return __atomic_fetch_add(p, v, __ATOMIC_RELAXED); \
  }
FERRY_ATOMIC(u32, uint32_t) FERRY_ATOMIC(i32, int32_t) FERRY_ATOMIC(u64, uint64_t)
static inline float ferry_atomic_add_f32(volatile float *p, float v) {
  float old, sum;
  __atomic_load(p, &old, __ATOMIC_RELAXED);
  do
    sum = old + v;
  while (!__atomic_compare_exchange(p, &old, &sum, 1, __ATOMIC_RELAXED, __ATOMIC_RELAXED));
  return old;
}
static inline void ferry_report(int32_t *word, int32_t code) { __sync_val_compare_and_swap(word, 0, code); }

#define FERRY_MATHS(name, x) _Generic((x), float: name##f, default: name)
#define FERRY_UNARY(name) float name##f(float); double name(double);
FERRY_UNARY(sqrt) FERRY_UNARY(exp) FERRY_UNARY(log) FERRY_UNARY(sin) FERRY_UNARY(cos) FERRY_UNARY(fabs)
FERRY_UNARY(floor)
float powf(float, float), fmaf(float, float, float);
double pow(double, double), fma(double, double, double);
#define sqrt(x) FERRY_MATHS(sqrt, x)(x)
#define exp(x) FERRY_MATHS(exp, x)(x)
#define log(x) FERRY_MATHS(log, x)(x)
#define sin(x) FERRY_MATHS(sin, x)(x)
#define cos(x) FERRY_MATHS(cos, x)(x)
#define fabs(x) FERRY_MATHS(fabs, x)(x)
#define floor(x) FERRY_MATHS(floor, x)(x)
#define pow(x, y) FERRY_MATHS(pow, (x) + (y))(x, y)
#define fma(x, y, z) FERRY_MATHS(fma, (x) + (y) + (z))(x, y, z)
)";

constexpr std::string_view for_cuda = R"(
#define FERRY_KERNEL extern "C" __global__ __launch_bounds__(1024)
#define FERRY_FUNCTION static __device__ inline
#define FERRY_GLOBAL
#define FERRY_SHARED __shared__
#define restrict __restrict__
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
#define ferry_barrier() __syncthreads()

#define FERRY_ATOMIC(name, T) \
  FERRY_FUNCTION T ferry_atomic_add_##name(volatile T *p, T v) { return atomicAdd((T *)p, v); }
FERRY_ATOMIC(u32, uint32_t) FERRY_ATOMIC(i32, int32_t) FERRY_ATOMIC(u64, uint64_t) FERRY_ATOMIC(f32, float)
FERRY_FUNCTION void ferry_report(int32_t *word, int32_t code) { atomicCAS(word, 0, code); }

template <class A, class B>
FERRY_FUNCTION auto ferry_min(A a, B b) -> decltype(a + b) { return b < a ? b : a; }
template <class A, class B>
FERRY_FUNCTION auto ferry_max(A a, B b) -> decltype(a + b) { return a < b ? b : a; }
#define min(a, b) ferry_min(a, b)
#define max(a, b) ferry_max(a, b)
)";

// The types are macros so that the platform reports parameters by names whose sizes are known.
constexpr std::string_view for_opencl = R"(
#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif
#ifndef FERRY_KERNEL_ATTRIBUTES
#define FERRY_KERNEL_ATTRIBUTES
#endif
#define FERRY_KERNEL __kernel FERRY_KERNEL_ATTRIBUTES
#define FERRY_FUNCTION static inline
#define FERRY_GLOBAL __global
#define FERRY_SHARED __local
#define int8_t char
#define int16_t short
#define int32_t int
#define int64_t long
#define uint8_t uchar
#define uint16_t ushort
#define uint32_t uint
#define uint64_t ulong

#define ferry_global_id(d) ((ulong)get_global_id(d))
#define ferry_local_id(d) ((ulong)get_local_id(d))
#define ferry_block_id(d) ((ulong)get_group_id(d))
#define ferry_block_size(d) ((ulong)get_local_size(d))
#define ferry_block_count(d) ((ulong)get_num_groups(d))
#define ferry_barrier() barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)

#define ferry_atomic_add_u32(p, v) atomic_add(p, (uint)(v))
#define ferry_atomic_add_i32(p, v) atomic_add(p, (int)(v))
#ifdef cl_khr_int64_base_atomics
#pragma OPENCL EXTENSION cl_khr_int64_base_atomics : enable
#define ferry_atomic_add_u64(p, v) atom_add(p, (ulong)(v))
#endif
#define FERRY_ATOMIC(space) \
  static inline __attribute__((overloadable)) float ferry_atomic_add_f32(volatile space float *p, float v) { \
    volatile space uint *word = (volatile space uint *)p; \
    uint old, seen = 0; \
    do { \
      old = seen; \
      seen = atomic_cmpxchg(word, old, as_uint(as_float(old) + v)); \
    } while (seen != old); \
    return as_float(old); \
  }
FERRY_ATOMIC(__global) FERRY_ATOMIC(__local)
#define ferry_report(word, code) ((void)atomic_cmpxchg(word, 0, (int)(code)))
)";

// OpenCL's own refuse arguments of two types.
constexpr std::string_view min_and_max = R"(
#undef min
#undef max
#define FERRY_CHOOSE(a, b, second) \
  ({ const __typeof__((a) + (b)) ferry_a = (a), ferry_b = (b); second ? ferry_b : ferry_a; })
#define min(a, b) FERRY_CHOOSE(a, b, ferry_b < ferry_a)
#define max(a, b) FERRY_CHOOSE(a, b, ferry_a < ferry_b)
)";

} // namespace

std::string prelude(driver::Language language) {
  using enum driver::Language;
  return concat(language == c      ? for_c
                : language == cuda ? for_cuda
                                   : for_opencl,
                language == cuda ? "" : min_and_max,
                "#define ferry_fail(code) ferry_report(ferry_error_word, code)\n");
}

} // namespace ferry
