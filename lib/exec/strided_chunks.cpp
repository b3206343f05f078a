#include "exec/strided_chunks.hpp"

#include "array/cutter.hpp"
#include "exec/boxes.hpp"
#include "exec/file_chunks.hpp"

#include <cmath>
#include <cstring>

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

/// The extents of a box of up to `most` elements, whose runs are about as long in the source as in the
/// destination. The axes are in the destination's order. One that is broadcast is taken whole, and not
/// counted.
SmallVector<uint64_t, 6> tile(const Part &part, uint64_t most) {
  SmallVector<uint64_t, 6> extents;
  SmallVector<size_t, 6> order;
  for (const Axis &axis : part.axes) {
    if (axis.src != 0)
      order.push_back(extents.size());
    extents.push_back(axis.src != 0 ? 1 : axis.count);
  }
  uint64_t elements = 1;
  const auto grow = [&](Side side, uint64_t limit) {
    std::ranges::sort(order, {}, [&](size_t index) { return std::abs(part.axes[index].*side); });
    for (const size_t index : order) {
      elements /= extents[index];
      elements *= extents[index] = std::min(part.axes[index].count, limit / elements);
      if (extents[index] != part.axes[index].count)
        return;
    }
  };
  grow(&Axis::src, static_cast<uint64_t>(std::sqrt(most)));
  grow(&Axis::dst, most);
  grow(&Axis::src, most);
  return extents;
}

/// What a kernel packs for the other end, or unpacks.
Wire kernels_wire(const Layout &layout, bool in_dst_order) noexcept {
  return in_dst_order ? Wire{narrower(layout.dst_type, layout.src_type), &Axis::dst, false}
                      : Wire{narrower(layout.src_type, layout.dst_type), &Axis::src, false};
}

/// The source's end reads a chunk as one wire, and the destination's writes it from another. A device with no
/// kernel dictates its own. Where the two differ, each has half of the slot, and the CPU is between them.
/// With a file they are the same, and the second half is scratch memory for that.
///
/// A chunk is a box of the array, or the same box of several pages. Those follow each other in the slot, and
/// after them comes the table that a kernel needs.
class StridedChunks final : public ChunkSource {
public:
  StridedChunks(const StridedEnd &to, const StridedEnd &from, const Part &part, const PageList *pages,
                bool &started)
      : ChunkSource(Engine::of(to.start), Engine::of(from.start)), dst_(to), src_(from), pages_(pages),
        started_(started), in_(kernels_wire(part, travels_in_dst_order(to.start, from.start))), out_(in_) {
    if (!from.start.on_host() && !from.kernels)
      in_ = {part.src_type, &Axis::src, false};
    if (!to.start.on_host() && !to.kernels)
      out_ = {part.dst_type, &Axis::dst, part.source_elements() != part.elements()};
    if (from.start.on_host())
      in_ = out_;
    else if (to.start.on_host() || is_identity(leg(part, &out_, &in_).part))
      out_ = in_;
    second_half_ =
        in_ == out_ && !to.start.in_file() && !from.start.in_file() ? 0 : StagingLease::slot_bytes() / 2;
    cut(part);
  }

  bool has_next() noexcept override { return next_page_ != 0 || !cutter_->done(); }

  void read(const Slot &slot) override {
    const Chunk &chunk = chunks_[slot.index] = next_chunk();
    const auto [part, bytes] = leg(chunk.box, &in_, nullptr);
    const driver::Address &array = src_.start;
    const PageList *const list = list_of(chunk, bytes, 0);
    bool queued = false;
    if (array.in_file())
      return copy_with_file({slot.bytes}, array, part, list, {slot.bytes + second_half_, second_half_});
    if (!slot.queue || !src_.kernels)
      return copy_unaided(slot.queue, {slot.bytes}, array, part, list, queued);
    if (list) {
      const PageTable table = write_table(slot.bytes, chunk.pages * bytes, src_.scratch);
      const size_t start = table.first * sizeof(Page);
      slot.queue->copy(src_.scratch + start, {slot.bytes + start}, table.count * sizeof(Page));
      src_.kernels.launch(*slot.queue, src_.scratch, array, part, table, queued);
    } else {
      src_.kernels.launch(*slot.queue, src_.scratch, array, part, queued);
    }
    slot.queue->copy({slot.bytes}, src_.scratch, chunk.pages * bytes);
  }

