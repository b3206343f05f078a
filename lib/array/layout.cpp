#include "array/layout.hpp"

namespace ferry {
namespace {

/// Whether `outer` takes up where `inner` ends, on both sides.
bool continues(const Axis &outer, const Axis &inner) noexcept {
  const auto count = static_cast<int64_t>(inner.count);
  return outer.dst == inner.dst * count && outer.src == inner.src * count;
}

} // namespace

uint64_t Layout::elements() const noexcept {
  uint64_t product = 1;
  for (const Axis &axis : axes)
    product *= axis.count;
  return product;
}

uint64_t Layout::source_elements() const noexcept {
  uint64_t product = 1;
  for (const Axis &axis : axes)
    product *= axis.src == 0 ? 1 : axis.count;
  return product;
}

bool Layout::dense() const noexcept {
  int64_t filled = size_of(dst_type);
  for (size_t index = axes.size(); index-- != 0; filled *= static_cast<int64_t>(axes[index].count))
    if (axes[index].dst != filled)
      return false;
  return true;
}

Part simplified(Part part) {
  if (is_integer(part.dst_type) && is_integer(part.src_type) &&
      size_of(part.dst_type) == size_of(part.src_type))
    part.src_type = part.dst_type;
  auto &axes = part.axes;
  axes.erase_if([](const Axis &axis) { return axis.count == 1 || axis.dst == 0; });
  for (Axis &axis : axes) {
    if (axis.dst < 0) {
      part.dst += axis.dst * static_cast<int64_t>(axis.count - 1);
      part.src += axis.src * static_cast<int64_t>(axis.count - 1);
      axis = {axis.count, -axis.dst, -axis.src};
    }
  }
  std::sort(axes.begin(), axes.end(), [](const Axis &a, const Axis &b) { return a.dst > b.dst; });
  size_t kept = 0;
  for (Axis axis : axes) {
    if (kept != 0 && continues(axes[kept - 1], axis))
      axis.count *= axes[--kept].count;
    axes[kept++] = axis;
  }
  axes.truncate(axes.begin() + kept);
  return part;
}

Part as_runs(Part part) {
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
