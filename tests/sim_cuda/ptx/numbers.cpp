#include "numbers.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

namespace sim::ptx {
namespace {

static_assert(std::numeric_limits<long double>::digits >= 64, "it has to hold every 64-bit integer");

struct Format {
  explicit Format(Type type)
      : fraction(type.kind == Type::Kind::bfloat ? 7
                 : type.bits == 16               ? 10
                 : type.bits == 32               ? 23
                                                 : 52),
        bias((1 << (type.bits - fraction - 2)) - 1), sign(uint64_t{1} << (type.bits - 1)),
        infinity((sign - 1) >> fraction << fraction) {}

  uint64_t flushed(uint64_t bits) const { return (bits & infinity) == 0 ? bits & sign : bits; }

  int fraction, bias;
  uint64_t sign, infinity;
};

} // namespace

double value_of(Type type, uint64_t bits, bool flush) {
  if (flush)
    bits = Format(type).flushed(bits);
  if (type.bits == 64)
    return std::bit_cast<double>(bits);
  if (type.bits == 32 || type.kind == Type::Kind::bfloat)
    return as_float(bits << (32 - type.bits));
  const int exponent = static_cast<int>(bits >> 10 & 31);
  const int fraction = static_cast<int>(bits & 1023);
  const double size = exponent == 31  ? (fraction == 0 ? HUGE_VAL : std::nan(""))
                      : exponent == 0 ? std::ldexp(fraction, -24)
                                      : std::ldexp(fraction + 1024, exponent - 25);
  return (bits & 0x8000) != 0 ? -size : size;
}

long double to_integral(long double value, Rounding rounding) {
  switch (rounding) {
  case Rounding::nearest:
    return std::nearbyint(value);
  case Rounding::zero:
    return std::trunc(value);
  case Rounding::down:
    return std::floor(value);
  default:
    return std::ceil(value);
  }
}

uint64_t bits_of(Type type, long double value, Rounding rounding) {
  if (std::isnan(value))
    return Format(type).sign - 1;
  if (rounding == Rounding::nearest && type.bits == 64)
    return std::bit_cast<uint64_t>(static_cast<double>(value));
  if (rounding == Rounding::nearest && type.bits == 32)
    return std::bit_cast<uint32_t>(static_cast<float>(value));

  const Format format(type);
  const uint64_t sign = std::signbit(value) ? format.sign : 0;
  if (value == 0 || std::isinf(value))
    return sign | (value == 0 ? 0 : format.infinity);
  const int exponent = std::max(std::ilogb(value), 1 - format.bias);
  if (exponent > format.bias) {
    const bool away = rounding == Rounding::nearest || rounding == (sign ? Rounding::down : Rounding::up);
    return sign | (away ? format.infinity : format.infinity - 1);
  }
  // The leading one, and any carry from rounding, add to the exponent.
  const long double digits = std::fabs(to_integral(std::ldexp(value, format.fraction - exponent), rounding));
  return sign | ((static_cast<uint64_t>(exponent + format.bias - 1) << format.fraction) +
                 static_cast<uint64_t>(digits));
}

uint64_t result_of(const Instruction &instruction, long double value) {
  if (instruction.saturate)
    value = value > 0 ? std::min(value, 1.0L) : 0;
  const uint64_t bits = bits_of(instruction.type, value, instruction.rounding);
  return instruction.flush ? Format(instruction.type).flushed(bits) : bits;
}

} // namespace sim::ptx
