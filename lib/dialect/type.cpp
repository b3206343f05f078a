#include "dialect/type.hpp"

#include <algorithm>

namespace ferry::dialect {
namespace {

std::string words_for(const Type &type, bool for_user) {
  const Qualifiers &qualifiers = type.qualifiers;
  constexpr const char *spaces[] = {"", "FERRY_GLOBAL ", "FERRY_IN_SHARED ", "FERRY_IN_CONSTANT "};
  const bool in_table = for_user && qualifiers.space == Space::constant;
  const char *const restricted = !qualifiers.is_restrict || for_user         ? ""
                                 : type.inner->element().qualifiers.is_const ? "__restrict "
                                                                             : "FERRY_RESTRICT_WRITTEN ";
  return concat(in_table ? "FERRY_CONSTANT " : spaces[static_cast<size_t>(qualifiers.space)],
                qualifiers.is_const && !in_table ? "const " : "", qualifiers.is_volatile ? "volatile " : "",
                restricted);
}

std::string base_name(const Type &type, bool for_user) {
  if (type.is_record())
    return for_user ? type.record->shown : type.record->spelling();
  if (!type.is_number())
    return type.is_void() ? "void" : "a type of the compiler's own";
  if (!for_user)
    return concat("ferry_", name_of(type.dtype));
  if (is_real(type.dtype))
    return type.dtype == FERRY_F32 ? "float" : "double";
  return concat(name_of(type.dtype), type.dtype == FERRY_BOOL ? "" : "_t");
}

std::string declaration_of(const Type &type, std::string declarator, bool for_user) {
  const Type *at = &type;
  for (; at->inner; at = at->inner.get()) {
    if (at->is_array())
      declarator += concat("[", at->count == 0 ? "" : concat(at->count), "]");
    else if (at->inner->is_array())
      declarator = concat("(*", words_for(*at, for_user), declarator, ")");
    else
      declarator = concat("*", words_for(*at, for_user), declarator);
  }
  return concat(words_for(*at, for_user), base_name(*at, for_user), declarator.empty() ? "" : " ",
                declarator);
}

uint64_t rounded_up(uint64_t size, uint64_t unit) noexcept { return (size + unit - 1) / unit * unit; }

} // namespace

Type Type::pointer() const {
  return {.kind = Kind::pointer,
          .depth = static_cast<uint8_t>(depth + 1),
          .inner = std::make_shared<Type>(*this)};
}

Type Type::array(uint64_t elements) const {
  Type result = pointer();
  result.kind = Kind::array;
  result.count = elements;
  return result;
}

Type Type::with(const Qualifiers &more) const {
  Type result = *this;
  if (is_array()) {
    result.inner = std::make_shared<Type>(inner->with(more));
    return result;
  }
  Qualifiers &own = result.qualifiers;
  own.is_const = own.is_const || more.is_const;
  own.is_volatile = own.is_volatile || more.is_volatile;
  own.is_restrict = is_pointer() && (own.is_restrict || more.is_restrict);
  own.only_for_pointers = own.only_for_pointers || more.only_for_pointers;
  own.space = more.space == Space::own ? own.space : more.space;
  return result;
}

Type Type::unqualified() const {
  Type result = *this;
  result.qualifiers = {};
  return result;
}

// A member's const is enforced by the translation. A compiler would also refuse to assign the whole record.
Type Type::as_member() const {
  if (is_array())
    return inner->as_member().array(count);
  Type result = *this;
  result.qualifiers.is_const = false;
  result.qualifiers.space = Space::own;
  return result;
}

bool Type::holds_pointers() const noexcept {
  return element().is_pointer() || (element().is_record() && element().record->has_pointers);
}

uint64_t Type::size() const noexcept {
  return is_number()    ? size_of(dtype)
         : is_pointer() ? sizeof(uint64_t)
         : is_array()   ? count * inner->size()
         : is_record()  ? record->size
                        : 0;
}

uint64_t Type::alignment() const noexcept {
  return std::max<uint64_t>(least_alignment, is_array()    ? inner->alignment()
                                             : is_record() ? record->alignment
                                                           : size());
}

bool Type::is_like(const Type &other) const noexcept {
  return kind == other.kind && dtype == other.dtype && record == other.record &&
         (count == other.count || count == 0 || other.count == 0) && (!inner || inner->is_like(*other.inner));
}

std::string Type::declare(std::string_view name) const {
  return declaration_of(*this, std::string(name), false);
}

std::string Type::shown() const { return concat("'", declaration_of(*this, "", true), "'"); }

std::string aligned_to(uint64_t alignment) { return concat(" __attribute__((aligned(", alignment, ")))"); }

std::string Allocation::literal(std::string_view initializer) const {
  if (!initializer.starts_with('{'))
    return concat("(", initializer, ")");
  return concat("(FERRY_LITERAL(", spelling(), ", ", tag, ")", initializer, ")");
}

std::string Allocation::lay_out(uint64_t packing, uint64_t asked_alignment) {
  std::string text;
  uint64_t end = 0;
  for (Member &member : members) {
    const Type &element = member.type.element();
    const uint64_t natural = element.is_record() ? element.record->alignment : element.size();
    uint64_t chosen = std::max(member.is_packed ? 1 : member.type.alignment(), member.asked_alignment);
    chosen = packing == 0 ? chosen : std::min(chosen, packing);
    member.offset = is_union ? 0 : rounded_up(end, chosen);
    end = std::max(end, member.offset + member.type.size());
    alignment = std::max(alignment, chosen);
    member.is_packed = chosen < natural;
    has_pointers = has_pointers || element.holds_pointers();
    has_bools =
        has_bools || element.dtype == FERRY_BOOL || (element.is_record() && element.record->has_bools);
    has_arrays = has_arrays || member.type.is_array() || (member.name.empty() && element.record->has_arrays);
    depth = std::max(depth, member.type.depth + (element.is_record() ? element.record->depth + 1 : 1));
    text += concat(" ", member.type.as_member().declare(member.spelling),
                   member.is_packed ? " __attribute__((packed))" : "",
                   chosen != natural ? aligned_to(chosen) : "", ";");
  }
  // NVRTC overlooks an attribute after the braces.
  text = concat(is_union ? "union" : "struct", asked_alignment > alignment ? aligned_to(asked_alignment) : "",
                " FERRY_MAY_ALIAS ", tag, " {", text, " };");
  alignment = std::max(alignment, asked_alignment);
  size = rounded_up(end, alignment);
  if (!has_pointers) // AMD's pointers to shared and private memory have 32 bits.
    text +=
        concat(" typedef char ferry_layout_of_", tag, "[sizeof(", spelling(), ") == ", size, " ? 1 : -1];");
  return text;
}

} // namespace ferry::dialect