  void write(const Slot &slot) override {
    const Chunk &chunk = chunks_[slot.index];
    std::byte *const wire = slot.bytes + (in_ == out_ ? 0 : second_half_);
    const auto [part, bytes] = leg(chunk.box, nullptr, &out_);
    if (bool unused = false; in_ != out_) {
      const auto [between, read_bytes] = leg(chunk.box, &out_, &in_);
      copy_unaided(nullptr, {wire}, {slot.bytes}, between, list_of(chunk, bytes, read_bytes), unused);
    }
    const driver::Address &array = dst_.start;
    const PageList *const list = list_of(chunk, 0, bytes);
    if (array.in_file())
      return copy_with_file(array, {wire}, part, list, {slot.bytes + second_half_, second_half_});
    if (!slot.queue || !dst_.kernels)
      return copy_unaided(slot.queue, array, {wire}, part, list, started_);
    if (list) {
      const PageTable table = write_table(wire, chunk.pages * bytes, dst_.scratch);
      slot.queue->copy(dst_.scratch, {wire}, (table.first + table.count) * sizeof(Page));
      dst_.kernels.launch(*slot.queue, array, dst_.scratch, part, table, started_);
    } else {
      slot.queue->copy(dst_.scratch, {wire}, bytes);
      dst_.kernels.launch(*slot.queue, array, dst_.scratch, part, started_);
    }
  }

private:
  struct Chunk {
    Part box; ///< For one page, with that page's offsets.
    size_t first_page;
    size_t pages;
  };

  Chunk next_chunk() {
    if (next_page_ == 0)
      box_ = cutter_->next();
    if (!pages_)
      return {box_, 0, 1};
    const size_t page_bytes = std::max(leg(box_, &in_, nullptr).bytes, leg(box_, nullptr, &out_).bytes);
    const size_t fitting = (room() - sizeof(Page)) / (page_bytes + sizeof(Page));
    Chunk chunk{box_, next_page_, std::clamp<size_t>(fitting, 1, pages_->size() - next_page_)};
    if (chunk.pages == 1) {
      chunk.box.dst += pages_->pages[next_page_].dst;
      chunk.box.src += pages_->pages[next_page_].src;
    }
    next_page_ = (next_page_ + chunk.pages) % pages_->size();
    return chunk;
  }

  /// Null for one page. A side that is given the bytes of a page is packed.
  const PageList *list_of(const Chunk &chunk, size_t dst_bytes, size_t src_bytes) {
    if (chunk.pages == 1)
      return nullptr;
    const auto chosen = std::span(pages_->pages).subspan(chunk.first_page, chunk.pages);
    list_.pages.clear();
    list_.pages.reserve(chosen.size());
    for (const Page &page : chosen)
      list_.pages.push_reserved(page);
    list_.dst = pages_->dst;
    list_.src = pages_->src;
    if (dst_bytes != 0)
      list_.pack(&Page::dst, dst_bytes);
    if (src_bytes != 0)
      list_.pack(&Page::src, src_bytes);
    else if (src_.start.in_file() && dst_.start.in_file()) // They come in the order of the other file.
      std::ranges::sort(list_.pages, {}, &Page::src);
    return &list_;
  }

  /// Puts the last list after the `used` bytes of `wire`. The kernel is to find it at the same place in
  /// `scratch`.
  PageTable write_table(std::byte *wire, size_t used, const driver::Address &scratch) const noexcept {
    const size_t first = (used + sizeof(Page) - 1) / sizeof(Page);
    std::memcpy(wire + first * sizeof(Page), list_.pages.begin(), list_.size() * sizeof(Page));
    return {scratch, first, list_.size(), list_.dst.unit, list_.src.unit};
  }

