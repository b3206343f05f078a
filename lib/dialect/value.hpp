// An expression with its type and its translation, and C's conversions of one.
#pragma once

#include "dialect/program.hpp"

namespace ferry::dialect {

/// Compilers recurse along a chain of operators or of `else if`, and the longest must fit on their stacks.
inline constexpr unsigned longest_chain = 1000;

struct Value {
  static Value of(const Constant &known);

  /// Notes that `part` is one of its operands.
  void include(const Value &part, const Token &at);
  /// Whether its value is the same whenever it is evaluated.
  [[nodiscard]] bool is_fixed() const noexcept { return constant || is_null; }
  [[nodiscard]] bool can_be_null() const noexcept {
    return is_null || (type.is_integer() && constant && !constant->is_true());
  }

  Type type;
  std::string text; ///< It binds at least as tightly as the source's expression did.
  std::optional<Constant> constant = {};
  std::shared_ptr<const std::string> literal = {}; ///< A string's bytes.
  bool is_lvalue = false;
  bool is_null = false; ///< NULL itself.
  bool is_own = false;  ///< It is known to be in, or to point into, a variable of this function.
  /// It is in, or points into, a member that is packed, and so may be less aligned than its type.
  bool is_packed = false;
  bool has_effects = false;
  unsigned height = 0; ///< Of its tree.
};

/// What reading it gives: an array becomes a pointer.
Value loaded(Value value);

/// C++ cannot copy a volatile struct, so this makes it a plain one.
Value copyable(Value value);

/// As by assignment. `role` names the destination, for a message.
Value converted(Value value, const Type &to, const Token &at, std::string_view role, Function &function);
Value cast(Value value, const Type &to, const Token &at, Function &function);
/// For `if` and its like.
Value tested(Value value, const Token &at);

/// Whether a pointer of one type may stand for one of the other, leaving their qualifiers aside.
bool points_alike(const Type &a, const Type &b) noexcept;

} // namespace ferry::dialect
