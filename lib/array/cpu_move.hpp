// Rearranges a block of elements that is small enough for the first-level cache.
#pragma once

#include "array/cpu_simd.hpp"
#include "array/layout.hpp"

namespace ferry::cpu {

/// Outermost first. A block has fewer than 2^16 elements and no count of 1, so this never allocates.
using Block = SmallVector<Axis, 16>;

/// Copies elements of `size` bytes unchanged, and touches nothing between them. With `past_cache`, long runs
/// are written by stream_host().
void move_block(std::byte *dst, const std::byte *src, const Block &block, int64_t size, Simd simd,
                bool past_cache = false) noexcept;

} // namespace ferry::cpu