  /// By the vendor's copies or, with no queue, by the CPU.
  static void copy_unaided(driver::Queue *queue, const driver::Address &dst, const driver::Address &src,
                           const Part &part, const PageList *list, bool &started) {
    if (!queue) {
      started = true;
      return copy_on_cpu(dst.host, src.host, part, list);
    }
    if (!list)
      return copy_boxes(*queue, dst, src, part, started);
    for (const Page &page : list->pages)
      copy_boxes(*queue, dst, src, {part, part.dst + page.dst, part.src + page.src}, started);
  }

  /// In the order of the wire that goes out, so that a dense array on a device gives dense chunks. But a file
  /// is best gone through once, from its start to its end.
  void cut(Part part) {
    const Side order = dst_.start.in_file() ? &Axis::dst : src_.start.in_file() ? &Axis::src : out_.order;
    const auto is_free = [&](const Axis &axis) { return axis.src == 0 && !out_.expanded; };
    const auto slowness = [&](const Axis &axis) { return is_free(axis) ? -1 : std::abs(axis.*order); };
    std::sort(part.axes.begin(), part.axes.end(),
              [&](const Axis &a, const Axis &b) { return slowness(a) > slowness(b); });
    const size_t element_bytes = std::max(size_of(in_.type), size_of(out_.type));
    const size_t free_axes = std::count_if(part.axes.begin(), part.axes.end(), is_free);
    uint64_t most = room() / element_bytes;
    if (pages_ && src_.start.in_file())
      most = std::min(most, box_for_file(part, &Axis::src, pages_->src, element_bytes));
    if (pages_ && dst_.start.in_file())
      most = std::min(most, box_for_file(part, &Axis::dst, pages_->dst, element_bytes));
    if (dst_.start.in_file() && src_.start.in_file())
      cutter_.emplace(part, tile(part, most));
    else
      cutter_.emplace(part, most, SIZE_MAX, free_axes);
  }

  /// Pages that are columns lie side by side in each row of a file. So a chunk takes a few rows of them all,
  /// and not all rows of a few. Returns the elements of each page that it then has.
  [[nodiscard]] uint64_t box_for_file(const Part &part, Side side, const PageSpread &spread,
                                      size_t element_bytes) const {
    constexpr size_t least_for_vendor = 64 * KiB; // A device with no kernel takes a call for each page's box.
    uint64_t row = 1;
    for (const Axis &axis : part.axes)
      row *=
          axis.*side != 0 && (spread.unit == 0 || static_cast<uint64_t>(std::abs(axis.*side)) <= spread.unit)
              ? axis.count
              : 1;
    const bool unaided = (dst && !dst_.kernels) || (src && !src_.kernels);
    const size_t share = std::max(room() / (pages_->size() + 1), sizeof(Page)) - sizeof(Page);
    return std::max<uint64_t>(row, (unaided ? std::max(share, least_for_vendor) : share) / element_bytes);
  }

  [[nodiscard]] size_t room() const { return StagingLease::slot_bytes() - second_half_; }

  const StridedEnd dst_;
  const StridedEnd src_;
  const PageList *const pages_;
  bool &started_;
  Wire in_;
  Wire out_;
  size_t second_half_ = 0;
  std::optional<Cutter> cutter_;
  Part box_{};           // The last that it gave,
  size_t next_page_ = 0; // which has been done for the pages before this.
  PageList list_{};
  std::array<Chunk, StagingLease::slots> chunks_{};
};

} // namespace

Part packing(const Part &part, bool in_dst_order) {
  const Wire wire = kernels_wire(part, in_dst_order);
  return leg(part, &wire, nullptr).part;
}

Part unpacking(const Part &part, bool in_dst_order) {
  const Wire wire = kernels_wire(part, in_dst_order);
  return leg(part, nullptr, &wire).part;
}

size_t packed_chunk_bytes(const Part &part, size_t pages) {
  const size_t table = pages == 1 ? 0 : (pages + 1) * sizeof(Page);
  return std::min(pages * part.source_elements() * size_of(narrower(part.dst_type, part.src_type)) + table,
                  StagingLease::slot_bytes());
}

std::unique_ptr<ChunkSource> chunks_of(const Strided &copy, const PageList *pages, bool &started) {
  return std::make_unique<StridedChunks>(copy.dst, copy.src, copy.part, pages, started);
}

} // namespace ferry
