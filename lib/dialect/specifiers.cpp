// The words that start a declaration: its base type, qualifiers, storage and attributes.
#include "dialect/parser.hpp"

#include <algorithm>
#include <bit>

namespace ferry::dialect {
namespace {

constexpr std::string_view type_words = " void _Bool char short int long float double signed unsigned ";
constexpr std::string_view other_specifiers = " struct union enum __typeof__ typedef static extern auto "
                                              "register const volatile "
                                              "restrict __restrict __restrict__ _Alignas __attribute "
                                              "__attribute__ FERRY_KERNEL FERRY_GLOBAL "
                                              "FERRY_SHARED FERRY_IN_SHARED FERRY_CONSTANT ";
/// A header that is shared with CUDA code may have its words.
constexpr std::string_view helper_words =
    " FERRY_FUNCTION inline __inline __inline__ __forceinline__ __host__ __device__ ";
/// Leaving these out changes no result.
constexpr std::string_view hints = " always_inline cold const deprecated fallthrough flatten hot may_alias "
                                   "maybe_unused nonnull nothrow pure unused used warn_unused_result ";
constexpr uint64_t largest_alignment = 4096;
/// The translation has the tag wherever the source has a typedef for it.
constexpr size_t longest_repeated_tag = 64;

/// `char` is signed, and `long` has 64 bits, everywhere.
Type type_of_words(std::vector<std::string_view> words, const Token &at) {
  const auto remove = [&](std::string_view word) { return std::erase(words, word); };
  const size_t unsigneds = remove("unsigned"), signs = unsigneds + remove("signed");
  const size_t ints = remove("int"), longs = remove("long");
  const std::string_view rest = words.empty() ? "" : words[0];
  if (rest == "double" && longs != 0)
    refuse(at, "long double differs between devices; use double");
  const bool integer = rest.empty() || rest == "short" || rest == "char";
  if (words.size() > 1 || signs > (integer ? 1 : 0) || ints > (integer && rest != "char" ? 1 : 0) ||
      longs > (rest.empty() ? 2 : 0))
    refuse(at, "these words do not make a type");
  if (!integer)
    return rest == "void" ? Type()
                          : Type::number(rest == "float"    ? FERRY_F32
                                         : rest == "double" ? FERRY_F64
                                                            : FERRY_BOOL);
  const ferry_dtype type = rest == "char"    ? FERRY_I8
                           : rest == "short" ? FERRY_I16
                           : longs != 0      ? FERRY_I64
                                             : FERRY_I32;
  return Type::number(type + (unsigneds != 0 ? FERRY_U8 - FERRY_I8 : 0));
}

bool fits(const Constant &value, ferry_dtype type) noexcept {
  const Constant narrowed = value.as(type);
  return narrowed.bits == value.bits && narrowed.is_negative() == value.is_negative();
}

} // namespace

bool Parser::starts_declaration(const Token &token) const {
  if (!token.is_word())
    return false;
  if (const Symbol *symbol = find(token.text))
    return symbol->is_typedef;
  return is_among(type_words, token.text) || is_among(other_specifiers, token.text) ||
         is_among(helper_words, token.text) || token == "typeof";
}

Parser::Specifiers Parser::specifiers() {
  const Nesting nesting(depth_, peek());
  const Token &start = peek();
  Specifiers result;
  Qualifiers qualifiers;
  std::vector<std::string_view> words;
  std::optional<Type> named;
  for (;;) {
    const Token &word = peek();
    const bool has_type = named || !words.empty();
    if (qualifier(qualifiers) || attribute(result.attributes) || accept("register") ||
        accept("__extension__"))
      continue;
    if (word == "auto")
      refuse(word, "'auto' means one thing in C and another in C++; write the type");
    if (is_among(" typedef static extern FERRY_KERNEL ", word.text) || is_among(helper_words, word.text)) {
      take();
      (word == "typedef"        ? result.is_typedef
       : word == "static"       ? result.is_static
       : word == "extern"       ? result.is_extern
       : word == "FERRY_KERNEL" ? result.is_kernel
                                : result.is_helper) = true;
    } else if (!named && is_among(type_words, word.text)) {
      words.push_back(take().text);
    } else if (has_type || !starts_declaration(word)) {
      break;
    } else if (word == "struct" || word == "union" || word == "enum") {
      named = word == "enum" ? enumeration() : record();
    } else if (const Symbol *symbol = find(take().text)) {
      named = symbol->value.type;
    } else {
      expect("(");
      named = starts_declaration(peek()) ? type_name() : expression().type;
      expect(")");
      if (named->is_foreign())
        refuse(word, "only the device's compiler knows this type; write it out");
    }
  }
  if (!named && words.empty()) {
    if (is_name(peek()))
      refuse(peek(), "'", peek().text,
             "' is not a type; every declaration must name one, such as int32_t or float");
    unexpected("a type");
  }
  result.type = named ? *named : type_of_words(std::move(words), start);
  if (const Space had = result.type.element().qualifiers.space;
      had != Space::own && qualifiers.space != Space::own && had != qualifiers.space)
    refuse(start, result.type.shown(), " already says which memory it is in");
  result.type = result.type.with(qualifiers);
  return result;
}

bool Parser::qualifier(Qualifiers &qualifiers) {
  const Token &word = peek();
  const Space space = word == "FERRY_GLOBAL"                                ? Space::global
                      : word == "FERRY_SHARED" || word == "FERRY_IN_SHARED" ? Space::shared
                      : word == "FERRY_CONSTANT"                            ? Space::constant
                                                                            : Space::own;
  if (space != Space::own) {
    if (qualifiers.space != Space::own && qualifiers.space != space)
      refuse(word, word.text, " follows a qualifier for another memory");
    qualifiers.space = space;
    qualifiers.only_for_pointers = word == "FERRY_IN_SHARED";
    qualifiers.is_const = qualifiers.is_const || space == Space::constant;
  } else if (word == "const" || word == "volatile") {
    (word == "const" ? qualifiers.is_const : qualifiers.is_volatile) = true;
  } else if (is_among(" restrict __restrict __restrict__ ", word.text)) {
    qualifiers.is_restrict = true;
  } else {
    return false;
  }
  take();
  return true;
}

// No attribute reaches a compiler as it was written, so none can make it run code or place it.
bool Parser::attribute(Attributes &attributes) {
  if (accept("_Alignas")) {
    attributes.alignment = std::max(attributes.alignment, alignment_operand());
    return true;
  }
  if (!accept("__attribute__") && !accept("__attribute"))
    return false;
  expect("(");
  expect("(");
  while (!accept(")")) {
    if (accept(","))
      continue;
    if (!peek().is_word())
      unexpected("an attribute");
    const Token &word = take();
    const bool wrapped = word.text.size() > 4 && word.text.starts_with("__") && word.text.ends_with("__");
    const std::string_view name = wrapped ? word.text.substr(2, word.text.size() - 4) : word.text;
    if (name == "aligned") {
      attributes.alignment = std::max(attributes.alignment, alignment_operand());
    } else if (name == "packed" || name == "noinline") {
      (name == "packed" ? attributes.is_packed : attributes.never_inline) = true;
    } else if (!is_among(hints, name)) {
      refuse(word, "the attribute '", name,
             "' is not in the portable dialect, which has aligned, packed and noinline; ",
             "remove it, or use FERRY_SOURCE_NATIVE");
    } else if (accept("(")) {
      while (peek() != ")" && !peek().is_end())
        take();
      expect(")");
    }
  }
  expect(")");
  return true;
}

uint32_t Parser::alignment_operand() {
  const Token &at = expect("(");
  const uint64_t alignment =
      starts_declaration(peek()) ? type_name().alignment() : integer_constant("an alignment").bits;
  expect(")");
  if (!std::has_single_bit(alignment) || alignment > largest_alignment)
    refuse(at, "an alignment must be a power of two, up to ", largest_alignment);
  return static_cast<uint32_t>(alignment);
}

Type Parser::record() {
  const Token &keyword = take();
  Attributes attributes;
  while (attribute(attributes)) {
  }
  const std::string_view tag = peek() == "{" ? "" : expect_name().text;
  const bool is_here = peek() == "{" || peek() == ";"; // Otherwise it may be that of an outer scope.
  Type type{Type::Kind::record};
  for (auto scope = scopes_.rbegin();
       !type.record && scope != (is_here ? scopes_.rbegin() + 1 : scopes_.rend()); ++scope) {
    if (const auto found = scope->tags.find(tag); found != scope->tags.end()) {
      type = found->second;
      if (!type.is_record() || type.record->is_union != (keyword == "union"))
        refuse(keyword, "'", tag, "' is not a ", keyword.text);
    }
  }
  if (!type.record) {
    type.record = &program_.records.emplace_back();
    type.record->is_union = keyword == "union";
    type.record->shown = concat(keyword.text, " ", tag.empty() ? "{...}" : tag);
    type.record->tag =
        concat(tag.empty() || tag.size() > longest_repeated_tag ? "unnamed" : tag, "_", ++serial_, "_tag");
    program_.declarations += concat("\n", type.record->spelling(), ";");
    if (!tag.empty())
      scopes_.back().tags[tag] = type;
  }
  if (!accept("{"))
    return type;

  Allocation &defined = *type.record;
  if (std::exchange(defined.is_defined, true))
    refuse(keyword, type.shown(), " is defined twice");
  const uint64_t packing = source_.pragmas.packing(next_);
  while (!accept("}"))
    members(defined);
  if (defined.members.empty())
    refuse(keyword, "an empty ", keyword.text, " has one size in C and another in C++; give it a member");
  while (attribute(attributes)) {
  }
  for (Allocation::Member &member : defined.members)
    member.is_packed = member.is_packed || attributes.is_packed;
  program_.declarations += concat(line_of(keyword), defined.lay_out(packing, attributes.alignment));
  if (defined.depth > Nesting::limit)
    Nesting::refuse_too_deep(keyword);
  if (defined.size > largest_object)
    refuse(keyword, type.shown(), " is larger than 1 TiB");
  return type;
}

void Parser::members(Allocation &record) {
  if (accept(";"))
    return;
  if (peek() == "_Static_assert" || peek() == "static_assert")
    return static_assertion();
  const Token &start = peek();
  const Specifiers shared = specifiers();
  if (shared.is_typedef || shared.is_static || shared.is_extern || shared.is_kernel || shared.is_helper)
    refuse(start, "a struct or a union holds only plain members");
  const auto add_name = [&](std::string_view name) {
    if (!record.by_name.emplace(name, record.members.size()).second)
      refuse(start, "the member '", name, "' is declared twice");
  };
  if (accept(";")) {
    if (shared.type.is_record() && shared.type.record->shown.ends_with("}")) {
      for (const auto &inner : shared.type.record->by_name)
        add_name(inner.first);
      record.members.push_back({{}, concat("ferry_member_", record.members.size()), shared.type});
    }
    return;
  }
  do {
    const Declarator declared = declarator(shared);
    if (peek() == ":")
      refuse(peek(), "OpenCL C has no bit-fields; use shifts and masks");
    if (declared.name.text.empty())
      unexpected("a name");
    if (declared.parameters || declared.type.size() == 0 ||
        declared.type.element().qualifiers.space != Space::own)
      refuse(declared.name, "a member cannot be a function, lack a size, or be in a memory of its own");
    add_name(declared.name.text);
    record.members.push_back({declared.name.text, concat(declared.name.text, own_suffix), declared.type,
                              declared.attributes.is_packed, declared.attributes.alignment});
  } while (accept(","));
  expect(";");
}

// Compilers choose an enum's type differently. Here it is the first that holds all its values.
Type Parser::enumeration() {
  const Token &keyword = take();
  const std::string_view tag = peek() == "{" ? "" : expect_name().text;
  if (!accept("{")) {
    for (auto scope = scopes_.rbegin(); scope != scopes_.rend(); ++scope)
      if (const auto found = scope->tags.find(tag); found != scope->tags.end() && found->second.is_number())
        return found->second;
    refuse(keyword, "'enum ", tag, "' has not been defined");
  }
  std::vector<ferry_dtype> types{FERRY_I32, FERRY_U32, FERRY_I64, FERRY_U64};
  Constant value{FERRY_I64};
  do {
    const Token &name = expect_name();
    if (accept("="))
      value = integer_constant("an enumerator");
    std::erase_if(types, [&](ferry_dtype type) { return !fits(value, type); });
    if (types.empty())
      refuse(name, "no integer type holds all the values of this enum");
    declare(name, {Value::of(value.as(fits(value, FERRY_I32) ? ferry_dtype{FERRY_I32} : types[0]))});
    value = {value.is_negative() ? FERRY_I64 : FERRY_U64, value.bits + 1};
  } while (accept(",") && peek() != "}");
  expect("}");
  if (Attributes attributes; attribute(attributes) && (attributes.is_packed || attributes.alignment != 1))
    refuse(keyword, "an enum cannot be packed or aligned; use an integer type of that size");
  if (!tag.empty() && !scopes_.back().tags.emplace(tag, Type::number(types[0])).second)
    refuse(keyword, "'", tag, "' is defined twice");
  return Type::number(types[0]);
}

} // namespace ferry::dialect
