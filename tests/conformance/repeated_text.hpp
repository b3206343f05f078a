// For sources that are long, or nested deeply.
#pragma once

#include <string>

namespace ferry::test {

inline std::string times(int count, const std::string &text) {
  std::string all;
  while (count-- > 0)
    all += text;
  return all;
}

} // namespace ferry::test
