// Fills with any pattern at any offset, from the aligned fills that vendors have.
#pragma once

#include "objects/buffer.hpp"

namespace ferry {

inline constexpr size_t longest_pattern = 16;

/// The range has been checked, and is not empty. `pattern`'s size is a power of two up to
/// longest_pattern, and divides `size`.
void fill(const Buffer &dst, size_t offset, size_t size, std::span<const std::byte> pattern, Lane &lane);

/// Zeroes a new buffer. With no stream, its block must be idle, and the host may use it at once.
void zero(const Buffer &buffer, Stream *stream);

} // namespace ferry
