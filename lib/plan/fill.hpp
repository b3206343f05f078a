// Plans fills.
#pragma once

#include "objects/buffer.hpp"

namespace ferry {

/// `pattern`'s size is a power of two up to Fill::longest_pattern, and divides `size`.
CommandOf<Fill> plan_fill(const driver::Address &dst, size_t size, std::span<const std::byte> pattern);

/// The range has been checked, and is not empty.
void fill(const Buffer &dst, size_t offset, size_t size, std::span<const std::byte> pattern, Lane &lane);

/// Zeroes a new buffer. With no stream, its block must be idle, and the host may use it at once.
void zero(const Buffer &buffer, Stream *stream);

} // namespace ferry
