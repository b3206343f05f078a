#include "compiler/prelude.hpp"

#include "support/text.hpp"

namespace ferry {
namespace {

// A frame that could overrun its stack is refused when it is compiled, since the stacks have no guards: a
// guard for each would use up the process's mappings on a machine with many cores. host_source.cpp sets the
// position.
constexpr std::string_view for_c = R"(
#ifdef __clang__
#pragma clang diagnostic error "-Wframe-larger-than"
#else
#pragma GCC diagnostic error "-Wframe-larger-than=262144"
#endif
#define FERRY_KERNEL static inline
#define FERRY_FUNCTION static inline
#define FERRY_NOT_INLINED static __attribute__((noinline))
#define FERRY_GLOBAL
#define FERRY_IN_SHARED
#define FERRY_IN_CONSTANT
#define FERRY_SHARED_STORAGE static __thread
#define FERRY_CONSTANT_STORAGE static
#define FERRY_MAY_ALIAS
#define FERRY_LITERAL(type, tag) (type)
typedef _Bool ferry_bool;
typedef double ferry_float64, ferry_wide;
typedef __INT8_TYPE__ int8_t;
typedef __INT16_TYPE__ int16_t;
typedef __INT32_TYPE__ int32_t;
typedef __INT64_TYPE__ int64_t;
typedef __UINT8_TYPE__ uint8_t;
typedef __UINT16_TYPE__ uint16_t;
typedef __UINT32_TYPE__ uint32_t;
typedef __UINT64_TYPE__ uint64_t;

static __thread uint64_t ferry_global[3], ferry_local[3], ferry_block[3], ferry_size[3], ferry_count[3];
#define FERRY_AXIS(name, v) \
  static inline uint64_t name(unsigned d) { return d == 0 ? v[0] : d == 1 ? v[1] : v[2]; }
FERRY_AXIS(ferry_global_id, ferry_global) FERRY_AXIS(ferry_local_id, ferry_local)
FERRY_AXIS(ferry_block_id, ferry_block) FERRY_AXIS(ferry_block_size, ferry_size)
FERRY_AXIS(ferry_block_count, ferry_count)
static void ferry_barrier(void);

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
  static inline float ferry_##name##_float32 parameters(float) { return __builtin_##name##f arguments; } \
  static inline double ferry_##name##_float64 parameters(double) { return __builtin_##name arguments; }
)";

constexpr std::string_view for_cuda = R"(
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

// The built-in kernels use this too. Their types are macros, which the platform reports by its own names.
// Positions are asked for with constant dimensions, since PoCL 7 cannot link a call with one that is chosen
// at run time.
constexpr std::string_view for_opencl = R"(
#ifdef __clang__ /* Its warnings would be about text that the user has not written. */
#pragma clang diagnostic ignored "-Weverything"
#endif
#pragma OPENCL FP_CONTRACT OFF
#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif
#ifndef FERRY_KERNEL_ATTRIBUTES
#define FERRY_KERNEL_ATTRIBUTES
#endif
#define FERRY_KERNEL __kernel FERRY_KERNEL_ATTRIBUTES
#define FERRY_FUNCTION static inline
#define FERRY_NOT_INLINED static __attribute__((noinline))
#define FERRY_GLOBAL __global
#define FERRY_SHARED __local
#define FERRY_IN_SHARED __local
#define FERRY_IN_CONSTANT __constant
#define FERRY_SHARED_STORAGE
#define FERRY_CONSTANT_STORAGE
#define FERRY_MAY_ALIAS __attribute__((may_alias))
#define FERRY_LITERAL(type, tag) (type)
typedef bool ferry_bool;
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
typedef double FERRY_MAY_ALIAS ferry_float64;
typedef double ferry_wide;
#else
#define ferry_float64 ferry_double_needs_cl_khr_fp64
typedef float ferry_wide;
#endif
#define FERRY_MATHS(name, parameters, arguments) \
  static inline float ferry_##name##_float32 parameters(float) { return name arguments; } \
  static inline ferry_wide ferry_##name##_float64 parameters(ferry_wide) { return name arguments; }
)";

constexpr std::string_view for_all = R"(
#define FERRY_NUMBER(type, name) typedef type FERRY_MAY_ALIAS name;
FERRY_NUMBER(int8_t, ferry_int8) FERRY_NUMBER(int16_t, ferry_int16) FERRY_NUMBER(int32_t, ferry_int32)
FERRY_NUMBER(int64_t, ferry_int64) FERRY_NUMBER(uint8_t, ferry_uint8) FERRY_NUMBER(uint16_t, ferry_uint16)
FERRY_NUMBER(uint32_t, ferry_uint32) FERRY_NUMBER(uint64_t, ferry_uint64) FERRY_NUMBER(float, ferry_float32)
#define FERRY_ONE(T) (T x)
#define FERRY_TWO(T) (T x, T y)
#define FERRY_THREE(T) (T x, T y, T z)
FERRY_MATHS(sqrt, FERRY_ONE, (x)) FERRY_MATHS(exp, FERRY_ONE, (x)) FERRY_MATHS(log, FERRY_ONE, (x))
FERRY_MATHS(sin, FERRY_ONE, (x)) FERRY_MATHS(cos, FERRY_ONE, (x)) FERRY_MATHS(fabs, FERRY_ONE, (x))
FERRY_MATHS(floor, FERRY_ONE, (x)) FERRY_MATHS(pow, FERRY_TWO, (x, y)) FERRY_MATHS(fma, FERRY_THREE, (x, y, z))
)";

} // namespace

std::string prelude(driver::Language language) {
  using enum driver::Language;
  return concat("#line 1 \"prelude\"",
                language == c      ? for_c
                : language == cuda ? for_cuda
                                   : for_opencl,
                for_all);
}

} // namespace ferry
