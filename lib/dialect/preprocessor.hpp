// C's preprocessor, so that what is parsed afterwards is what will be compiled.
#pragma once

#include "dialect/pragmas.hpp"

#include <optional>

namespace ferry::dialect {

struct Input {
  std::string text;                 ///< From plain_text().
  std::string directives;           ///< What the options stand for. They are read first.
  std::vector<std::string> folders; ///< To look for included files in.
  /// The text of a macro that the device's compiler defines. It is asked once about each name that a
  /// condition tests and that the source has not settled.
  std::function<std::optional<std::string>(const Token &name)> compilers_macro;
};

struct Preprocessed {
  Tokens tokens; ///< The last is of the kind `end`.
  Pragmas pragmas;
  /// Whether a condition has found one of the compiler's macros: the source has parts for this compiler.
  bool knows_compiler = false;
  /// Whether a condition has looked for one, found or not. The CPU's part is often the #else.
  bool asks_compiler = false;
};

/// Throws SourceError.
Preprocessed preprocess(const Input &input, Texts &texts);

} // namespace ferry::dialect
