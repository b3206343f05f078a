// C's operators, in a form that means the same to every compiler.
//
// C lets a compiler evaluate operands in any order. Where that could show, the earlier ones are first put
// into temporaries, in `steps`: assignments that each end with a comma. The order is left to right, except
// that an assignment evaluates its right side first.
#pragma once

#include "dialect/value.hpp"

namespace ferry::dialect {

class Operators {
public:
  /// For an operator at `at`, in the body of `function`.
  Operators(Function &function, const Token &at) noexcept : function_(function), at_(at) {}

  /// One of + - ~ ! * &.
  Value unary(Value operand);
  /// ++ or --.
  Value step(const Value &target, bool is_prefix);
  /// The caller puts `steps` before the result, so that a chain of operators needs only one list.
  Value binary(Value left, Value right, std::string &steps);
  Value assign(Value target, Value source);
  Value choose(Value condition, Value yes, Value no);
  Value index(Value left, Value right);
  /// `at` is the member's name.
  Value member(Value object, bool through_pointer);
  /// `arguments` have been converted, and `first` is the text of any that the source does not give.
  Value call(std::string_view callee, std::string_view first, std::vector<Value> arguments,
             const Type &result, bool has_effects);

  static Value after(const std::string &steps, Value value);

private:
  void evaluate_now(Value &value, std::string &steps);
  void in_order(Value &first, const Value &second, std::string &steps);
  Type type_of_binary(std::string_view op, const Value &left, const Value &right) const;
  void check_writable(const Value &target);
  Value object_at(Value pointer) const;
  /// The text for the object of that type at `address`, which need not be aligned.
  std::string packed_at(const Type &type, const std::string &address);
  /// The same struct, in a variable that lasts as long as the function.
  Value stored(Value record);

  Function &function_;
  const Token &at_;
};

} // namespace ferry::dialect
