#include "array/cutter.hpp"

namespace ferry {

Cutter::Cutter(const Part &whole, uint64_t most_elements, size_t most_axes, size_t free_axes)
    : whole_(whole) {
  const auto &axes = whole_.axes;
  size_t cut = axes.size() - free_axes;
  uint64_t last_extent = 1;
  for (; cut != 0 && axes.size() - cut < most_axes; --cut) {
    if (axes[cut - 1].count > most_elements) {
      last_extent = most_elements;
      break;
    }
    most_elements /= axes[cut - 1].count;
  }
  while (cuts_.size() < cut)
    cuts_.push_back({cuts_.size() + 1 == cut ? last_extent : 1});
}

Cutter::Cutter(const Part &whole, std::span<const uint64_t> extents) : whole_(whole) {
  for (const uint64_t extent : extents)
    cuts_.push_back({extent});
}

Part Cutter::next() {
  const auto &axes = whole_.axes;
  const size_t cut = cuts_.size();
  Part box{{whole_.dst_type, whole_.src_type, {}}, whole_.dst, whole_.src};
  for (size_t index = 0; index < axes.size(); ++index) {
    Axis axis = axes[index];
    if (index < cut) {
      const auto [extent, position] = cuts_[index];
      box.dst += axis.dst * static_cast<int64_t>(position);
      box.src += axis.src * static_cast<int64_t>(position);
      axis.count = std::min(extent, axis.count - position);
    }
    if (index >= cut || axis.count > 1)
      box.axes.push_back(axis);
  }

  size_t index = cut;
  while (index != 0 && (cuts_[index - 1].position += cuts_[index - 1].extent) >= axes[index - 1].count)
    cuts_[--index].position = 0;
  done_ = index == 0;
  return box;
}

} // namespace ferry
