#include "dialect/constant.hpp"

#include <algorithm>
#include <clocale>
#include <cmath>
#include <cstdlib>
#include <new>

namespace ferry::dialect {
namespace {

Constant truth(bool value) noexcept { return {FERRY_I32, value ? 1U : 0U}; }

template <class Number>
bool compares(std::string_view op, Number a, Number b) noexcept {
  return op == "<"    ? a < b
         : op == ">"  ? a > b
         : op == "<=" ? a <= b
         : op == ">=" ? a >= b
                      : (a == b) == (op == "==");
}

Constant real_literal(const Token &token, const std::string &text) {
  // Unlike from_chars, these give infinity, subnormals and 0 at the ends of the range, as compilers do.
  const locale_t plain = newlocale(LC_ALL_MASK, "C", nullptr);
  if (!plain)
    throw std::bad_alloc();
  char *end = nullptr;
  const bool single = text.ends_with('f');
  const double value = single ? strtof_l(text.c_str(), &end, plain) : strtod_l(text.c_str(), &end, plain);
  freelocale(plain);
  const std::string_view suffix = end;
  if (suffix == "l")
    refuse(token, "long double differs between devices; leave out the L of ", token.text);
  if (suffix != (single ? "f" : "") || (text.starts_with("0x") && text.find('p') == text.npos))
    refuse(token, token.text, " is not a number");
  return {single ? FERRY_F32 : FERRY_F64, 0, value};
}

Constant integer_literal(const Token &token, std::string_view text) {
  const int base = text.starts_with("0x") ? 16 : text.starts_with("0b") ? 2 : text.starts_with('0') ? 8 : 10;
  text.remove_prefix(base == 16 || base == 2 ? 2 : 0);
  uint64_t value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value, base);
  const std::string_view suffix = text.substr(end - text.data());
  if (error == std::errc::invalid_argument || !(suffix.empty() || is_among(" u l ul lu ll ull llu ", suffix)))
    refuse(token, token.text, " is not a number");
  const bool is_unsigned = suffix.find('u') != suffix.npos, is_long = suffix.find('l') != suffix.npos;
  for (const ferry_dtype type : {FERRY_I32, FERRY_U32, FERRY_I64, FERRY_U64}) {
    const bool allowed = is_signed(type) ? !is_unsigned : is_unsigned || base != 10;
    if (error == std::errc() && allowed && (!is_long || size_of(type) == 8) &&
        value <= Constant::greatest(type).bits)
      return {type, value};
  }
  refuse(token, token.text,
         error == std::errc() ? " is too large for int64_t; end it with U" : " has over 64 bits");
}

} // namespace

ferry_dtype common_type(ferry_dtype a, ferry_dtype b) noexcept {
  a = promoted(a);
  b = promoted(b);
  if (is_real(a) || is_real(b) || size_of(a) == size_of(b))
    return std::max(a, b); // The dtypes rise from signed to unsigned, float and double.
  return size_of(a) > size_of(b) ? a : b;
}

Constant Constant::greatest(ferry_dtype integer) noexcept {
  return {integer, UINT64_MAX >> (64 - 8 * size_of(integer) + (is_signed(integer) ? 1 : 0))};
}

Constant Constant::least(ferry_dtype integer) noexcept {
  return {integer, is_signed(integer) ? ~greatest(integer).bits : 0};
}

Constant Constant::as(ferry_dtype other) const noexcept {
  if (other == FERRY_BOOL)
    return {other, is_true() ? 1U : 0U};
  if (is_real(other)) {
    const auto rounded = [&](auto number) {
      return other == FERRY_F32 ? static_cast<float>(number) : static_cast<double>(number);
    };
    return {other, 0,
            is_real(type)   ? rounded(real)
            : is_negative() ? rounded(static_cast<int64_t>(bits))
                            : rounded(bits)};
  }
  const Constant low = least(other), high = greatest(other);
  if (!is_real(type))
    return {other, (bits & (high.bits + 1) & low.bits) != 0 ? bits | low.bits : bits & high.bits};
  if (std::isnan(real))
    return {other};
  if (real <= static_cast<double>(static_cast<int64_t>(low.bits)))
    return low;
  if (real >= static_cast<double>(high.bits))
    return high;
  return {other, real < 0 ? static_cast<uint64_t>(static_cast<int64_t>(real)) : static_cast<uint64_t>(real)};
}

std::string Constant::spelled() const {
  if (!is_real(type)) {
    const std::string suffix = concat(is_signed(promoted(type)) ? "" : "U", size_of(type) == 8 ? "L" : "");
    if (!is_negative())
      return concat(bits, suffix);
    return bits == least(promoted(type)).bits ? concat("(-", ~bits, suffix, " - 1)")
                                              : concat("(-", 0 - bits, suffix, ")");
  }
  const char *suffix = type == FERRY_F32 ? "f" : "";
  if (!std::isfinite(real))
    return concat("(", std::isnan(real) ? "0" : real < 0 ? "-1" : "1", ".0", suffix, " / 0.0", suffix, ")");
  char digits[32];
  const auto print = [&](auto number) {
    return std::string_view(
        digits, std::to_chars(digits, std::end(digits), number, std::chars_format::scientific).ptr);
  };
  const double size = std::fabs(real);
  const std::string text = concat(type == FERRY_F32 ? print(static_cast<float>(size)) : print(size), suffix);
  return std::signbit(real) ? concat("(-", text, ")") : text;
}

