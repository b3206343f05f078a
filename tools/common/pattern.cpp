#include "common/pattern.hpp"

#include "common/text.hpp"

#include <algorithm>
#include <cstring>
#include <random>
#include <stdexcept>

namespace cli {

void fill_with_noise(std::span<uint8_t> bytes) {
  static std::mt19937_64 generator;
  for (size_t at = 0; at < bytes.size(); at += sizeof(uint64_t)) {
    const uint64_t word = generator();
    std::memcpy(&bytes[at], &word, std::min(sizeof word, bytes.size() - at));
  }
}

void require_same_bytes(std::span<const uint8_t> got, std::span<const uint8_t> expected,
                        const std::string &what) {
  if (std::equal(expected.begin(), expected.end(), got.begin()))
    return;
  const size_t at = std::mismatch(expected.begin(), expected.end(), got.begin()).first - expected.begin();
  throw std::runtime_error(what + " gave wrong data: byte " + std::to_string(at) + " is 0x" +
                           hex(got.subspan(at, 1)) + ", not 0x" + hex(expected.subspan(at, 1)));
}

} // namespace cli
