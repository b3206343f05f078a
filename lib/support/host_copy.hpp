// Copies and fills by the CPU.
#pragma once

#include <cstddef>

namespace ferry {

/// memmove, with streaming stores and several threads for sizes that would not stay in the cache.
void copy_host(std::byte *dst, const std::byte *src, size_t size) noexcept;

/// memcpy of one part of a transfer of `total` bytes, which decides whether to bypass the cache.
void copy_host_part(std::byte *dst, const std::byte *src, size_t size, size_t total) noexcept;

/// `pattern_size` is a power of two up to 16, and divides `size`.
void fill_host(std::byte *dst, size_t size, const std::byte *pattern, size_t pattern_size) noexcept;

} // namespace ferry
