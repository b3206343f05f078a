// Random portable kernels, each with the results that plain C++ arithmetic gives for it.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace ferry::test {

/// Its entry is `generated(FERRY_GLOBAL uint64_t *out, FERRY_GLOBAL const uint64_t *in)`, for blocks of
/// usual_block threads. Each thread has one element of `in`.
struct GeneratedKernel {
  std::string source;
  std::string header; ///< To be included as "generated.h".
  std::vector<std::string> options;
  std::vector<uint64_t> in;
  std::vector<uint64_t> out; ///< One variable of all threads, then the next.
};

GeneratedKernel generate_kernel(uint64_t seed);

} // namespace ferry::test
