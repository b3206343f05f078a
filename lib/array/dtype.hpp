// Element types.
#pragma once

#include <gpuferry/array.h>

namespace ferry {

constexpr bool is_dtype(ferry_dtype type) noexcept { return type >= FERRY_BOOL && type <= FERRY_C128; }

inline constexpr uint8_t dtype_sizes[] = {1, 1, 2, 4, 8, 1, 2, 4, 8, 2, 2, 4, 8, 8, 16};
constexpr uint32_t size_of(ferry_dtype type) noexcept { return dtype_sizes[type - FERRY_BOOL]; }

constexpr bool is_integer(ferry_dtype type) noexcept { return type >= FERRY_I8 && type <= FERRY_U64; }

constexpr const char *name_of(ferry_dtype type) noexcept {
  constexpr const char *names[] = {"bool",     "int8",    "int16",   "int32",     "int64",
                                   "uint8",    "uint16",  "uint32",  "uint64",    "float16",
                                   "bfloat16", "float32", "float64", "complex64", "complex128"};
  return names[type - FERRY_BOOL];
}

} // namespace ferry
