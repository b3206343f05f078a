#include "support/bytes.hpp"

#include "support/handles.hpp"

#include <algorithm>
#include <cstring>
#include <random>

namespace ferry::test {
namespace {

size_t resolve(size_t size, ferry_buffer *buffer, size_t offset) {
  return size == FERRY_WHOLE ? ferry_buffer_size(buffer) - offset : size;
}

} // namespace

Bytes pattern(size_t size, uint64_t seed) {
  // Knuth's 64-bit generator: several times quicker than the Mersenne twister, which matters at 20 MiB.
  std::linear_congruential_engine<uint64_t, 6364136223846793005U, 1442695040888963407U, 0> random(seed);
  constexpr size_t word_size = sizeof(uint64_t);
  Bytes bytes(size + word_size);
  for (size_t at = 0; at < size; at += word_size) {
    uint64_t word = random();
    word ^= word >> 32; // Its low bits alone have a short period.
    std::memcpy(&bytes[at], &word, word_size);
  }
  bytes.resize(size);
  return bytes;
}

Bytes repeated(const Bytes &unit, size_t size) {
  Bytes bytes(size);
  std::copy_n(unit.data(), std::min(size, unit.size()), bytes.data());
  for (size_t done = unit.size(); done < size; done *= 2)
    std::copy_n(bytes.data(), std::min(done, size - done), bytes.data() + done);
  return bytes;
}

Bytes slice(const Bytes &bytes, size_t offset, size_t size) {
  return {bytes.data() + offset, bytes.data() + offset + size};
}

Bytes patched(Bytes bytes, size_t offset, const Bytes &patch) {
  std::copy(patch.begin(), patch.end(), bytes.data() + offset);
  return bytes;
}

std::string difference(std::span<const uint8_t> actual, std::span<const uint8_t> expected) {
  using std::to_string;
  if (actual.size() != expected.size())
    return to_string(actual.size()) + " bytes instead of " + to_string(expected.size());
  if (actual.empty() || std::memcmp(actual.data(), expected.data(), actual.size()) == 0)
    return {};
  size_t first = 0, count = 0;
  for (size_t at = 0; at < actual.size(); ++at)
    if (actual[at] != expected[at] && count++ == 0)
      first = at;
  return to_string(count) + " of " + to_string(actual.size()) + " bytes differ; the first, at " +
         to_string(first) + ", is " + to_string(actual[first]) + " instead of " + to_string(expected[first]);
}

void upload(ferry_buffer *dst, const Bytes &bytes, size_t offset) {
  must(ferry_buffer_write(dst, offset, bytes.data(), bytes.size()));
}

Bytes download(ferry_buffer *src, size_t offset, size_t size) {
  Bytes bytes(resolve(size, src, offset));
  must(ferry_buffer_read(bytes.data(), src, offset, bytes.size()));
  return bytes;
}

void fill(ferry_buffer *dst, uint8_t value, ferry_stream *stream, size_t offset, size_t size) {
  must(ferry_buffer_fill_async(dst, offset, resolve(size, dst, offset), &value, 1, stream));
}

void copy_all(ferry_buffer *dst, ferry_buffer *src, ferry_stream *stream) {
  must(ferry_buffer_copy_async(dst, 0, src, 0, ferry_buffer_size(src), stream));
}

} // namespace ferry::test
