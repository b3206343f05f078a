#include "compile/prelude.hpp"

#include "support/text.hpp"

namespace ferry {
namespace {

// Macros here expand among the user's names, so they call only functions whose names start with ferry_.

// The markers outlive preprocessing, so that host_source.cpp can find them. It sets the position, too.
constexpr std::string_view for_c = R"(
#define FERRY_KERNEL FERRY_KERNEL
#define FERRY_FUNCTION FERRY_FUNCTION
#define FERRY_GLOBAL
#define FERRY_SHARED static __thread
#define FERRY_IN_SHARED
#define FERRY_CONSTANT static const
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

#define FERRY_MATHS(name, parameters, arguments) \
  static inline float ferry_##name##_f parameters(float) { return __builtin_##name##f arguments; } \
  static inline double ferry_##name##_d parameters(double) { return __builtin_##name arguments; }
)";

constexpr std::string_view for_cuda = R"(
#undef __global__ /* NVRTC's own expand to words that a user may have renamed. */
#undef __device__
#undef __shared__
#define __global__ __attribute__((__global__))
#define __device__ __attribute__((__device__))
#define __shared__ __attribute__((__shared__))
#define FERRY_KERNEL extern "C" __global__ __launch_bounds__(1024)
#define FERRY_FUNCTION static __device__ inline
#define FERRY_GLOBAL
#define FERRY_SHARED __shared__
#define FERRY_IN_SHARED
#define FERRY_CONSTANT static __device__ const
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
FERRY_FUNCTION void ferry_barrier() { __syncthreads(); }

#define FERRY_ATOMIC(name, T) \
  FERRY_FUNCTION T ferry_atomic_add_##name(volatile T *p, T v) { return atomicAdd((T *)p, v); }
FERRY_ATOMIC(u32, uint32_t) FERRY_ATOMIC(i32, int32_t) FERRY_ATOMIC(u64, uint64_t) FERRY_ATOMIC(f32, float)
FERRY_FUNCTION void ferry_report(int32_t *word, int32_t code) { atomicCAS(word, 0, code); }

#define FERRY_MATHS(name, parameters, arguments) \
  FERRY_FUNCTION float ferry_##name##_f parameters(float) { return name##f arguments; } \
  FERRY_FUNCTION double ferry_##name##_d parameters(double) { return name arguments; }
template <class T> struct ferry_real { typedef double ferry_type; };
template <> struct ferry_real<float> { typedef float ferry_type; };
#define FERRY_BY_TYPE(name, sum, ...) \
  ((ferry_real<decltype(sum)>::ferry_type)(sizeof(ferry_real<decltype(sum)>::ferry_type) == 4 \
                                           ? name##_f(__VA_ARGS__) : name##_d(__VA_ARGS__)))

template <class A, class B>
FERRY_FUNCTION auto ferry_min(A a, B b) -> decltype(a + b) { return b < a ? b : a; }
template <class A, class B>
FERRY_FUNCTION auto ferry_max(A a, B b) -> decltype(a + b) { return a < b ? b : a; }
#define min(a, b) ferry_min(a, b)
#define max(a, b) ferry_max(a, b)
)";

// The types are macros so that the platform reports parameters by names whose sizes are known. Positions are
// asked for with constant dimensions, since PoCL 7 cannot link a call with one that is chosen at run time.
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
#define FERRY_IN_SHARED __local
#define FERRY_CONSTANT __constant
#define int8_t char
#define int16_t short
#define int32_t int
#define int64_t long
#define uint8_t unsigned char
#define uint16_t unsigned short
#define uint32_t unsigned int
#define uint64_t unsigned long
#define size_t unsigned long

#define FERRY_AXIS(name, query) \
  static inline __attribute__((always_inline)) ulong name(uint d) { \
    const ulong x = query(0), y = query(1), z = query(2); \
    return d == 0 ? x : d == 1 ? y : z; \
  }
FERRY_AXIS(ferry_global_id, get_global_id) FERRY_AXIS(ferry_local_id, get_local_id)
FERRY_AXIS(ferry_block_id, get_group_id) FERRY_AXIS(ferry_block_size, get_local_size)
FERRY_AXIS(ferry_block_count, get_num_groups)
static inline __attribute__((always_inline)) void ferry_barrier(void) {
  barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
}

#define FERRY_ATOMIC(name, space, T) \
  static inline __attribute__((overloadable)) T ferry_atomic_add_##name(volatile space T *p, T v)
#define FERRY_ATOMICS(space) \
  FERRY_ATOMIC(u32, space, uint) { return atomic_add(p, v); } \
  FERRY_ATOMIC(i32, space, int) { return atomic_add(p, v); } \
  FERRY_ATOMIC(f32, space, float) { \
    uint old, seen = 0; \
    do { \
      old = seen; \
      seen = atomic_cmpxchg((volatile space uint *)p, old, as_uint(as_float(old) + v)); \
    } while (seen != old); \
    return as_float(old); \
  }
FERRY_ATOMICS(__global) FERRY_ATOMICS(__local)
#ifdef cl_khr_int64_base_atomics
#pragma OPENCL EXTENSION cl_khr_int64_base_atomics : enable
FERRY_ATOMIC(u64, __global, ulong) { return atom_add(p, v); }
FERRY_ATOMIC(u64, __local, ulong) { return atom_add(p, v); }
#endif
static inline void ferry_report(__global int *word, int code) { atomic_cmpxchg(word, 0, code); }

#ifdef cl_khr_fp64
typedef double ferry_wide;
#else
typedef float ferry_wide;
#endif
#define FERRY_MATHS(name, parameters, arguments) \
  static inline float ferry_##name##_f parameters(float) { return name arguments; } \
  static inline ferry_wide ferry_##name##_d parameters(ferry_wide) { return name arguments; }
)";

// OpenCL's own functions refuse arguments of two types.
constexpr std::string_view for_c_and_opencl = R"(
#define FERRY_BY_TYPE(name, sum, ...) \
  __builtin_choose_expr(__builtin_types_compatible_p(__typeof__(sum), float), name##_f(__VA_ARGS__), \
                        name##_d(__VA_ARGS__))
#undef min
#undef max
#define FERRY_CHOOSE(a, b, second) \
  ({ const __typeof__((a) + (b)) ferry_a = (a), ferry_b = (b); second ? ferry_b : ferry_a; })
#define min(a, b) FERRY_CHOOSE(a, b, ferry_b < ferry_a)
#define max(a, b) FERRY_CHOOSE(a, b, ferry_a < ferry_b)
)";

constexpr std::string_view for_all = R"(
#define ferry_fail(code) ferry_report(ferry_error_word, code)
#define FERRY_ONE(T) (T x)
#define FERRY_TWO(T) (T x, T y)
#define FERRY_THREE(T) (T x, T y, T z)
FERRY_MATHS(pow, FERRY_TWO, (x, y))
FERRY_MATHS(fma, FERRY_THREE, (x, y, z))
#undef pow
#undef fma
#define pow(x, y) FERRY_BY_TYPE(ferry_pow, (x) + (y), x, y)
#define fma(x, y, z) FERRY_BY_TYPE(ferry_fma, (x) + (y) + (z), x, y, z)
)";

} // namespace

std::string prelude(driver::Language language) {
  using enum driver::Language;
  const std::string_view own = language == c ? for_c : language == cuda ? for_cuda : for_opencl;
  std::string text = concat(own, language == cuda ? "" : for_c_and_opencl, for_all);
  for (const char *name : {"sqrt", "exp", "log", "sin", "cos", "fabs", "floor"})
    text += concat("FERRY_MATHS(", name, ", FERRY_ONE, (x))\n#undef ", name, "\n#define ", name,
                   "(x) FERRY_BY_TYPE(ferry_", name, ", +(x), x)\n");
  return text;
}

} // namespace ferry