Constant value_of_literal(const Token &token) {
  if (token.kind == Token::Kind::character) {
    const std::string bytes = bytes_of_literal(token);
    if (bytes.empty() || bytes.size() > sizeof(int32_t))
      refuse(token, token.text, " is not one to four bytes; write it as a number");
    Constant value{FERRY_U32};
    for (const char byte : bytes)
      value.bits = value.bits << 8 | static_cast<unsigned char>(byte);
    return (bytes.size() == 1 ? value.as(FERRY_I8) : value).as(FERRY_I32);
  }
  const std::string text = folded(token.text);
  return text.find_first_of(text.starts_with("0x") ? ".p" : ".e") != text.npos ? real_literal(token, text)
                                                                               : integer_literal(token, text);
}

std::string bytes_of_literal(const Token &token) {
  constexpr std::string_view letters = "abfnrtv\\'\"?", meanings = "\a\b\f\n\r\t\v\\'\"?";
  const std::string_view text = token.text.substr(1, token.text.size() - 2);
  std::string bytes;
  for (size_t at = 0; at < text.size();) {
    if (const char c = text[at++]; c != '\\') {
      bytes += c;
    } else if (const size_t known = letters.find(text[at]); known != letters.npos) {
      bytes += meanings[known];
      ++at;
    } else {
      const bool hex = text[at] == 'x';
      const std::string_view digits = hex ? text.substr(at + 1) : text.substr(at, 3);
      uint8_t byte = 0;
      const auto [end, error] =
          std::from_chars(digits.data(), digits.data() + digits.size(), byte, hex ? 16 : 8);
      if (error != std::errc())
        refuse(token, token.text, " has an escape that is not one byte");
      bytes += static_cast<char>(byte);
      at = end - text.data();
    }
  }
  return bytes;
}

int precedence(const Token &token) noexcept {
  constexpr std::string_view levels[] = {" || ",    " && ",        " | ",     " ^ ",   " & ",
                                         " == != ", " < > <= >= ", " << >> ", " + - ", " * / % "};
  if (token.kind != Token::Kind::mark || token == "," || token == ")" || token == ";")
    return 0;
  const auto *found = std::find_if(std::begin(levels), std::end(levels),
                                   [&](std::string_view level) { return is_among(level, token.text); });
  return found == std::end(levels) ? 0 : static_cast<int>(found - levels) + 1;
}

bool is_comparison(std::string_view op) noexcept { return is_among(" == != < > <= >= ", op); }

Constant fold_unary(std::string_view op, Constant a) noexcept {
  if (op == "!")
    return truth(!a.is_true());
  a = a.as(promoted(a.type));
  return op == "+" ? a : Constant{a.type, op == "-" ? 0 - a.bits : ~a.bits, -a.real}.as(a.type);
}

std::optional<Constant> fold_binary(std::string_view op, Constant a, Constant b) noexcept {
  if (op == "&&" || op == "||")
    return truth(op == "&&" ? a.is_true() && b.is_true() : a.is_true() || b.is_true());
  if (op == "<<" || op == ">>") {
    const ferry_dtype type = promoted(a.type);
    const uint64_t count = b.bits & (8 * size_of(type) - 1);
    return Constant{type, op == "<<"        ? a.bits << count
                          : a.is_negative() ? ~(~a.bits >> count)
                                            : a.bits >> count}
        .as(type);
  }
  const ferry_dtype type = common_type(a.type, b.type);
  a = a.as(type);
  b = b.as(type);
  const auto x = static_cast<int64_t>(a.bits), y = static_cast<int64_t>(b.bits);
  if (is_comparison(op))
    return truth(is_real(type)     ? compares(op, a.real, b.real)
                 : is_signed(type) ? compares(op, x, y)
                                   : compares(op, a.bits, b.bits));
  Constant result{type};
  if (op == "+") {
    result = {type, a.bits + b.bits, a.real + b.real};
  } else if (op == "-") {
    result = {type, a.bits - b.bits, a.real - b.real};
  } else if (op == "*") {
    result = {type, a.bits * b.bits, a.real * b.real};
  } else if (op != "/" && op != "%") {
    result.bits = op == "&" ? a.bits & b.bits : op == "|" ? a.bits | b.bits : a.bits ^ b.bits;
  } else if (is_real(type)) {
    result.real = a.real / b.real;
  } else if (y == 0) {
    return std::nullopt;
  } else {
    const uint64_t quotient = !is_signed(type) ? a.bits / b.bits
                              : y == -1        ? 0 - a.bits
                                               : static_cast<uint64_t>(x / y);
    result.bits = op == "/" ? quotient : a.bits - quotient * b.bits;
  }
  return result.as(type);
}

} // namespace ferry::dialect
