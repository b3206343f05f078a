#include "dialect/predefined.hpp"

#include "dialect/token.hpp"

#include <algorithm>

namespace ferry::dialect {
namespace {

/// Words that `defined` finds, though they have no text to be replaced with.
constexpr std::string_view built_in_macros =
    " __LINE__ __FILE__ __COUNTER__ __has_include FERRY_KERNEL FERRY_FUNCTION FERRY_GLOBAL FERRY_SHARED "
    "FERRY_IN_SHARED FERRY_CONSTANT ferry_fail min max sqrt exp log sin cos pow fabs fma floor bool "
    "offsetof ";

constexpr std::string_view standard_macros = R"(
true 1
false 0
NULL ((void *)0)
__STDC__ 1
__STDC_VERSION__ 201112L
__ORDER_LITTLE_ENDIAN__ 1234
__ORDER_BIG_ENDIAN__ 4321
__ORDER_PDP_ENDIAN__ 3412
__BYTE_ORDER__ 1234
__LITTLE_ENDIAN__ 1
__LP64__ 1
_LP64 1
__CHAR_BIT__ 8
__SIZEOF_SHORT__ 2
__SIZEOF_INT__ 4
__SIZEOF_LONG__ 8
__SIZEOF_LONG_LONG__ 8
__SIZEOF_POINTER__ 8
__SIZEOF_SIZE_T__ 8
__SIZEOF_FLOAT__ 4
__SIZEOF_DOUBLE__ 8
CHAR_BIT 8
CHAR_MIN (-128)
CHAR_MAX 127
SCHAR_MIN (-128)
SCHAR_MAX 127
UCHAR_MAX 255
SHRT_MIN (-32768)
SHRT_MAX 32767
USHRT_MAX 65535
INT_MIN INT32_MIN
INT_MAX INT32_MAX
UINT_MAX UINT32_MAX
LONG_MIN INT64_MIN
LONG_MAX INT64_MAX
ULONG_MAX UINT64_MAX
INT8_C(n) n
UINT8_C(n) n
INT16_C(n) n
UINT16_C(n) n
INT32_C(n) n
UINT32_C(n) n##U
INT64_C(n) n##L
UINT64_C(n) n##UL
INTMAX_C(n) n##L
UINTMAX_C(n) n##UL
__builtin_expect(value, likely) ((long)(value) + 0 * (long)(likely))
FLT_RADIX 2
FLT_ROUNDS 1
FLT_EVAL_METHOD 0
FLT_DIG 6
FLT_DECIMAL_DIG 9
FLT_MIN_EXP (-125)
FLT_MAX_EXP 128
FLT_MIN_10_EXP (-37)
FLT_MAX_10_EXP 38
FLT_TRUE_MIN 0x1p-149f
FLT_MANT_DIG 24
FLT_MIN 0x1p-126f
FLT_MAX 0x1.FFFFFEp127f
FLT_EPSILON 0x1p-23f
DBL_DIG 15
DBL_DECIMAL_DIG 17
DBL_MIN_EXP (-1021)
DBL_MAX_EXP 1024
DBL_MIN_10_EXP (-307)
DBL_MAX_10_EXP 308
DBL_TRUE_MIN 0x1p-1074
DBL_MANT_DIG 53
DBL_MIN 0x1p-1022
DBL_MAX 0x1.FFFFFFFFFFFFFp1023
DBL_EPSILON 0x1p-52
INFINITY (1.0f / 0.0f)
HUGE_VALF (1.0f / 0.0f)
HUGE_VAL (1.0 / 0.0)
NAN (0.0f / 0.0f)
M_E 2.718281828459045
M_LN2 0.6931471805599453
M_LN10 2.302585092994046
M_PI 3.141592653589793
M_PI_2 1.5707963267948966
M_PI_4 0.7853981633974483
M_1_PI 0.3183098861837907
M_2_PI 0.6366197723675814
M_2_SQRTPI 1.1283791670955126
M_LOG2E 1.4426950408889634
M_LOG10E 0.4342944819032518
M_SQRT2 1.4142135623730951
M_SQRT1_2 0.7071067811865476
)";

} // namespace

std::span<const std::pair<std::string_view, ferry_dtype>> standard_types() noexcept {
  static constexpr std::pair<std::string_view, ferry_dtype> types[] = {
      {"bool", FERRY_BOOL},          {"size_t", FERRY_U64},         {"ptrdiff_t", FERRY_I64},
      {"int8_t", FERRY_I8},          {"int16_t", FERRY_I16},        {"int32_t", FERRY_I32},
      {"int64_t", FERRY_I64},        {"uint8_t", FERRY_U8},         {"uint16_t", FERRY_U16},
      {"uint32_t", FERRY_U32},       {"uint64_t", FERRY_U64},       {"int_least8_t", FERRY_I8},
      {"int_least16_t", FERRY_I16},  {"int_least32_t", FERRY_I32},  {"int_least64_t", FERRY_I64},
      {"uint_least8_t", FERRY_U8},   {"uint_least16_t", FERRY_U16}, {"uint_least32_t", FERRY_U32},
      {"uint_least64_t", FERRY_U64}, {"int_fast8_t", FERRY_I8},     {"int_fast16_t", FERRY_I64},
      {"int_fast32_t", FERRY_I64},   {"int_fast64_t", FERRY_I64},   {"uint_fast8_t", FERRY_U8},
      {"uint_fast16_t", FERRY_U64},  {"uint_fast32_t", FERRY_U64},  {"uint_fast64_t", FERRY_U64},
      {"intptr_t", FERRY_I64},       {"uintptr_t", FERRY_U64},      {"intmax_t", FERRY_I64},
      {"uintmax_t", FERRY_U64}};
  return types;
}

std::optional<Constant> limit_named(std::string_view name) noexcept {
  const bool is_greatest = name.ends_with("_MAX");
  if (!is_greatest && !name.ends_with("_MIN"))
    return std::nullopt;
  name.remove_suffix(4);
  name = name == "LLONG" ? "INT64" : name == "ULLONG" ? "UINT64" : name;
  const auto is_capital_of = [](char capital, char small) {
    return capital == (small >= 'a' ? small - 32 : small);
  };
  for (const auto &[spelling, type] : standard_types())
    if (spelling.ends_with("_t") && (is_greatest || is_signed(type)) &&
        std::equal(name.begin(), name.end(), spelling.begin(), spelling.end() - 2, is_capital_of))
      return (is_greatest ? Constant::greatest(type) : Constant::least(type)).as(promoted(type));
  return std::nullopt;
}

std::string predefined_macro(std::string_view name) {
  if (is_among(built_in_macros, name) || limit_named(name))
    return concat(name, " ", name);
  for (size_t at = 1; (at = standard_macros.find(name, at)) != name.npos; ++at) {
    const std::string_view rest = standard_macros.substr(at);
    if (standard_macros[at - 1] == '\n' && rest.find_first_of(" (") == name.size())
      return std::string(rest.substr(0, rest.find('\n')));
  }
  return {};
}

} // namespace ferry::dialect
