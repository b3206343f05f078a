// The tokens of C's preprocessor, and errors that point at one.
#pragma once

#include "support/text.hpp"

#include <deque>
#include <exception>
#include <vector>

namespace ferry::dialect {

struct Token {
  enum class Kind : uint8_t { end, word, number, character, string, mark, pragma };

  std::string_view text;
  const std::string *file = nullptr;
  uint32_t line = 0;
  uint32_t column = 0;
  Kind kind = Kind::end;
  bool starts_line = false;
  bool follows_space = false;
  bool never_expands = false; ///< It named a macro within that macro's own expansion.

  [[nodiscard]] bool is_word() const noexcept { return kind == Kind::word; }
  [[nodiscard]] bool is_end() const noexcept { return kind == Kind::end; }
  bool operator==(std::string_view other) const noexcept { return text == other; }
};
using Tokens = std::vector<Token>;

/// Owns the text that tokens point into.
class Texts {
public:
  const std::string &keep(std::string text) { return all_.emplace_back(std::move(text)); }

private:
  std::deque<std::string> all_;
};

/// Without a byte order mark, and with "\n" at the end of each line. Throws FERRY_ERR_INVALID, naming
/// `what`, if it is no UTF-8 text.
std::string plain_text(std::string_view text, std::string_view what);

/// The last token is of the kind `end`. Its text is "/*" if a comment is left open.
Tokens tokenize(std::string_view text, const std::string &file, Texts &texts);

/// As a string literal that every compiler reads alike.
std::string quoted(std::string_view bytes);

/// Whether `word` is one of `words`, which has a space before and after each.
bool is_among(std::string_view words, std::string_view word) noexcept;

/// A mistake in the source.
struct SourceError : std::exception {
  SourceError(const Token &at, std::string why)
      : file(*at.file), line(at.line), column(at.column), message(std::move(why)) {}
  [[nodiscard]] const char *what() const noexcept override { return message.c_str(); }

  std::string file;
  uint32_t line;
  uint32_t column;
  std::string message;
};

[[noreturn, gnu::cold, gnu::noinline]] void refuse(const Token &at, const auto &...why) {
  throw SourceError(at, concat(why...));
}

} // namespace ferry::dialect
