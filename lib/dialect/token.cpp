#include "dialect/token.hpp"

#include "support/error.hpp"

#include <algorithm>

namespace ferry::dialect {
namespace {

bool is_digit(char c) noexcept { return c >= '0' && c <= '9'; }

bool in_word(char c) noexcept {
  return is_digit(c) || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_' || c == '$' ||
         static_cast<unsigned char>(c) >= 0x80;
}

/// Of the space or the comment that `text` starts with; npos for a comment with no end.
size_t blank_length(std::string_view text) noexcept {
  if (text.starts_with("//"))
    return std::min(text.find('\n'), text.size());
  if (text.starts_with("/*")) {
    const size_t close = text.find("*/", 2);
    return close == text.npos ? close : close + 2;
  }
  return text[0] == ' ' || (text[0] >= '\t' && text[0] <= '\r') ? 1 : 0;
}

size_t number_length(std::string_view text) noexcept {
  const auto is_exponents_sign = [&](size_t at) {
    return (text[at] == '+' || text[at] == '-') && std::string_view("eEpP").find(text[at - 1]) != text.npos;
  };
  size_t at = 1;
  while (at < text.size() && (in_word(text[at]) || text[at] == '.' || is_exponents_sign(at)))
    ++at;
  return at;
}

std::pair<Token::Kind, size_t> first_token(std::string_view text) noexcept {
  using enum Token::Kind;
  if (is_digit(text[0]) || (text[0] == '.' && text.size() > 1 && is_digit(text[1])))
    return {number, number_length(text)};
  if (in_word(text[0]))
    return {word, std::find_if_not(text.begin(), text.end(), in_word) - text.begin()};
  if (text[0] == '"' || text[0] == '\'') {
    size_t at = 1;
    while (at < text.size() && text[at] != text[0] && text[at] != '\n')
      at += text[at] == '\\' ? 2 : 1;
    if (at < text.size() && text[at] == text[0])
      return {text[0] == '"' ? string : character, at + 1};
    return {mark, std::min(at, text.size())}; // No mistake in lines that are skipped.
  }
  if (text.size() > 1 && std::string_view("=<>.+-&|#").find(text[1]) != text.npos)
    for (const std::string_view longer :
         {"<<=", ">>=", "...", "->", "++", "--", "<<", ">>", "<=", ">=", "==", "!=",
          "&&",  "||",  "+=",  "-=", "*=", "/=", "%=", "&=", "|=", "^=", "##"})
      if (text.starts_with(longer))
        return {mark, longer.size()};
  return {mark, 1};
}

} // namespace

std::string plain_text(std::string_view text, std::string_view what) {
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF"))
    fail(FERRY_ERR_INVALID, what, " is UTF-16; save it as UTF-8");
  if (text.starts_with("\xEF\xBB\xBF"))
    text.remove_prefix(3);
  text = text.substr(0, text.find_last_not_of('\0') + 1);
  if (const size_t nul = text.find('\0'); nul != text.npos)
    fail(FERRY_ERR_INVALID, what, " has a NUL at byte ", nul,
         "; if it is compiled code, its kind is FERRY_SOURCE_BINARY");
  std::string plain;
  plain.reserve(text.size() + 1);
  for (size_t at = 0; at < text.size(); ++at)
    if (!text.substr(at).starts_with("\r\n"))
      plain += text[at] == '\r' ? '\n' : text[at];
  plain += '\n';
  return plain;
}

Tokens tokenize(std::string_view text, const std::string &file, Texts &texts) {
  // A backslash joins two lines. Like GCC and Clang, this overlooks spaces after it.
  std::string joined;
  std::vector<size_t> line_starts{0};
  for (size_t at = 0; at < text.size(); ++at) {
    if (const size_t next = text[at] == '\\' ? text.find_first_not_of(" \t", at + 1) : text.npos;
        next != text.npos && text[next] == '\n')
      at = next;
    else
      joined += text[at];
    if (text[at] == '\n')
      line_starts.push_back(joined.size());
  }
  const std::string_view all = texts.keep(std::move(joined));

  Tokens tokens;
  Token token{.text = {}, .file = &file, .line = 1, .starts_line = true};
  for (size_t at = 0;;) {
    const size_t blank = at == all.size() ? all.npos : blank_length(all.substr(at));
    if (blank != 0 && blank != all.npos) {
      token.starts_line = token.starts_line || all[at] == '\n';
      token.follows_space = true;
      at += blank;
      continue;
    }
    while (token.line < line_starts.size() && line_starts[token.line] <= at && at != all.size())
      ++token.line;
    token.column = static_cast<uint32_t>(at - line_starts[token.line - 1] + 1);
    if (blank == all.npos) {
      tokens.push_back({all.substr(at, 2), &file, token.line, token.column, Token::Kind::end, true});
      return tokens;
    }
    const auto [kind, length] = first_token(all.substr(at));
    token.kind = kind;
    token.text = all.substr(at, length);
    tokens.push_back(token);
    token.starts_line = token.follows_space = false;
    at += length;
  }
}

std::string quoted(std::string_view bytes) {
  std::string text = "\"";
  for (const char c : bytes) {
    const auto byte = static_cast<unsigned char>(c);
    if (byte < ' ' || byte > '~' || c == '"' || c == '\\' || c == '?') // "??" may start a trigraph.
      text += concat("\\", byte >> 6, byte >> 3 & 7, byte & 7);
    else
      text += c;
  }
  return text + '"';
}

bool is_among(std::string_view words, std::string_view word) noexcept {
  for (size_t at = 1; !word.empty() && (at = words.find(word, at)) != words.npos; ++at)
    if (words[at - 1] == ' ' && words.substr(at + word.size()).starts_with(' '))
      return true;
  return false;
}

} // namespace ferry::dialect
