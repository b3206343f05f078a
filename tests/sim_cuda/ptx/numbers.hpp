// The floating-point formats.
#pragma once

#include "program.hpp"

#include <bit>

namespace sim::ptx {

// A double holds any value of any of them. `flush` makes subnormal numbers zero.
double value_of(Type type, uint64_t bits, bool flush = false);
uint64_t bits_of(Type type, long double value, Rounding rounding = Rounding::nearest);
long double to_integral(long double value, Rounding rounding);

// The bits of an instruction's result: saturated, rounded and flushed as it asks.
uint64_t result_of(const Instruction &instruction, long double value);

inline float as_float(uint64_t bits) { return std::bit_cast<float>(static_cast<uint32_t>(bits)); }

} // namespace sim::ptx
