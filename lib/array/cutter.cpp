#include "array/cutter.hpp"

namespace ferry {

Cutter::Cutter(const Part &whole, uint64_t most_elements, size_t most_axes, size_t free_axes)
    : whole_(whole) {
  const auto &axes = whole_.axes;
  size_t cut = axes.size() - free_axes;
  for (; cut != 0 && axes.size() - cut < most_axes; --cut) {
    if (axes[cut - 1].count > most_elements) {
      step_ = most_elements;
      break;
    }
    most_elements /= axes[cut - 1].count;
  }
  while (position_.size() < cut)
    position_.push_back(0);
}

Part Cutter::next() {
  const auto &axes = whole_.axes;
  const size_t cut = position_.size();
  Part box{{whole_.dst_type, whole_.src_type, {}}, whole_.dst, whole_.src};
  for (size_t index = 0; index < axes.size(); ++index) {
    Axis axis = axes[index];
    if (index < cut) {
      box.dst += axis.dst * static_cast<int64_t>(position_[index]);
      box.src += axis.src * static_cast<int64_t>(position_[index]);
      axis.count = index + 1 == cut ? std::min(step_, axis.count - position_[index]) : 1;
    }
    if (index >= cut || axis.count > 1)
      box.axes.push_back(axis);
  }

  size_t index = cut;
  for (uint64_t step = step_; index != 0 && (position_[index - 1] += step) >= axes[index - 1].count; step = 1)
    position_[--index] = 0;
  done_ = index == 0;
  return box;
}

} // namespace ferry
