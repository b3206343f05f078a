// Strided and converting copies by the CPU.
#pragma once

#include "array/layout.hpp"

namespace ferry {

/// The layout is simplified, and the pointers are to its first elements, with any alignment. The two arrays
/// share no byte. It touches no byte but the elements', and uses several threads if that is faster.
void copy_on_cpu(std::byte *dst, const std::byte *src, const Layout &layout) noexcept;

namespace cpu {

enum class Simd;

/// The same, with no instructions beyond `simd`, which this CPU has.
void copy(std::byte *dst, const std::byte *src, const Layout &layout, Simd simd) noexcept;

} // namespace cpu

} // namespace ferry
