// Makes random programs.
#pragma once

#include "model/program.hpp"

namespace ferry::test::model {

struct Recipe {
  std::vector<std::string> devices;
  /// No trim, and no release of a context before its work has ended. Then nothing goes back to a driver
  /// early, and a library that lacks a wait gives wrong bytes instead of crashing.
  bool keep_memory = false;
};

/// A legal program. The same seed and recipe give the same one, with any compiler.
Program generate(uint64_t seed, const Recipe &recipe);

} // namespace ferry::test::model
