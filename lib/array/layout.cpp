#include "array/layout.hpp"

namespace ferry {
namespace {

/// Whether `outer` takes up where `inner` ends, on both sides.
bool continues(const Axis &outer, const Axis &inner) noexcept {
  const auto count = static_cast<int64_t>(inner.count);
  return outer.dst == inner.dst * count && outer.src == inner.src * count;
}

} // namespace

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

Part as_runs(const Part &given) {
  Part part = given;
  Axis run{size_of(part.dst_type), 1, 1};
  if (!part.axes.empty() && continues(part.axes.back(), run)) {
    run.count *= part.axes.back().count;
    part.axes.truncate(&part.axes.back());
  }
  part.axes.push_back(run);
  part.dst_type = part.src_type = FERRY_U8;
  return part;
}

} // namespace ferry
