// Initializers. C++ has few of C's designators and no narrowing, so each is converted and put in order.
#include "dialect/parser.hpp"

namespace ferry::dialect {
namespace {

constexpr size_t most_skipped_elements = 1'000'000;

uint64_t part_count(const Type &type) noexcept {
  return type.is_record()  ? type.record->members.size()
         : type.count != 0 ? type.count
                           : largest_object / type.inner->size();
}

const Type &part_type(const Type &type, uint64_t index) noexcept {
  return type.is_array() ? *type.inner : type.record->members[index].type;
}

/// Whether the value is for all of the object, and not for its first part.
bool fills(const Value &value, const Type &type) noexcept {
  if (type.is_array())
    return value.literal && (type.inner->dtype == FERRY_I8 || type.inner->dtype == FERRY_U8);
  return !type.is_record() || type.is_like(value.type);
}

} // namespace

/// What an object starts as: one value, or some of its parts with the others zero.
struct Parser::Initial {
  std::string text;
  std::optional<Constant> constant;
  bool has_effects = false;
  std::map<uint64_t, Initial> parts;
};

/// The part of an object that the next value in its braces is for.
struct Parser::Cursor {
  struct Level {
    Initial *whole;
    const Type *type;
    uint64_t index = 0;
  };

  [[nodiscard]] const Type &type() const noexcept { return part_type(*path.back().type, path.back().index); }
  Initial &part() {
    const auto &[whole, of, index] = path.back();
    if (of->is_record() && of->record->is_union && !whole->parts.contains(index))
      whole->parts.clear();
    whole->text.clear();
    return whole->parts[index];
  }
  void enter() { path.push_back({&part(), &type()}); }
  void advance() noexcept {
    for (;; path.pop_back()) {
      auto &[whole, of, index] = path.back();
      index = of->is_record() && of->record->is_union ? part_count(*of) : index + 1;
      if (index < part_count(*of) || path.size() == 1)
        return;
    }
  }

