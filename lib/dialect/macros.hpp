// C's macros: their definitions, and their expansion.
#pragma once

#include "dialect/token.hpp"

#include <functional>
#include <span>
#include <unordered_map>

namespace ferry::dialect {

/// The tokens as they were written, with one space wherever they had any.
std::string spelled(std::span<const Token> tokens);

class Macros {
public:
  explicit Macros(Texts &texts) : texts_(texts) {}

  /// `line` is what follows "#define", and starts with a word.
  void define(std::span<const Token> line);
  void undefine(std::string_view name) { by_name_[name] = nullptr; }
  [[nodiscard]] bool is_defined(std::string_view name) { return find(name) != nullptr; }
  /// Whether it has ever been defined or undefined.
  [[nodiscard]] bool is_settled(std::string_view name) { return is_defined(name) || by_name_.contains(name); }

private:
  friend class Expansion;

  struct Macro {
    bool takes_arguments = false;
    bool is_variadic = false;
    bool is_expanding = false;
    std::unordered_map<std::string_view, size_t> parameters;
    Tokens body;
  };

  /// A predefined macro is read when it is first asked for.
  Macro *find(std::string_view name);
  /// Counts a token that expansion has made or copied against the limit.
  void spend(const Token &token);

  Texts &texts_;
  std::deque<Macro> all_; // One may be undefined while its arguments are being read.
  std::unordered_map<std::string_view, Macro *> by_name_;
  size_t spent_ = 0;
  unsigned depth_ = 0;
  unsigned counter_ = 0;
};

/// A stream of tokens in which macros are replaced.
class Expansion {
public:
  /// `source` gives tokens of the kind `end` once it has no more.
  Expansion(Macros &macros, std::function<Token()> source) : macros_(macros), source_(std::move(source)) {}
  /// Of `tokens` alone. Its end is at the place of `at`.
  Expansion(Macros &macros, std::span<const Token> tokens, const Token &at);

  Token next();
  Token next_unexpanded();
  Tokens rest();

private:
  using Macro = Macros::Macro;
  struct Call {
    const Macro &macro;
    const Token &name;
    std::vector<Tokens> arguments;
    std::unordered_map<size_t, Tokens> expanded;
  };

  std::vector<Tokens> read_arguments(const Macro &macro, const Token &name);
  Tokens substitute(Call &call, std::span<const Token> body);
  Tokens operand(Call &call, std::span<const Token> body, size_t &at, bool is_pasted);
  Token made(const Token &at, Token::Kind kind, std::string text);
  Token pasted(const Token &left, const Token &right);

  Macros &macros_;
  const std::function<Token()> source_;
  Tokens pending_; // The next is the last.
  /// The macros whose tokens are pending, each with the number of tokens that were pending before.
  std::vector<std::pair<Macro *, size_t>> open_;
};

} // namespace ferry::dialect
