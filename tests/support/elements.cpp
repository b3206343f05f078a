// Conversions by way of long double, which holds every value of every type exactly.
#include "support/arrays.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

namespace ferry::test {
namespace {

using Real = long double;
static_assert(std::numeric_limits<Real>::digits >= 64);

/// A type, or one part of a complex one.
struct Format {
  enum Kind : uint8_t { boolean, signed_integer, unsigned_integer, floating } kind;
  int bits;
  int fraction = 0;
  size_t parts = 1;

  [[nodiscard]] size_t bytes() const { return static_cast<size_t>(bits) / 8; }
  [[nodiscard]] uint64_t sign() const { return uint64_t{1} << (bits - 1); }
  [[nodiscard]] uint64_t one() const { return uint64_t{1} << fraction; }
  [[nodiscard]] uint64_t infinity() const { return sign() - one(); }
  [[nodiscard]] uint64_t nan() const { return sign() - 1; }
  /// The exponent of the smallest subnormal.
  [[nodiscard]] int least() const { return 2 - (1 << (bits - fraction - 2)) - fraction; }
};

Format format_of(ferry_dtype type) {
  using enum Format::Kind;
  constexpr Format formats[] = {{boolean, 8},           {signed_integer, 8},    {signed_integer, 16},
                                {signed_integer, 32},   {signed_integer, 64},   {unsigned_integer, 8},
                                {unsigned_integer, 16}, {unsigned_integer, 32}, {unsigned_integer, 64},
                                {floating, 16, 10},     {floating, 16, 7},      {floating, 32, 23},
                                {floating, 64, 52},     {floating, 32, 23, 2},  {floating, 64, 52, 2}};
  return formats[type - FERRY_BOOL];
}

uint64_t load(const uint8_t *at, const Format &format) {
  uint64_t bits = 0;
  std::memcpy(&bits, at, format.bytes());
  return bits;
}

Real value_of(uint64_t bits, const Format &format) {
  if (format.kind == Format::boolean)
    return bits != 0;
  const bool top = (bits & format.sign()) != 0;
  const uint64_t rest = bits & ~format.sign();
  if (format.kind != Format::floating)
    return format.kind == Format::signed_integer && top ? Real(rest) - Real(format.sign()) : Real(bits);
  const int binade = static_cast<int>(rest / format.one());
  const Real size = rest > format.infinity()    ? NAN
                    : rest == format.infinity() ? INFINITY
                    : binade == 0
                        ? std::ldexp(Real(rest), format.least())
                        : std::ldexp(Real(format.one() + rest % format.one()), format.least() + binade - 1);
  return top ? -size : size;
}

uint64_t wrapped(Real whole) {
  return whole < 0 ? 0 - static_cast<uint64_t>(-whole) : static_cast<uint64_t>(whole);
}

uint64_t bits_of(Real value, const Format &format) {
  if (format.kind == Format::boolean)
    return value != 0;
  if (format.kind != Format::floating) {
    const Real lowest = format.kind == Format::signed_integer ? -Real(format.sign()) : 0;
    const Real highest = lowest + std::ldexp(Real(1), format.bits) - 1;
    return std::isnan(value) ? 0 : wrapped(std::clamp(std::trunc(value), lowest, highest));
  }
  if (std::isnan(value))
    return format.nan();
  const uint64_t sign = std::signbit(value) ? format.sign() : 0;
  if (value == 0 || std::isinf(value))
    return sign | (value == 0 ? 0 : format.infinity());
  const int quantum = std::max(std::ilogb(value) - format.fraction, format.least());
  const Real steps =
      Real(quantum - format.least()) * format.one() + std::nearbyint(std::ldexp(std::fabs(value), -quantum));
  return sign | static_cast<uint64_t>(std::min(steps, Real(format.infinity())));
}

} // namespace

size_t item_size(ferry_dtype type) { return format_of(type).bytes() * format_of(type).parts; }

const std::vector<ferry_dtype> &all_dtypes() {
  static const std::vector<ferry_dtype> all{FERRY_BOOL, FERRY_I8,  FERRY_I16, FERRY_I32, FERRY_I64,
                                            FERRY_U8,   FERRY_U16, FERRY_U32, FERRY_U64, FERRY_F16,
                                            FERRY_BF16, FERRY_F32, FERRY_F64, FERRY_C64, FERRY_C128};
  return all;
}

void convert_element(uint8_t *dst, ferry_dtype to, const uint8_t *src, ferry_dtype from) {
  if (to == from) {
    std::memcpy(dst, src, item_size(to));
    return;
  }
  const Format in = format_of(from), out = format_of(to);
  Real parts[2] = {0, 0};
  for (size_t part = 0; part < in.parts; ++part)
    parts[part] = value_of(load(src + part * in.bytes(), in), in);
  if (to == FERRY_BOOL)
    parts[0] = parts[0] != 0 || parts[1] != 0;
  for (size_t part = 0; part < out.parts; ++part) {
    const bool wraps = in.kind != Format::floating && out.kind != Format::floating;
    const uint64_t bits = wraps ? wrapped(parts[part]) : bits_of(parts[part], out);
    std::memcpy(dst + part * out.bytes(), &bits, out.bytes());
  }
}

Bytes with_plain_nans(Bytes bytes, const Array &array, ferry_dtype from) {
  const Format format = format_of(array.type);
  if (format.kind != Format::floating || from == array.type)
    return bytes;
  const uint64_t plain = format.nan();
  for (const size_t offset : array.offsets(array.shape))
    for (size_t at = offset; at < offset + item_size(array.type); at += format.bytes())
      if ((load(&bytes[at], format) & ~format.sign()) > format.infinity())
        std::memcpy(&bytes[at], &plain, format.bytes());
  return bytes;
}

Bytes awkward_values(ferry_dtype type) {
  std::vector<Real> sizes{0, 0.5, 1.5, 2.5, 65504, 65520, INFINITY, NAN};
  for (const int exponent :
       {-1074, -1022, -150, -149, -134, -133, -127, -126, -25, -24, -15, -14, 0,   7,   8,
        11,    15,    16,   24,   30,   31,   32,   53,   62,  63,  64,  127, 128, 1023}) {
    sizes.push_back(std::ldexp(Real(1), exponent));
    for (const int precision : {8, 11, 24, 53}) // Ties: to round down, up, and up into the next binade.
      for (const Real halves : {Real(1), Real(3), Real(-0.5)})
        sizes.push_back(std::ldexp(1 + std::ldexp(halves, -precision), exponent));
  }
  const Format format = format_of(type);
  std::vector<uint64_t> values;
  for (const Real size : sizes)
    for (const Real value : {size, -size})
      for (const int nudge : {-1, 0, 1})
        values.push_back((bits_of(value, format) + nudge) & (2 * format.sign() - 1));
  std::sort(values.begin(), values.end());
  values.erase(std::unique(values.begin(), values.end()), values.end());

  Bytes bytes;
  for (size_t index = 0; index < values.size(); ++index) {
    // A complex number has each value as either part, beside zero or another.
    const uint64_t other = index % 3 == 0 ? 0 : values[index * 7 % values.size()];
    const uint64_t parts[] = {values[index], other, other, values[index]};
    for (const uint64_t &part : std::span(parts, format.parts * format.parts))
      bytes.insert(bytes.end(), reinterpret_cast<const uint8_t *>(&part),
                   reinterpret_cast<const uint8_t *>(&part) + format.bytes());
  }
  return bytes;
}

} // namespace ferry::test
