#include "dialect/operators.hpp"

#include "dialect/nesting.hpp"

#include <algorithm>

namespace ferry::dialect {
namespace {

/// A longer chain of binary operators continues from a temporary.
constexpr unsigned longest_unbroken = 300;

bool is_shift(std::string_view op) noexcept { return op == "<<" || op == ">>"; }

bool can_step(const Type &type) noexcept { return type.is_pointer() && type.inner->size() != 0; }

bool may_trap(std::string_view op, const Value &right, const Type &result) noexcept {
  const bool is_safe = right.constant && right.constant->bits != 0 && right.constant->bits != UINT64_MAX;
  return (op == "/" || op == "%") && result.is_integer() && !is_safe;
}

/// OpenCL C takes a shift's count modulo the width. In C and CUDA, a count beyond it is undefined.
void limit_count(Value &count, const Type &shifted) {
  if (!shifted.is_number())
    return;
  const uint32_t mask = 8 * size_of(promoted(shifted.dtype)) - 1;
  count.text =
      count.constant ? concat(count.constant->bits & mask) : concat("((", count.text, ") & ", mask, ")");
}

/// The text of `left op right`, which is of the type `result`. An integer division that would trap on the CPU
/// gives what NumPy gives: 0 for a divisor of 0, and the wrapped result for one of -1.
std::string combined(std::string left, std::string_view op, const Value &right, const Type &result,
                     Function &function) {
  if (!may_trap(op, right, result))
    return std::move(left) + concat(" ", op, " ", right.text);
  const std::string type = result.declare();
  const std::string name = concat(op == "/" ? "ferry_quotient_" : "ferry_remainder_", name_of(result.dtype));
  const std::string negated = op == "/" ? concat("(", type, ")(0 - (ferry_uint64)a)") : "0";
  function.support.insert(
      concat("FERRY_FUNCTION ", type, " ", name, "(", type, " a, ", type, " b) { return b == 0 ? 0 : ",
             is_signed(result.dtype) ? concat("b == -1 ? ", negated, " : ") : "", "a ", op, " b; }\n"));
  return concat(name, "(", left, ", ", right.text, ")");
}

} // namespace

Value Operators::after(const std::string &steps, Value value) {
  if (!steps.empty())
    value.text = concat("(", steps, value.text, ")");
  return value;
}

void Operators::evaluate_now(Value &value, std::string &steps) {
  if (value.is_fixed() || value.type.is_foreign())
    return;
  std::string name = function_.temporary(value.type);
  steps += concat(name, " = ", value.text, ", ");
  value.text = std::move(name);
}

void Operators::in_order(Value &first, const Value &second, std::string &steps) {
  if (second.has_effects || (first.has_effects && !second.is_fixed()))
    evaluate_now(first, steps);
}

Value Operators::object_at(Value pointer) const {
  if (pointer.type.is_foreign())
    return pointer;
  if (!pointer.type.is_pointer() || pointer.type.inner->is_void())
    refuse(at_, "this needs a pointer to something, not ", pointer.type.shown());
  pointer.type = Type(*pointer.type.inner);
  pointer.is_lvalue = true;
  pointer.is_null = false;
  return pointer;
}

// A compiler takes whatever a plain pointer leads to for aligned, so this goes through a packed struct.
std::string Operators::packed_at(const Type &type, const std::string &address) {
  Allocation holder;
  holder.tag = concat("ferry_packed_", function_.temporaries++);
  function_.top += concat(" struct FERRY_MAY_ALIAS ", holder.tag, " { ", type.as_member().declare("x"),
                          " __attribute__((packed)); };");
  const Type whole = Type{.kind = Type::Kind::record, .record = &holder}.with(type.element().qualifiers);
  return concat("((", whole.pointer().declare(), ")(", address, "))->x");
}

Value Operators::stored(Value record) {
  std::string steps;
  evaluate_now(record, steps);
  record.text = concat("(*(", steps, "&", record.text, "))");
  record.is_own = record.has_effects = true;
  return record;
}

Value Operators::unary(Value operand) {
  if (at_ == "&") {
    if (!operand.is_lvalue && operand.type.is_record()) { // A literal.
      operand = stored(std::move(operand));
      operand.is_lvalue = true;
    }
    if (!operand.is_lvalue && !operand.type.is_foreign())
      refuse(at_, "only a variable, an element or a member has an address");
    if (operand.type.depth == UINT8_MAX)
      Nesting::refuse_too_deep(at_);
    operand.type = operand.type.is_foreign() ? operand.type : operand.type.pointer();
    operand.is_lvalue = false;
    operand.constant.reset();
    operand.literal.reset();
  } else if (at_ == "*") {
    operand = object_at(loaded(std::move(operand)));
    if (operand.is_packed) {
      operand.text = packed_at(operand.type, operand.text);
      operand.include(operand, at_);
      return operand;
    }
  } else {
    operand = at_ == "!" ? tested(std::move(operand), at_) : loaded(std::move(operand));
    const Type &type = operand.type;
    if (at_ != "!" && !type.is_foreign() && !(at_ == "~" ? type.is_integer() : type.is_number()))
      refuse(at_, at_.text, " cannot be applied to ", type.shown());
    if (operand.constant)
      return Value::of(fold_unary(at_.text, *operand.constant));
    if (at_ == "!" || !type.is_foreign())
      operand.type = Type::number(at_ == "!" ? ferry_dtype{FERRY_I32} : promoted(type.dtype));
    operand.is_null = operand.is_own = false;
  }
  operand.text = concat(" ", at_.text, operand.text);
  operand.include(operand, at_);
  return operand;
}

void Operators::check_writable(const Value &target) {
  if (!target.type.is_foreign() && (!target.is_lvalue || target.type.is_array()))
    refuse(at_, at_.text, " needs a variable, an element or a member that is no array");
  if (target.type.qualifiers.is_const)
    refuse(at_, at_.text, " cannot change a ", target.type.shown());
  function_.effects_so_far = function_.effects_so_far || !target.is_own;
}

Value Operators::step(const Value &target, bool is_prefix) {
  check_writable(target);
  const Type &type = target.type;
  if (type.dtype == FERRY_BOOL || !(type.is_number() || type.is_foreign() || can_step(type)))
    refuse(at_, at_.text, " cannot be applied to ", type.shown());
  Value result{type.unqualified(),
               is_prefix ? concat(" ", at_.text, target.text) : concat(target.text, at_.text)};
  result.include(target, at_);
  result.has_effects = true;
  return result;
}

Type Operators::type_of_binary(std::string_view op, const Value &left, const Value &right) const {
  const Type &a = left.type, &b = right.type;
  if (op == "&&" || op == "||")
    return Type::number(FERRY_I32);
  if (a.is_foreign() || b.is_foreign())
    return is_comparison(op) ? Type::number(FERRY_I32) : Type{Type::Kind::foreign};
  const bool numbers = a.is_number() && b.is_number();
  if (is_comparison(op)) {
    const bool with_null = (a.is_pointer() && right.can_be_null()) || (b.is_pointer() && left.can_be_null());
    if (numbers || points_alike(a, b) || (with_null && (op == "==" || op == "!=")))
      return Type::number(FERRY_I32);
  } else if (is_among(" + - * / ", op) ? numbers : a.is_integer() && b.is_integer()) {
    return Type::number(is_shift(op) ? promoted(a.dtype) : common_type(a.dtype, b.dtype));
  } else if ((op == "+" || op == "-") && can_step(a) && b.is_integer()) {
    return a;
  } else if (op == "+" && a.is_integer() && can_step(b)) {
    return b;
  } else if (op == "-" && can_step(a) && a.is_like(b)) {
    return Type::number(FERRY_I64);
  }
  refuse(at_, op, " cannot be applied to ", a.shown(), " and ", b.shown());
}

Value Operators::binary(Value left, Value right, std::string &steps) {
  const bool is_logical = at_ == "&&" || at_ == "||";
  left = is_logical ? tested(std::move(left), at_) : loaded(std::move(left));
  right = is_logical ? tested(std::move(right), at_) : loaded(std::move(right));
  Value result{type_of_binary(at_.text, left, right), {}};
  if (left.constant && (right.constant || at_ == (left.constant->is_true() ? "||" : "&&")))
    if (const auto known = fold_binary(at_.text, *left.constant, right.constant.value_or(Constant())))
      return Value::of(*known);
  if (left.height >= longest_unbroken && !left.type.is_foreign()) {
    evaluate_now(left, steps);
    left.height = 0;
  } else if (!is_logical) {
    in_order(left, right, steps);
  }
  if (is_shift(at_.text))
    limit_count(right, left.type);
  result.include(left, at_);
  result.include(right, at_);
  result.is_own = result.type.is_pointer() && (left.is_own || right.is_own);
  result.is_packed = result.type.is_pointer() && (left.is_packed || right.is_packed);
  result.text = combined(std::move(left.text), at_.text, right, result.type, function_);
  if (left.type.is_pointer() && result.type.dtype == FERRY_I64) // Narrow pointers have a narrow difference.
    result.text = concat("(ferry_int64)(", result.text, ")");
  return result;
}

Value Operators::assign(Value target, Value source) {
  check_writable(target);
  target = copyable(std::move(target));
  const std::string_view op = at_.text.substr(0, at_.text.size() - 1);
  source = op.empty() ? converted(std::move(source), target.type, at_, "the left side", function_)
                      : loaded(std::move(source));
  std::string steps;
  in_order(source, target, steps);
  Value result{target.type.unqualified(), {}};
  result.include(target, at_);
  result.include(source, at_);
  result.has_effects = true;

  const Type outcome = op.empty() ? result.type : type_of_binary(op, loaded(target), source);
  if (outcome.is_pointer() != result.type.is_pointer() && !outcome.is_foreign())
    refuse(at_, at_.text, " cannot be applied to ", result.type.shown(), " and ", source.type.shown());
  if (is_shift(op))
    limit_count(source, target.type);
  const bool saturates = is_real(outcome.dtype) && is_integer(result.type.dtype);
  if (saturates || may_trap(op, source, outcome)) { // Those steps must be written out.
    if (target.has_effects) {
      Value address{target.type.pointer(), concat("&", target.text)};
      evaluate_now(address, steps);
      target.text = target.is_packed ? packed_at(target.type, address.text) : concat("*", address.text);
    }
    source.text = concat("(", source.text, ")");
    const Value value{outcome, combined(target.text, op, source, outcome, function_)};
    result.text = concat(target.text, " = ", converted(value, result.type, at_, "", function_).text);
  } else {
    result.text = concat(target.text, " ", at_.text, " ", source.text);
  }
  return after(steps, std::move(result));
}

Value Operators::choose(Value condition, Value yes, Value no) {
  condition = tested(std::move(condition), at_);
  yes = loaded(std::move(yes));
  no = loaded(std::move(no));
  const Type &a = yes.type, &b = no.type;
  Value result;
  if (a.is_foreign() || b.is_foreign()) {
    result.type.kind = Type::Kind::foreign;
  } else if (a.is_number() && b.is_number()) {
    result.type = Type::number(common_type(a.dtype, b.dtype));
    if (const Value &chosen = condition.constant && condition.constant->is_true() ? yes : no;
        condition.constant && chosen.constant)
      return Value::of(chosen.constant->as(result.type.dtype));
  } else if (a.is_pointer() ? no.can_be_null() : a.is_like(b)) {
    result.type = a;
  } else if (b.is_pointer() && yes.can_be_null()) {
    result.type = b;
  } else if (points_alike(a, b)) {
    const Type &wider = *(b.inner->is_void() ? b : a).inner;
    result.type = wider.with(a.inner->element().qualifiers).with(b.inner->element().qualifiers).pointer();
  } else {
    refuse(at_, "?: cannot choose between ", a.shown(), " and ", b.shown());
  }
  for (const Value *part : {&condition, &yes, &no})
    result.include(*part, at_);
  result.is_packed = result.type.is_pointer() && (yes.is_packed || no.is_packed);
  // OpenCL C takes no real as the condition.
  const bool is_plain = !is_real(condition.type.dtype);
  result.text = concat(is_plain ? condition.text : concat("(", condition.text, ") != 0"), " ? ", yes.text,
                       " : ", no.has_effects ? concat("(", no.text, ")") : no.text);
  if (yes.is_null && no.is_null)
    result.text = concat("(", result.type.declare(), ")(", result.text, ")");
  return result;
}

Value Operators::index(Value left, Value right) {
  const bool is_named_array = left.type.is_array() && left.height == 0;
  left = loaded(std::move(left));
  right = loaded(std::move(right));
  const Type &subscript = right.type.is_pointer() ? left.type : right.type;
  if (!subscript.is_integer() && !subscript.is_foreign())
    refuse(at_, "an index must be an integer, not ", subscript.shown());
  Value result = object_at(right.type.is_pointer() ? right : left);
  result.include(left, at_);
  result.include(right, at_);
  std::string steps;
  if (!is_named_array)
    in_order(left, right, steps);
  if (steps.empty() && !result.is_packed) {
    result.text = concat(left.text, "[", right.text, "]");
    return result;
  }
  const std::string address = concat(steps, "(", left.text, ") + (", right.text, ")");
  result.text = result.is_packed ? packed_at(result.type, address) : concat("(*(", address, "))");
  return result;
}

Value Operators::member(Value object, bool through_pointer) {
  if (through_pointer)
    object = object_at(loaded(std::move(object)));
  if (through_pointer && object.is_packed) {
    object.text = packed_at(object.type, object.text);
    through_pointer = false;
  } else if (!object.is_lvalue && object.type.is_record() && object.type.record->has_arrays) {
    object = stored(std::move(object)); // OpenCL C has no pointer into a function's result.
  }
  object.include(object, at_);
  object.text += through_pointer ? "->" : ".";
  if (object.type.is_foreign()) {
    object.text += at_.text;
    return object;
  }
  if (!object.type.is_record() || !object.type.record->by_name.contains(at_.text))
    refuse(at_, object.type.shown(), " has no member named '", at_.text, "'");
  for (;; object.text += '.') {
    const Allocation &record = *object.type.record;
    const Allocation::Member &found = record.members[record.by_name.at(at_.text)];
    object.text += found.spelling;
    function_.uses.add({.drops_const = record.is_union && found.type.holds_pointers()});
    object.is_packed = object.is_packed || found.is_packed;
    object.type = found.type.with(object.type.qualifiers);
    if (!found.name.empty())
      return object;
  }
}

Value Operators::call(std::string_view callee, std::string_view first, std::vector<Value> arguments,
                      const Type &result_type, bool has_effects) {
  Value result{result_type, {}};
  for (const Value &argument : arguments)
    result.include(argument, at_);
  std::string steps;
  const auto last =
      std::find_if(arguments.rbegin(), arguments.rend(), [](const Value &each) { return !each.is_fixed(); });
  std::string list(first);
  for (Value &argument : arguments) {
    if (result.has_effects && &argument != &*last)
      evaluate_now(argument, steps);
    join(list, ", ", argument.text);
  }
  result.text = concat(callee, "(", list, ")");
  result.has_effects = result.has_effects || has_effects;
  function_.effects_so_far = function_.effects_so_far || has_effects;
  return after(steps, std::move(result));
}

} // namespace ferry::dialect
