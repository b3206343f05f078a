// What a portable source's pragmas ask for. None reaches a compiler as it was written.
#pragma once

#include "dialect/macros.hpp"

#include <map>

namespace ferry::dialect {

/// A position is the index of the token that follows the pragma.
class Pragmas {
public:
  /// `words` follow "#pragma". As in C, one that is not known is ignored.
  void add(const Tokens &words, const Token &at, size_t position, Macros &macros);

  /// The line to put before a loop that starts there, or nothing.
  [[nodiscard]] std::string loop_hint(size_t position) const;
  /// The most that `#pragma pack` lets a member be aligned there; 0 for no limit.
  [[nodiscard]] uint64_t packing(size_t position) const;
  /// The lines that enable OpenCL extensions.
  [[nodiscard]] const std::string &extensions() const noexcept { return extensions_; }

private:
  void pack(const Tokens &words, const Token &at, size_t position);

  std::map<size_t, std::string> loop_hints_;
  std::map<size_t, uint64_t> packings_{{0, 0}};
  std::vector<uint64_t> pushed_;
  std::string extensions_;
};

} // namespace ferry::dialect
