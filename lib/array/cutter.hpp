// Cuts a strided copy into boxes of a bounded size.
#pragma once

#include "array/layout.hpp"

#include <span>

namespace ferry {

/// The boxes come in axis order, keep as many trailing axes whole as they can, and are not simplified.
class Cutter {
public:
  /// A box has up to `most_axes` axes, which is at least 1, and up to `most_elements` elements. The last
  /// `free_axes` do not count towards those elements.
  Cutter(const Part &whole, uint64_t most_elements, size_t most_axes = SIZE_MAX, size_t free_axes = 0);
  /// A box has up to that many positions of each axis.
  Cutter(const Part &whole, std::span<const uint64_t> extents);

  [[nodiscard]] bool done() const noexcept { return done_; }
  Part next();

private:
  struct Cut {
    uint64_t extent;
    uint64_t position = 0;
  };

  const Part whole_;
  SmallVector<Cut, 6> cuts_; // A box has the axes after these whole.
  bool done_ = false;
};

} // namespace ferry
