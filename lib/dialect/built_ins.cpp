#include "dialect/built_ins.hpp"

#include "dialect/operators.hpp"

#include <algorithm>

namespace ferry::dialect {
namespace {

constexpr std::string_view positions =
    " ferry_global_id ferry_local_id ferry_block_id ferry_block_size ferry_block_count ";
constexpr std::string_view atomics =
    " ferry_atomic_add_u32 ferry_atomic_add_i32 ferry_atomic_add_u64 ferry_atomic_add_f32 ";
constexpr std::string_view arithmetic = " sqrt exp log sin cos pow fabs fma floor min max ";

void check_count(const Token &name, size_t given, size_t wanted) {
  if (given != wanted)
    refuse(name, "'", name.text, "' takes ", wanted, wanted == 1 ? " argument" : " arguments", ", not ",
           given);
}

Value position(const Token &name, std::vector<Value> arguments, Function &function) {
  fit_arguments(name, arguments, {Type::number(FERRY_U32)}, function);
  if (const auto &dimension = arguments[0].constant; dimension && dimension->bits > 2)
    refuse(name, "'", name.text, "' takes the dimension 0, 1 or 2");
  function.uses.add({.position = true, .blocks = name == "ferry_local_id" || name == "ferry_block_id"});
  return Operators(function, name).call(name.text, "", std::move(arguments), Type::number(FERRY_U64), false);
}

Value atomic(const Token &name, std::vector<Value> arguments, Function &function) {
  const std::string_view suffix = name.text.substr(name.text.size() - 3);
  const Type type = Type::number(suffix == "u32"   ? FERRY_U32
                                 : suffix == "i32" ? FERRY_I32
                                 : suffix == "u64" ? FERRY_U64
                                                   : FERRY_F32);
  check_count(name, arguments.size(), 2);
  const Value place = loaded(arguments[0]);
  if (!place.type.is_like(type.pointer()) || place.type.inner->qualifiers.is_const)
    refuse(name, "'", name.text, "' takes a pointer to ", type.shown(), ", but it is given ",
           place.type.shown(), "; make the types the same");
  if (place.is_own)
    refuse(name, "'", name.text,
           "' works on global and shared memory; add to a thread's own variable with +=");
  fit_arguments(name, arguments, {place.type, type}, function);
  return Operators(function, name).call(name.text, "", std::move(arguments), type, true);
}

/// Only the device's compiler knows the type of an argument, so it chooses: in a template, or in a macro
/// that names each argument once.
Value generic_calculation(const Token &name, bool chooses, std::vector<Value> arguments, Function &function) {
  std::string classes, parameters, given, variables, list, sum;
  for (size_t index = 0; index < arguments.size(); ++index) {
    const std::string each = concat("ferry_", index);
    join(classes, ", ", concat("class T", index));
    join(parameters, ", ", concat("T", index, " ", each));
    join(given, ", ", concat("a", index));
    variables += concat("__auto_type ", each, " = (a", index, "); ");
    join(list, ", ", each);
    join(sum, " + ", each);
  }
  const std::string callee = concat("ferry_", name.text, "_generic");
  const std::string choice = concat("ferry_0 ", name == "min" ? ">" : "<", " ferry_1 ? +ferry_1 : +ferry_0");
  const std::string single = concat("ferry_", name.text, "_float32(", list, ")");
  const std::string wide = concat("ferry_", name.text, "_float64(", list, ")");
  function.support.insert(
      concat("#ifdef __cplusplus\ntemplate <", classes, "> FERRY_FUNCTION auto ", callee, "(", parameters,
             ") { return ", chooses ? choice : concat("ferry_for_type(", sum, ", ", single, ", ", wide, ")"),
             "; }\n#else\n#define ", callee, "(", given, ") ({ ", variables,
             chooses ? choice : concat("_Generic(", sum, ", float: ", single, ", default: ", wide, ")"),
             "; })\n#endif\n"));
  for (Value &argument : arguments)
    argument.text = concat("(", argument.text, ")");
  return Operators(function, name).call(callee, "", std::move(arguments), {Type::Kind::foreign}, false);
}

Value calculation(const Token &name, std::vector<Value> arguments, Function &function) {
  const bool chooses = name == "min" || name == "max";
  check_count(name, arguments.size(), name == "fma" ? 3 : chooses || name == "pow" ? 2 : 1);
  if (std::any_of(arguments.begin(), arguments.end(),
                  [](const Value &each) { return each.type.is_foreign(); }))
    return generic_calculation(name, chooses, std::move(arguments), function);
  ferry_dtype sum = FERRY_I32;
  for (const Value &argument : arguments) {
    if (!argument.type.is_number())
      refuse(name, "'", name.text, "' takes numbers, but it is given ", argument.type.shown(), "; cast it");
    sum = common_type(sum, argument.type.dtype);
  }
  const Type type = Type::number(chooses || sum == FERRY_F32 ? sum : ferry_dtype{FERRY_F64});
  fit_arguments(name, arguments, std::vector(arguments.size(), type), function);
  const std::string callee = concat("ferry_", name.text, "_", name_of(type.dtype));
  if (chooses) {
    if (const auto a = arguments[0].constant, b = arguments[1].constant; a && b)
      return Value::of(fold_binary(name == "min" ? ">" : "<", *a, *b).value_or(Constant()).is_true() ? *b
                                                                                                     : *a);
    const std::string spelled = type.dtype == FERRY_F64 ? "ferry_wide" : type.declare();
    function.support.insert(concat("FERRY_FUNCTION ", spelled, " ", callee, "(", spelled, " a, ", spelled,
                                   " b) { return a ", name == "min" ? ">" : "<", " b ? b : a; }\n"));
  }
  return Operators(function, name).call(callee, "", std::move(arguments), type, false);
}

} // namespace

bool is_built_in_function(std::string_view name) noexcept {
  return is_among(positions, name) || is_among(atomics, name) || is_among(arithmetic, name) ||
         name == "ferry_barrier" || name == "ferry_fail";
}

void fit_arguments(const Token &name, std::vector<Value> &arguments, const std::vector<Type> &parameters,
                   Function &function) {
  check_count(name, arguments.size(), parameters.size());
  for (size_t index = 0; index < arguments.size(); ++index)
    arguments[index] = converted(std::move(arguments[index]), parameters[index], name,
                                 concat("parameter ", index, " of '", name.text, "'"), function);
}

Value call_built_in(const Token &name, std::vector<Value> arguments, Function &function) {
  if (is_among(positions, name.text))
    return position(name, std::move(arguments), function);
  if (is_among(atomics, name.text))
    return atomic(name, std::move(arguments), function);
  if (is_among(arithmetic, name.text))
    return calculation(name, std::move(arguments), function);
  const bool fails = name == "ferry_fail";
  fit_arguments(name, arguments, std::vector(fails ? 1 : 0, Type::number(FERRY_I32)), function);
  (fails ? function.uses.fail : function.uses.barrier) = true;
  return Operators(function, name)
      .call(fails ? "ferry_report" : name.text, fails ? "ferry_error_word" : "", std::move(arguments), {},
            true);
}

} // namespace ferry::dialect
