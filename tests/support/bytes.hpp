// Test data, and short ways to get it into and out of buffers.
#pragma once

#include <gpuferry/ferry.h>

#include <span>
#include <string>
#include <vector>

namespace ferry::test {

using Bytes = std::vector<uint8_t>;

constexpr size_t KiB = 1024;
constexpr size_t MiB = 1024 * KiB;
constexpr size_t GiB = 1024 * MiB;

/// Bytes that depend on `seed` and have no period, so a chunk in the wrong place shows.
Bytes pattern(size_t size, uint64_t seed = 1);

/// `unit` over and over, `size` bytes in all.
Bytes repeated(const Bytes &unit, size_t size);

Bytes slice(const Bytes &bytes, size_t offset, size_t size);

/// `bytes` with `patch` written at `offset`.
Bytes patched(Bytes bytes, size_t offset, const Bytes &patch);

/// Empty if the two are equal; otherwise where they first differ, and in how many bytes.
std::string difference(std::span<const uint8_t> actual, std::span<const uint8_t> expected);

// These block, and throw if the library reports a failure.
void upload(ferry_buffer *dst, const Bytes &bytes, size_t offset = 0);
Bytes download(ferry_buffer *src, size_t offset = 0, size_t size = FERRY_WHOLE);

/// Queues a fill with one byte value, and throws if it is refused.
void fill(ferry_buffer *dst, uint8_t value, ferry_stream *stream, size_t offset = 0,
          size_t size = FERRY_WHOLE);

/// Queues a copy of all of `src` to the start of `dst`, and throws if it is refused.
void copy_all(ferry_buffer *dst, ferry_buffer *src, ferry_stream *stream);

} // namespace ferry::test
