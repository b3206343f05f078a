// Numbers that are known at compile time: C's literals, and its arithmetic on them.
#pragma once

#include "array/dtype.hpp"
#include "dialect/token.hpp"

#include <optional>

namespace ferry::dialect {

constexpr bool is_real(ferry_dtype type) noexcept { return type == FERRY_F32 || type == FERRY_F64; }
constexpr bool is_signed(ferry_dtype type) noexcept { return type >= FERRY_I8 && type <= FERRY_I64; }
/// C's integer promotions.
constexpr ferry_dtype promoted(ferry_dtype type) noexcept {
  return size_of(type) < 4 ? ferry_dtype{FERRY_I32} : type;
}
/// C's usual arithmetic conversions.
ferry_dtype common_type(ferry_dtype a, ferry_dtype b) noexcept;

struct Constant {
  ferry_dtype type = FERRY_I32;
  uint64_t bits = 0; ///< Of an integer, extended by its sign.
  double real = 0;

  static Constant least(ferry_dtype integer) noexcept;
  static Constant greatest(ferry_dtype integer) noexcept;

  [[nodiscard]] bool is_true() const noexcept { return is_real(type) ? real != 0 : bits != 0; }
  [[nodiscard]] bool is_negative() const noexcept {
    return is_signed(type) && static_cast<int64_t>(bits) < 0;
  }
  /// A real that an integer cannot hold becomes the nearest that it can, and NaN becomes 0.
  [[nodiscard]] Constant as(ferry_dtype other) const noexcept;
  /// As a primary expression of the promoted type.
  [[nodiscard]] std::string spelled() const;
};

/// Of a number or a character.
Constant value_of_literal(const Token &token);
/// Between the quotes of a string or a character, with the escapes read.
std::string bytes_of_literal(const Token &token);

/// From 1 for || to 10 for *. 0 if it is no binary operator.
int precedence(const Token &token) noexcept;
bool is_comparison(std::string_view op) noexcept;

Constant fold_unary(std::string_view op, Constant a) noexcept;
/// Nothing for an integer that is divided by 0. Integers wrap, and a shift takes its count modulo the width.
std::optional<Constant> fold_binary(std::string_view op, Constant a, Constant b) noexcept;

} // namespace ferry::dialect
