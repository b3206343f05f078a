// Bounds the recursion of the preprocessor and the parser, so that no text can overflow the stack.
#pragma once

#include "dialect/token.hpp"
#include "support/immovable.hpp"

namespace ferry::dialect {

/// Counts one level for as long as it lives.
class Nesting : Immovable {
public:
  static constexpr unsigned limit = 250; // Clang takes 256 levels of brackets.

  Nesting(unsigned &depth, const Token &at);
  ~Nesting() { --depth_; }

  [[noreturn]] static void refuse_too_deep(const Token &at);

private:
  unsigned &depth_;
};

} // namespace ferry::dialect
