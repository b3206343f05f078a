// Makes random programs.
#pragma once

#include "model/program.hpp"

namespace ferry::test::model {

struct Recipe {
  std::vector<std::string> devices;
  std::vector<std::string> kernel_devices; ///< Those of them that have a compiler.
  /// No trim, and no release of a context before its work has ended. Then nothing goes back to a driver
  /// early, and a library that lacks a wait gives wrong bytes instead of crashing.
  bool keep_memory = false;
  /// No buffers of several MiB. They are for the default staging ring, and would crawl through a small one.
  bool small_ring = false;
};

/// A legal program. The same seed and recipe give the same one, with any compiler.
Program generate(uint64_t seed, const Recipe &recipe);

} // namespace ferry::test::model
