// The switch between the mutations that Mutations.cmake writes into a copy of the library.
#pragma once

#include <cstdlib>
#include <string_view>

inline bool is_mutant(std::string_view name) noexcept {
  static const char *const chosen = std::getenv("FERRY_MUTANT");
  return chosen && name == chosen;
}
