#include "exec/strided_chunks.hpp"

#include "array/cpu.hpp"
#include "array/cutter.hpp"
#include "exec/boxes.hpp"

namespace ferry {
namespace {

using Side = int64_t Axis::*;

ferry_dtype narrower(ferry_dtype preferred, ferry_dtype other) noexcept {
  return size_of(other) < size_of(preferred) ? other : preferred;
}

/// A wire format: a box's elements packed in a slot, in the axis order and directions of one array.
struct Wire {
  ferry_dtype type;
  Side order;
  bool expanded; ///< Whether an element that is broadcast is there as often as in the destination.

  bool operator==(const Wire &) const = default;
};

/// Lays one side of `box` out as `wire` would lay out `model`, which has the same counts. Returns its bytes.
size_t lay_out(Part &box, Side side, const Part &model, const Wire &wire) {
  SmallVector<size_t, 8> fastest_first;
  for (size_t index = model.axes.size(); index-- != 0;)
    fastest_first.push_back(index);
  std::sort(fastest_first.begin(), fastest_first.end(), [&](size_t a, size_t b) {
    return std::pair(std::abs(model.axes[a].*wire.order), b) <
           std::pair(std::abs(model.axes[b].*wire.order), a);
  });
  (side == &Axis::dst ? box.dst_type : box.src_type) = wire.type;
  int64_t &first = side == &Axis::dst ? box.dst : box.src;
  first = 0;
  int64_t filled = size_of(wire.type);
  for (const size_t index : fastest_first) {
    const Axis &axis = model.axes[index];
    const auto count = static_cast<int64_t>(axis.count);
    const int64_t step = axis.src == 0 && !wire.expanded ? 0 : std::exchange(filled, filled * count);
    const bool backwards = axis.*wire.order < 0;
    box.axes[index].*side = backwards ? -step : step;
    first += backwards ? step * (count - 1) : 0;
  }
  return static_cast<size_t>(filled);
}

/// A copy into or out of a slot, and how many of the slot's bytes it uses.
struct Leg {
  Part part;
  size_t bytes;
};

/// The box's copy, with either array or both replaced by a wire.
Leg leg(const Part &box, const Wire *dst, const Wire *src) {
  Leg result{box, 0};
  if (dst)
    result.bytes = lay_out(result.part, &Axis::dst, box, *dst);
  if (src)
    result.bytes = lay_out(result.part, &Axis::src, box, *src);
  simplify(result.part);
  return result;
}

bool is_identity(const Part &part) noexcept {
  return !part.converts() && part.dst == part.src &&
         std::all_of(part.axes.begin(), part.axes.end(),
                     [](const Axis &axis) { return axis.dst == axis.src; });
}

/// What a kernel packs for the other end, or unpacks.
Wire kernels_wire(const Layout &layout, bool dst_is_device) noexcept {
  return dst_is_device ? Wire{narrower(layout.dst_type, layout.src_type), &Axis::dst, false}
                       : Wire{narrower(layout.src_type, layout.dst_type), &Axis::src, false};
}

/// The source's end reads a chunk as one wire, and the destination's writes it from another. A device with no
/// kernel dictates its own. Where the two differ, each has half of the slot, and the CPU is between them.
class StridedChunks final : public ChunkSource {
public:
  StridedChunks(const StridedEnd &to, const StridedEnd &from, const Part &part, bool &started)
      : ChunkSource(Engine::of(to.start), Engine::of(from.start)), dst_(to), src_(from), started_(started),
        in_(kernels_wire(part, !to.start.on_host())), out_(in_) {
    if (!from.start.on_host() && !from.kernels)
      in_ = {part.src_type, &Axis::src, false};
    if (!to.start.on_host() && !to.kernels)
      out_ = {part.dst_type, &Axis::dst, part.source_elements() != part.elements()};
    if (from.start.on_host())
      in_ = out_;
    else if (to.start.on_host() || is_identity(leg(part, &out_, &in_).part))
      out_ = in_;
    second_half_ = in_ == out_ ? 0 : StagingLease::slot_bytes() / 2;
    cut(part);
  }

  bool has_next() noexcept override { return !cutter_->done(); }

  void read(const Slot &slot) override {
    const auto [part, bytes] = leg(boxes_[slot.index] = cutter_->next(), &in_, nullptr);
    const driver::Address &array = src_.start;
    bool queued = false;
    if (!slot.queue) {
      copy_on_cpu(slot.bytes + part.dst, array.host + part.src, part);
    } else if (src_.kernels) {
      src_.kernels.launch(*slot.queue, src_.scratch, array, part, queued);
      slot.queue->copy({slot.bytes}, src_.scratch, bytes);
    } else {
      copy_boxes(*slot.queue, {slot.bytes}, array, part, queued);
    }
  }

  void write(const Slot &slot) override {
    const Part &box = boxes_[slot.index];
    std::byte *const wire = slot.bytes + second_half_;
    if (second_half_ != 0) {
      const Part between = leg(box, &out_, &in_).part;
      copy_on_cpu(wire + between.dst, slot.bytes + between.src, between);
    }
    const auto [part, bytes] = leg(box, nullptr, &out_);
    const driver::Address &array = dst_.start;
    if (!slot.queue) {
      started_ = true;
      copy_on_cpu(array.host + part.dst, wire + part.src, part);
    } else if (dst_.kernels) {
      slot.queue->copy(dst_.scratch, {wire}, bytes);
      dst_.kernels.launch(*slot.queue, array, dst_.scratch, part, started_);
    } else {
      copy_boxes(*slot.queue, array, {wire}, part, started_);
    }
  }

private:
  /// In the order of the wire that goes out, so that a dense array on a device gives dense chunks.
  void cut(Part part) {
    const auto is_free = [&](const Axis &axis) { return axis.src == 0 && !out_.expanded; };
    const auto slowness = [&](const Axis &axis) { return is_free(axis) ? -1 : std::abs(axis.*out_.order); };
    std::sort(part.axes.begin(), part.axes.end(),
              [&](const Axis &a, const Axis &b) { return slowness(a) > slowness(b); });
    const size_t room = StagingLease::slot_bytes() - second_half_;
    cutter_.emplace(part, room / std::max(size_of(in_.type), size_of(out_.type)), SIZE_MAX,
                    std::count_if(part.axes.begin(), part.axes.end(), is_free));
  }

  const StridedEnd dst_;
  const StridedEnd src_;
  bool &started_;
  Wire in_;
  Wire out_;
  size_t second_half_ = 0;
  std::optional<Cutter> cutter_;
  std::array<Part, StagingLease::slots> boxes_{};
};

} // namespace

Part packing(const Part &part, bool dst_is_device) {
  const Wire wire = kernels_wire(part, dst_is_device);
  return leg(part, &wire, nullptr).part;
}

Part unpacking(const Part &part) {
  const Wire wire = kernels_wire(part, true);
  return leg(part, nullptr, &wire).part;
}

size_t packed_chunk_bytes(const Part &part) {
  return std::min(part.source_elements() * size_of(narrower(part.dst_type, part.src_type)),
                  StagingLease::slot_bytes());
}

std::unique_ptr<ChunkSource> chunks_of(const Strided &copy, bool &started) {
  return std::make_unique<StridedChunks>(copy.dst, copy.src, copy.part, started);
}

} // namespace ferry
