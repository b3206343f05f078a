#include "dialect/predefined.hpp"

#include "dialect/token.hpp"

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
__builtin_expect(value, likely) ((long)(value))
FLT_MANT_DIG 24
FLT_MIN 0x1p-126f
FLT_MAX 0x1.FFFFFEp127f
FLT_EPSILON 0x1p-23f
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
M_SQRT2 1.4142135623730951
)";

} // namespace

std::optional<Constant> limit_named(std::string_view name) noexcept {
  static constexpr std::pair<std::string_view, ferry_dtype> types[] = {
      {"INT8", FERRY_I8},    {"INT16", FERRY_I16},  {"INT32", FERRY_I32},  {"INT64", FERRY_I64},
      {"LLONG", FERRY_I64},  {"UINT8", FERRY_U8},   {"UINT16", FERRY_U16}, {"UINT32", FERRY_U32},
      {"UINT64", FERRY_U64}, {"ULLONG", FERRY_U64}, {"SIZE", FERRY_U64}};
  const bool is_greatest = name.ends_with("_MAX");
  if (!is_greatest && !name.ends_with("_MIN"))
    return std::nullopt;
  for (const auto &[start, type] : types)
    if (name.substr(0, name.size() - 4) == start && (is_greatest || is_signed(type)))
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
