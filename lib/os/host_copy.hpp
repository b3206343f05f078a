// Copies and fills by the CPU.
#pragma once

#include "support/range.hpp"

namespace ferry {

/// Below this, memcpy on one thread is as fast, and leaves the bytes in the cache.
inline constexpr size_t least_large_copy = 16 * MiB;
/// Shorter runs gain nothing from bypassing the cache.
inline constexpr int64_t least_streamed_run = 256;

/// memmove, with streaming stores and several threads for sizes that would not stay in the cache.
void copy_host(std::byte *dst, const std::byte *src, size_t size) noexcept;

/// memcpy of one part of a transfer of `total` bytes, which decides whether to bypass the cache.
void copy_host_part(std::byte *dst, const std::byte *src, size_t size, size_t total) noexcept;

/// memcpy that bypasses the cache where the CPU can. Other threads may see the bytes only once this one has
/// called finish_streaming().
void stream_host(std::byte *dst, const std::byte *src, size_t size) noexcept;
void finish_streaming() noexcept;

/// `pattern_size` is a power of two up to 16, and divides `size`.
void fill_host(std::byte *dst, size_t size, const std::byte *pattern, size_t pattern_size) noexcept;

} // namespace ferry