  std::vector<Level> path;
};

Value Parser::initializer(Type &type, bool is_for_table) {
  const bool outer = std::exchange(in_table_, in_table_ || is_for_table);
  const Token &at = peek();
  Initial initial;
  if (at == "{")
    braced(initial, type);
  else
    store(initial, type, assignment(), at);
  if (type.is_array() && type.count == 0) {
    if (initial.parts.empty())
      refuse(at, "the size of an array must be 1 or more");
    type.count = initial.parts.rbegin()->first + 1;
  }
  Value result{type, {}, initial.constant};
  write(initial, type, at, result);
  in_table_ = outer;
  return result;
}

void Parser::braced(Initial &initial, const Type &type) {
  const Nesting nesting(depth_, peek());
  expect("{");
  initial = {};
  for (Cursor cursor{{{&initial, &type}}}; peek() != "}";) {
    const Token &at = peek();
    if (!type.is_aggregate() ||
        (at.kind == Token::Kind::string && type.is_array() && type.inner->size() == 1 &&
         type.inner->is_number() && initial.parts.empty() && peek(1) != "[")) {
      store(initial, type, assignment(), at);
      accept(",");
      break;
    }
    if (at == "." || at == "[")
      designate(cursor);
    else if (cursor.path[0].index == part_count(type))
      refuse(at, "there are more values than ", type.shown(), " holds");
    if (peek() == "{") {
      braced(cursor.part(), cursor.type());
    } else {
      Value value = assignment();
      while (!fills(value, cursor.type()))
        cursor.enter();
      store(cursor.part(), cursor.type(), std::move(value), at);
    }
    cursor.advance();
    if (!accept(","))
      break;
  }
  expect("}");
}

void Parser::designate(Cursor &cursor) {
  cursor.path.resize(1);
  for (bool is_first = true; !accept("="); is_first = false) {
    const Token &at = peek();
    if (at != "." && at != "[")
      unexpected("'='");
    if (!is_first)
      cursor.enter();
    const Type &whole = *cursor.path.back().type;
    if (take() == "[") {
      const uint64_t index = integer_constant("an index").bits;
      expect("]");
      if (!whole.is_array() || index >= part_count(whole))
        refuse(at, whole.shown(), " has no such element");
      cursor.path.back().index = index;
      continue;
    }
    const Token &name = expect_name();
    if (!whole.is_record() || !whole.record->by_name.contains(name.text))
      refuse(name, whole.shown(), " has no member named '", name.text, "'");
    for (;; cursor.enter()) {
      const Allocation &record = *cursor.path.back().type->record;
      cursor.path.back().index = record.by_name.at(name.text);
      if (!record.members[cursor.path.back().index].name.empty())
        break;
    }
  }
}

void Parser::store(Initial &initial, const Type &type, Value value, const Token &at) {
  initial = {};
  if (type.is_array()) {
    if (!fills(value, type))
      refuse(at, "an array's initializer must be in braces");
    const std::string &bytes = *value.literal;
    if (bytes.size() > part_count(type))
      refuse(at, "the string is longer than ", type.shown(), " holds");
    for (size_t index = 0; index <= bytes.size() && index < part_count(type); ++index)
      initial.parts[index].text =
          Constant{FERRY_U8, static_cast<unsigned char>(bytes[index])}.as(type.inner->dtype).spelled();
    return;
  }
  const ferry_dtype from = value.type.dtype;
  value = converted(std::move(value), type, at, "what is initialized", *function_);
  if (in_table_ && !value.is_fixed() && (!type.is_pointer() || value.has_effects))
    refuse(at, "a constant must be made of numbers and other constants, with no calls or elements of tables");
  const bool needs_cast = type.is_number() && !value.constant && from != type.dtype;
  initial.text =
      needs_cast ? concat("(", value.type.declare(), ")(", value.text, ")") : std::move(value.text);
  initial.constant = value.constant;
  initial.has_effects = value.has_effects;
}

void Parser::write(const Initial &initial, const Type &type, const Token &at, Value &out) {
  out.has_effects = out.has_effects || initial.has_effects;
  if (initial.parts.empty()) {
    out.text += !initial.text.empty() ? initial.text : type.is_aggregate() ? "{0}" : "0";
    return;
  }
  const Nesting nesting(depth_, at);
  if (type.is_record() && type.record->is_union && !initial.parts.contains(0))
    return write_union(initial, type, at, out);
  out.text += '{';
  uint64_t next = 0;
  for (const auto &[index, part] : initial.parts) {
    if ((zeros_ += index - next) > most_skipped_elements)
      refuse(at, "designators skip more than ", most_skipped_elements,
             " elements; pass so large a table as an argument");
    for (; next < index; ++next)
      out.text += part_type(type, next).is_aggregate() ? "{0}, " : "0, ";
    write(part, part_type(type, next++), at, out);
    out.text += ", ";
  }
  out.text += '}';
}

// C++17 can initialize only a union's first member, so a function makes one with another.
void Parser::write_union(const Initial &initial, const Type &type, const Token &at, Value &out) {
  const auto &[index, part] = *initial.parts.begin();
  const Allocation::Member &member = type.record->members[index];
  if (in_table_ || member.type.is_array())
    refuse(at, "here, CUDA can initialize only the first member of ", type.shown(),
           "; put that member first, or assign to it");
  const std::string maker = concat("ferry_union_", ++serial_);
  program_.declarations +=
      concat("\nFERRY_FUNCTION ", type.record->spelling(), " ", maker, "(", member.type.declare("x"), ") { ",
             type.record->spelling(), " u = {0}; u.", member.spelling, " = x; return u; }");
  Value value;
  write(part, member.type, at, value);
  out.text +=
      concat(maker, "(", member.type.is_record() ? member.type.record->literal(value.text) : value.text, ")");
  out.has_effects = out.has_effects || value.has_effects;
}

} // namespace ferry::dialect
