// Cuts a strided copy into boxes of a bounded size.
#pragma once

#include "array/layout.hpp"

namespace ferry {

/// The boxes come in axis order, keep as many trailing axes whole as they can, and are not simplified.
class Cutter {
public:
  /// A box has up to `most_axes` axes, which is at least 1, and up to `most_elements` elements. The last
  /// `free_axes` do not count towards those elements.
  Cutter(const Part &whole, uint64_t most_elements, size_t most_axes = SIZE_MAX, size_t free_axes = 0);

  [[nodiscard]] bool done() const noexcept { return done_; }
  Part next();

private:
  const Part whole_;
  SmallVector<uint64_t, 6> position_; // Along each axis that a box does not have whole.
  uint64_t step_ = 1;                 // How much of the last of those a box has.
  bool done_ = false;
};

} // namespace ferry
