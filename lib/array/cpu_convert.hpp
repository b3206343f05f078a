// Converts runs of neighbouring elements, to the very bits that convert.h defines.
#pragma once

#include "array/cpu_simd.hpp"
#include "array/dtype.hpp"
#include "os/float_mode.hpp"

#include <array>

namespace ferry::cpu {

/// Pairs of types without a loop of their own go through others, of which only the last may round.
class Conversion {
public:
  using Loop = void (*)(std::byte *dst, const std::byte *src, int64_t count) noexcept;

  Conversion(ferry_dtype to, ferry_dtype from, Simd simd) noexcept;

  /// Whether the bits stay as they are. Then it must not be run.
  [[nodiscard]] bool is_copy() const noexcept { return steps_ == 0; }

  /// Needs a DefaultFloatMode.
  void run(std::byte *dst, const std::byte *src, int64_t count) const noexcept;

private:
  std::array<Loop, 3> loops_{};
  size_t steps_ = 0;
  int64_t dst_size_;
  int64_t src_size_;
};

} // namespace ferry::cpu
