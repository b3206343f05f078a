#include "dialect/parser.hpp"

#include "dialect/predefined.hpp"

#include <algorithm>

namespace ferry::dialect {
namespace {

constexpr std::string_view keywords = " auto break case char const continue default do double else enum "
                                      "extern float for goto if inline int long "
                                      "register restrict return short signed sizeof static struct switch "
                                      "typedef union unsigned void volatile while "
                                      "_Alignas _Alignof _Bool _Static_assert __alignof__ __attribute "
                                      "__attribute__ __extension__ __inline __inline__ "
                                      "__restrict __restrict__ __typeof__ FERRY_KERNEL FERRY_FUNCTION "
                                      "FERRY_GLOBAL FERRY_SHARED FERRY_IN_SHARED "
                                      "FERRY_CONSTANT ";
constexpr std::string_view assembly = " asm __asm __asm__ ";
constexpr std::string_view unportable =
    " _Atomic _Complex _Generic _Imaginary _Thread_local __thread __int128 __auto_type __declspec __pragma ";

} // namespace

Parser::Parser(const Preprocessed &source, std::optional<std::string_view> foreign_prefix)
    : source_(source), foreign_prefix_(foreign_prefix), scopes_(2) {
  for (const auto &[name, dtype] : standard_types())
    scopes_.front().names[name] = {{Type::number(dtype), {}}, true};
}

Program Parser::parse() {
  while (!peek().is_end())
    if (!accept(";"))
      declaration(program_.declarations);
  return std::move(program_);
}

const Token &Parser::peek(size_t ahead) const noexcept {
  return source_.tokens[std::min(next_ + ahead, source_.tokens.size() - 1)];
}

const Token &Parser::take() noexcept {
  const Token &token = peek();
  ++next_;
  return token;
}

bool Parser::accept(std::string_view text) noexcept {
  const bool found = peek() == text;
  next_ += found ? 1 : 0;
  return found;
}

const Token &Parser::expect(std::string_view text) {
  if (peek() != text)
    unexpected(concat("'", text, "'"));
  return take();
}

const Token &Parser::expect_name() {
  if (!is_name(peek()))
    unexpected("a name");
  return take();
}

void Parser::unexpected(std::string_view wanted) const {
  const Token &found = peek();
  if (is_among(assembly, found.text))
    refuse(found, "assembly (", found.text, ") is not in the portable dialect; use FERRY_SOURCE_NATIVE");
  if (is_among(unportable, found.text))
    refuse(found, found.text, " is not in the portable dialect; do without it, or use FERRY_SOURCE_NATIVE");
  if (found == "[" && peek(1) == "[")
    refuse(found, "attributes in [[ ]] are not in the portable dialect; remove this one");
  if (found.text.starts_with('"') && found.kind == Token::Kind::mark)
    refuse(found, "the string has no end");
  refuse(found, "expected ", wanted, " before ", found.is_end() ? "the end" : concat("'", found.text, "'"));
}

bool Parser::is_name(const Token &token) noexcept {
  return token.is_word() && !is_among(keywords, token.text) && !is_among(assembly, token.text) &&
         !is_among(unportable, token.text);
}

const Parser::Symbol *Parser::find(std::string_view name) const {
  for (auto scope = scopes_.rbegin(); scope != scopes_.rend(); ++scope)
    if (const auto found = scope->names.find(name); found != scope->names.end())
      return &found->second;
  return nullptr;
}

void Parser::declare(const Token &name, Symbol symbol) {
  const auto found = scopes_.back().names.find(name.text);
  if (found == scopes_.back().names.end())
    scopes_.back().names.emplace(name.text, std::move(symbol));
  else if (!symbol.is_typedef || !found->second.is_typedef ||
           symbol.value.type.declare() != found->second.value.type.declare())
    refuse(name, "'", name.text, "' is declared twice");
}

} // namespace ferry::dialect
