// The words and punctuation of PTX.
#pragma once

#include "program.hpp"

#include <algorithm>
#include <cctype>
#include <utility>

namespace sim::ptx {

class Tokens {
public:
  explicit Tokens(std::string_view text) : rest_(text) { advance(); }

  // Empty at the end. An opcode and its modifiers are one word, and directives are one each.
  std::string_view peek() const { return token_; }
  uint32_t line() const { return line_; }

  std::string_view next() {
    if (token_.empty())
      invalid("the text ends too soon");
    const std::string_view token = token_;
    advance();
    return token;
  }
  bool accept(std::string_view token) { return token_ == token && !next().empty(); }
  void expect(std::string_view token) {
    if (!accept(token))
      invalid("expected '" + std::string(token) + "' before '" + std::string(token_) + "'");
  }
  void skip_through(std::string_view token) {
    while (next() != token) {
    }
  }
  void skip_line() {
    for (const uint32_t line = line_; line_ == line && !token_.empty();)
      advance();
  }

  [[noreturn]] void invalid(const std::string &what) const { throw Invalid{where() + what}; }
  [[noreturn]] void unsupported(std::string_view what) const {
    if (token_.empty()) // It may be a word that was cut short.
      invalid("the text ends too soon");

    throw Unsupported{where() + std::string(what)};
  }

private:
  std::string where() const { return "line " + std::to_string(line_) + ": "; }

  std::string_view take(size_t size) {
    const std::string_view taken = rest_.substr(0, size);
    rest_.remove_prefix(taken.size());
    line_ += static_cast<uint32_t>(std::count(taken.begin(), taken.end(), '\n'));
    return taken;
  }
  std::string_view take_through(std::string_view end) {
    const size_t found = rest_.find(end, 1);
    return take(found == rest_.npos ? found : found + end.size());
  }

  void advance() {
    for (;;) {
      take(rest_.find_first_not_of(" \t\r\n"));
      if (!rest_.starts_with("//") && !rest_.starts_with("/*"))
        break;
      take_through(rest_[1] == '/' ? "\n" : "*/");
    }
    const auto in_word = [&](size_t at) {
      const char c = at < rest_.size() ? rest_[at] : ' ';
      return std::isalnum(static_cast<unsigned char>(c)) || c == '_' || c == '$' || c == '%' ||
             (c == '.' && (at == 0 || rest_[0] != '.'));
    };
    size_t size = 0;
    while (in_word(size))
      ++size;
    token_ = rest_.starts_with('"') ? take_through("\"") : take(std::max<size_t>(size, 1));
  }

  std::string_view rest_, token_;
  uint32_t line_ = 1;
};

} // namespace sim::ptx
