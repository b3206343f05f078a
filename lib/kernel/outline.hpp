// Finds the kernels and helpers in a portable source, without compiling it.
#pragma once

#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace ferry {

struct Token {
  std::string_view text; ///< Within the source.
  size_t directive = 0;  ///< Which preprocessor line it is part of, from 1; 0 for none.

  [[nodiscard]] bool is_identifier() const noexcept;
  bool operator==(std::string_view other) const noexcept { return text == other; }
};
using Tokens = std::span<const Token>;

/// Without comments. Each punctuation mark is a token of its own.
std::vector<Token> tokenize(std::string_view source);

/// One of a function's parameters.
struct Declaration {
  Tokens tokens;
  const Token *name = nullptr; ///< Null if a macro or a directive may hide what it declares.

  [[nodiscard]] bool has(std::string_view text) const noexcept;
  /// As the declaration of a variable or a type named `new_name`, on one line: an array becomes a pointer.
  [[nodiscard]] std::string renamed(std::string_view new_name) const;
};

/// A definition or a prototype that starts with FERRY_KERNEL or FERRY_FUNCTION.
struct Routine {
  bool is_kernel = false;
  const Token *name = nullptr; ///< The token before the parameters, which a macro may yet replace.
  Tokens list;                 ///< The parameters, with their parentheses. Empty if they were not found.
  Tokens body;                 ///< With its braces. Empty for a prototype.

  [[nodiscard]] std::vector<Declaration> parameters() const;
};

class Outline {
public:
  /// `source` must outlive it.
  explicit Outline(std::string_view source);
  Outline(const Outline &) = delete;
  Outline &operator=(const Outline &) = delete;

  [[nodiscard]] Tokens tokens() const noexcept { return tokens_; }
  [[nodiscard]] std::span<const Routine> routines() const noexcept { return routines_; }
  /// Null unless exactly one kernel of that name is defined, and outside any macro.
  [[nodiscard]] const Routine *kernel(std::string_view name) const noexcept;

  using Names = std::set<std::string_view>;
  [[nodiscard]] bool defines_macro(std::string_view name) const noexcept;
  /// `name`, and the routines and macros that use it, even indirectly.
  [[nodiscard]] Names users_of(std::string_view name) const;
  /// Whether one of the names is used outside any routine and any directive.
  [[nodiscard]] bool used_elsewhere(const Names &names) const;

private:
  std::vector<Token> tokens_;
  std::vector<Routine> routines_;
  std::vector<Tokens> macros_; // Each from its name on.
};

} // namespace ferry
