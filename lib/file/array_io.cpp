#include "file/array_io.hpp"

#include "os/parallel.hpp"

namespace ferry {
namespace {

/// The system spends as long on each piece of memory that it is given as on this many bytes. So shorter runs
/// go through a window, and shorter gaps stay in it.
constexpr int64_t piece_cost = 256;
/// A window of this size stays in a core's own cache.
constexpr size_t cached_window = 256 * KiB;
constexpr uint64_t most_cells_per_share = 4096;

} // namespace

ArrayIo::ArrayIo(Direction direction, const driver::Address &start, std::byte *memory, const Part &part,
                 const PageList *pages, size_t room_bytes)
    : direction_(direction), file_(OpenFile::of(start)), start_(start.offset), memory_(memory), pages_(pages),
      file_stride_(direction == Direction::read ? &Axis::src : &Axis::dst),
      memory_stride_(direction == Direction::read ? &Axis::dst : &Axis::src),
      element_bytes_(size_of(direction == Direction::read ? part.src_type : part.dst_type)),
      cell_{{part.dst_type, part.src_type, {}}, part.dst, part.src}, cells_(pages ? pages->size() : 1) {
  auto axes = part.axes;
  for (Axis &axis : axes) {
    if (axis.*file_stride_ < 0) {
      cell_.dst += axis.dst * static_cast<int64_t>(axis.count - 1);
      cell_.src += axis.src * static_cast<int64_t>(axis.count - 1);
      axis = {axis.count, -axis.dst, -axis.src};
    }
  }
  std::sort(axes.begin(), axes.end(),
            [&](const Axis &a, const Axis &b) { return a.*file_stride_ > b.*file_stride_; });
  const uint64_t page_stride = !pages ? 0 : (direction == Direction::read ? pages->src : pages->dst).unit;
  for (const Axis &axis : axes) {
    const bool slower = page_stride != 0 && static_cast<uint64_t>(axis.*file_stride_) > page_stride;
    (slower ? outer_ : cell_.axes).push_back(axis);
    cells_ *= slower ? axis.count : 1;
    broadcast_axes_ += axis.*file_stride_ == 0 ? 1 : 0;
  }

  const Axis *const fastest = cell_.axes.empty() ? nullptr : &cell_.axes.back();
  in_place_ = !part.converts() && fastest && fastest->dst == element_bytes_ &&
              fastest->src == element_bytes_ &&
              fastest->count >= static_cast<uint64_t>(piece_cost / element_bytes_);
  reads_through_ = direction == Direction::read && has_only_short_gaps();
  if (direction == Direction::read || !in_place_) // See transfer_flat().
    threads_ = std::clamp<uint64_t>(cells_ * cell_.elements() / (cached_window / element_bytes_), 1,
                                    std::min(Workers::assistants().width() + 1, room_bytes / (4 * KiB) + 1));
  // A transpose needs many rows at once, to use whole cache lines on the other side.
  const auto is_faster_in_memory = [&](const Axis &axis) {
    return std::abs(axis.*memory_stride_) < std::abs(fastest->*memory_stride_);
  };
  if (const bool transposes = std::any_of(cell_.axes.begin(), cell_.axes.end(), is_faster_in_memory);
      !in_place_)
    share_bytes_ = std::min(room_bytes / threads_, transposes ? room_bytes : cached_window) / 64 * 64;
  box_elements_ = in_place_ ? share_bytes_ / element_bytes_ : elements_that_fit();
  Part whole = cell_;
  const size_t cell_bytes =
      in_place_ ? cell_.elements() * element_bytes_ : segments_in_window(whole).all_bytes;
  cells_per_share_ = std::clamp<uint64_t>(share_bytes_ / cell_bytes, 1, most_cells_per_share);
}

ArrayIo::Segments ArrayIo::segments_in_place(const Part &box) const {
  // A box that is one element of a run has lost that axis.
  const size_t count = box.axes.empty() ? 1 : box.axes.back().count;
  Segments segments{{}, count * element_bytes_, 0};
  for (size_t index = box.axes.size(); index > 1; --index) {
    const Axis &axis = box.axes[index - 2];
    segments.loops.push_back({axis.count, axis.*file_stride_, axis.*memory_stride_});
  }
  return segments;
}

ArrayIo::Segments ArrayIo::segments_in_window(Part &box) const {
  Segments segments{{}, static_cast<size_t>(element_bytes_), 0};
  int64_t filled = element_bytes_;
  for (Axis *axis = box.axes.end(); axis-- != box.axes.begin();) {
    const int64_t stride = axis->*file_stride_;
    const int64_t gap = stride - filled;
    if (segments.loops.empty() && (direction_ == Direction::read ? gap < piece_cost : gap == 0)) {
      segments.bytes = filled += stride * static_cast<int64_t>(axis->count - 1);
    } else {
      segments.loops.push_back({axis->count, stride, filled});
      axis->*file_stride_ = std::exchange(filled, filled * static_cast<int64_t>(axis->count));
    }
  }
  segments.all_bytes = filled;
  return segments;
}

bool ArrayIo::has_only_short_gaps() const noexcept {
  constexpr auto longest = static_cast<int64_t>(MergedIo::longest_cold_gap);
  int64_t extent = element_bytes_;
  for (const Axis *axis = cell_.axes.end(); axis-- != cell_.axes.begin();) {
    if (axis->src > extent + longest)
      return false;
    extent += axis->src * static_cast<int64_t>(axis->count - 1);
  }
  return !pages_ ||
         (pages_->src.highest - pages_->src.lowest) / std::ssize(pages_->pages) <= extent + longest;
}

/// Not counting those that are broadcast.
uint64_t ArrayIo::elements_that_fit() const {
  Part packed = cell_;
  segments_in_window(packed);
  uint64_t elements = 1;
  uint64_t filled = element_bytes_;
  for (size_t index = packed.axes.size() - broadcast_axes_; index-- != 0;) {
    const Axis &axis = packed.axes[index];
    const auto stride = static_cast<uint64_t>(axis.*file_stride_);
    if (const uint64_t fitting = (share_bytes_ - filled) / stride + 1; fitting < axis.count)
      return elements * fitting;
    elements *= axis.count;
    filled += stride * (axis.count - 1);
  }
  return elements;
}

Page ArrayIo::offsets_of(uint64_t cell) const noexcept {
  if (!pages_)
    return {0, 0};
  Page offsets = pages_->pages[cell % pages_->size()];
  uint64_t rest = cell / pages_->size();
  for (const Axis *axis = outer_.end(); axis != outer_.begin(); rest /= axis->count) {
    const auto position = static_cast<int64_t>(rest % (--axis)->count);
    offsets = {offsets.dst + position * axis->dst, offsets.src + position * axis->src};
  }
  return offsets;
}

std::optional<ArrayIo::Share> ArrayIo::next_share(uint64_t &bytes_left) {
  const std::lock_guard lock(mutex_);
  if (done() || bytes_left == 0)
    return std::nullopt;
  bytes_left -= std::min<uint64_t>(bytes_left, share_bytes_);
  if (const uint64_t count = std::min(cells_per_share_, cells_ - next_cell_); count > 1)
    return Share{cell_, std::exchange(next_cell_, next_cell_ + count), count};
  if (!cutter_)
    cutter_.emplace(cell_, box_elements_, SIZE_MAX, broadcast_axes_);
  Share share{cutter_->next(), next_cell_, 1};
  if (cutter_->done()) {
    cutter_.reset();
    ++next_cell_;
  }
  return share;
}

void ArrayIo::add(const Segments &segments, size_t loops, int64_t position, std::byte *memory,
                  MergedIo &io) const {
  if (loops == 0)
    return io.add(file_, start_ + position, memory, segments.bytes);
  const Segments::Loop &loop = segments.loops[loops - 1];
  for (int64_t index = 0; index != static_cast<int64_t>(loop.count); ++index)
    add(segments, loops - 1, position + index * loop.in_file, memory + index * loop.in_memory, io);
}

void ArrayIo::move(Share &share, std::byte *window, MergedIo &io) const {
  const bool reading = direction_ == Direction::read;
  const auto in_file = reading ? &Page::src : &Page::dst;
  const auto in_memory = reading ? &Page::dst : &Page::src;
  Part &box = share.box;
  PageList cells{};
  cells.pages.reserve(share.cells);
  for (uint64_t index = 0; index != share.cells; ++index) {
    const Page offsets = offsets_of(share.first_cell + index);
    cells.pages.push_reserved({box.dst + offsets.dst, box.src + offsets.src});
  }
  const Segments segments = in_place_ ? segments_in_place(box) : segments_in_window(box);
  const auto transfer = [&] {
    std::byte *next = window;
    for (const Page &cell : cells.pages)
      add(segments, segments.loops.size(), cell.*in_file,
          in_place_ ? memory_ + cell.*in_memory : std::exchange(next, next + segments.all_bytes), io);
    io.finish();
  };
  if (in_place_)
    return transfer();

  PageList packed = cells;
  packed.dst.unit = UINT64_MAX; // Each cell is copied whole.
  packed.pack(in_file, segments.all_bytes);
  const Page origin = share.cells == 1 ? packed.pages[0] : Page{0, 0};
  box.dst = origin.dst;
  box.src = origin.src;
  simplify(box);
  if (reading)
    transfer();
  copy_on_cpu(reading ? memory_ : window, reading ? window : memory_, box,
              share.cells == 1 ? nullptr : &packed);
  if (!reading)
    transfer();
}

void ArrayIo::run(std::byte *room, uint64_t bytes) {
  in_parallel_or_throw(Workers::assistants(), threads_, 1, [&](size_t thread, size_t) {
    MergedIo io(direction_);
    const auto would_disturb_readahead = [&] { return thread != 0 && reads_through_ && file_.is_cold(); };
    for (std::optional<Share> share; !would_disturb_readahead() && (share = next_share(bytes));)
      move(*share, in_place_ ? nullptr : room + thread * share_bytes_, io);
  });
}

} // namespace ferry
