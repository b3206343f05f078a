#include "array/layout.hpp"

namespace ferry {

void simplify(Part &part) noexcept {
  if (is_integer(part.dst_type) && is_integer(part.src_type) &&
      size_of(part.dst_type) == size_of(part.src_type))
    part.src_type = part.dst_type;
  auto &axes = part.axes;
  Axis *kept = axes.begin();
  for (Axis axis : axes) {
    if (axis.dst < 0) {
      part.dst += axis.dst * static_cast<int64_t>(axis.count - 1);
      part.src += axis.src * static_cast<int64_t>(axis.count - 1);
      axis = {axis.count, -axis.dst, -axis.src};
    }
    if (axis.count != 1 && axis.dst != 0)
      *kept++ = axis;
  }
  axes.truncate(kept);
  if (const auto slower = [](const Axis &a, const Axis &b) { return a.dst > b.dst; };
      !std::is_sorted(axes.begin(), axes.end(), slower))
    std::sort(axes.begin(), axes.end(), slower);
  kept = axes.begin();
  for (Axis axis : axes) {
    if (kept != axes.begin() && continues(kept[-1], axis))
      axis.count *= (--kept)->count;
    *kept++ = axis;
  }
  axes.truncate(kept);
}

} // namespace ferry
