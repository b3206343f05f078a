// The options that belong to the preprocessor, which compilers spell and quote in different ways.
#pragma once

#include <string>
#include <vector>

namespace ferry {

struct SortedOptions {
  std::string directives;           ///< A line of source for each -D or -U.
  std::string includes;             ///< And for each -include, which compilers read after those.
  std::vector<std::string> folders; ///< Of -I.
  std::vector<std::string> others;  ///< For the compiler.
};

/// A native source is preprocessed by its compiler, so only -D is taken out for it.
SortedOptions sort_options(const std::vector<std::string> &options, bool portable);

} // namespace ferry
