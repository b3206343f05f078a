// A copy is cut into blocks that fit the first-level cache and use whole lines on both sides. Each is
// gathered into a buffer, converted and scattered, without those steps that it does not need.
#include "array/cpu.hpp"

#include "array/cpu_convert.hpp"
#include "array/cpu_move.hpp"
#include "os/host_copy.hpp"
#include "os/parallel.hpp"
#include "support/range.hpp"

#include <cstdlib>
#include <span>
#include <utility>

namespace ferry {
namespace cpu {
namespace {

constexpr uint64_t line = 64;
constexpr uint64_t block_bytes = 16 * KiB;
/// The traffic that a thread takes at once. Waking one pays from about four of these.
constexpr uint64_t share_bytes = 512 * KiB;

/// A destination that overlaps itself can have any number of elements.
uint64_t saturating_product(uint64_t a, uint64_t b) noexcept {
  uint64_t product = 0;
  return __builtin_mul_overflow(a, b, &product) ? UINT64_MAX : product;
}

uint64_t elements_in(std::span<const Axis> axes) noexcept {
  uint64_t count = 1;
  for (const Axis &axis : axes)
    count = saturating_product(count, axis.count);
  return count;
}

uint64_t magnitude(int64_t stride) noexcept { return static_cast<uint64_t>(std::abs(stride)); }

/// Gives one side of `block` the strides of a buffer. Returns whether it had them.
bool make_dense(Block &block, int64_t Axis::*side, int64_t size) noexcept {
  bool was = true;
  for (size_t index = block.size(); index-- != 0; size *= static_cast<int64_t>(block[index].count))
    was &= std::exchange(block[index].*side, size) == size;
  return was;
}

/// What is done to each block.
struct Steps {
  Steps(const Layout &layout, Simd level) noexcept
      : conversion(layout.dst_type, layout.src_type, level), dst_size(size_of(layout.dst_type)),
        src_size(size_of(layout.src_type)), simd(level) {}

  [[nodiscard]] uint64_t widest() const noexcept {
    return static_cast<uint64_t>(std::max(dst_size, src_size));
  }

  void run(std::byte *dst, const std::byte *src, const Block &block) const noexcept {
    if (conversion.is_copy() && !buffered)
      return move_block(dst, src, block, dst_size, simd, past_cache);
    alignas(line) std::byte gathered[block_bytes], converted[block_bytes];
    Block gather = block, scatter = block;
    make_dense(gather, &Axis::dst, src_size);
    if (!make_dense(scatter, &Axis::src, src_size)) {
      move_block(gathered, src, gather, src_size, simd);
      src = gathered;
    }
    if (!conversion.is_copy()) {
      const auto count = static_cast<int64_t>(elements_in(block));
      if (Block probe = block; !buffered && make_dense(probe, &Axis::dst, dst_size))
        return conversion.run(dst, src, count);
      conversion.run(converted, src, count);
      src = converted;
      make_dense(scatter, &Axis::src, dst_size);
    }
    move_block(dst, src, scatter, dst_size, simd, past_cache);
  }

  Conversion conversion;
  int64_t dst_size;
  int64_t src_size;
  Simd simd;
  bool past_cache = false;
  bool buffered = false; ///< The destination is written only by whole runs, from a buffer.
};

/// How an axis is cut: piece `n` begins at `n * extent - skew`, or at 0.
struct Cut {
  Axis axis;
  uint64_t extent = 1;
  uint64_t skew = 0;

  [[nodiscard]] uint64_t pieces() const noexcept { return (axis.count + skew - 1) / extent + 1; }
};

/// A copy of more than one block.
class Blocks {
public:
  Blocks(std::byte *dst, const std::byte *src, const Layout &layout, const Steps &steps) noexcept
      : dst_(dst), src_(src), steps_(steps) {
    for (const Axis &axis : layout.axes)
      cuts_.push_back({axis});
    const uint64_t elements = elements_in(layout.axes);
    const auto dst_size = static_cast<uint64_t>(steps.dst_size);
    const Axis inner = cuts_.back().axis;

    const bool transposing = cover_source_lines();
    // Whole tiles write too many rows at once for the cache. A few channels do not.
    steps_.buffered = transposing && inner.count > 4 && block_elements() > 4 * cuts_.back().extent;
    // Nothing else measured faster for a detour through a buffer to streaming stores.
    const bool copies_runs =
        steps.conversion.is_copy() && inner.src == inner.dst && inner.count * dst_size >= least_streamed_run;
    const uint64_t bytes = saturating_product(elements, dst_size);
    const bool large =
        steps_.buffered ? bytes >= least_large_copy / 2 : copies_runs && bytes >= least_large_copy;
    steps_.past_cache = large && steps.simd != Simd::portable && destination_run() >= least_streamed_run;
    fill_block(transposing);
    align_cuts();

    for (size_t index = cuts_.size(); index-- != 0;)
      if (cuts_[index].pieces() > 1)
        order_.push_back(index);
    if (transposing) // Reads can be prefetched, and writes need not be.
      std::ranges::sort(order_, {}, [&](size_t index) { return magnitude(cuts_[index].axis.src) - 1; });
  }

  void run() noexcept {
    uint64_t blocks = 1;
    for (const Cut &cut : cuts_)
      blocks = saturating_product(blocks, cut.pieces());
    const uint64_t share = std::max<uint64_t>(share_bytes / traffic_of_block(), 1);
    if (blocks / 4 < share || may_overlap())
      run(0, blocks);
    else
      in_parallel(Workers::assistants(), blocks, share,
                  [&](uint64_t first, uint64_t end) { run(first, end); });
  }

private:
  [[nodiscard]] uint64_t block_elements() const noexcept {
    uint64_t count = 1;
    for (const Cut &cut : cuts_)
      count *= cut.extent;
    return count;
  }

  /// Takes enough of each axis with a small source stride to use up the lines that a block reads. Returns
  /// whether that reaches past axes on which the source takes larger steps.
  bool cover_source_lines() noexcept {
    const uint64_t wanted = steps_.src_size < 4 ? line : 4 * line;
    uint64_t room = block_bytes / steps_.widest() / 16;
    uint64_t largest = 0;
    bool transposing = false;
    for (size_t index = cuts_.size(); index-- != 0;) {
      Cut &cut = cuts_[index];
      const uint64_t stride = magnitude(cut.axis.src);
      if (stride != 0 && stride < wanted) {
        cut.extent = std::min({cut.axis.count, (wanted - 1) / stride + 1, room});
        room /= cut.extent;
        transposing |= stride < largest;
      }
      largest = std::max(largest, stride);
    }
    return transposing;
  }

  /// Then grows it to its full size, in the destination's order.
  void fill_block(bool transposing) noexcept {
    const uint64_t most = block_bytes / steps_.widest();
    const uint64_t whole = std::max<uint64_t>(16, line / static_cast<uint64_t>(steps_.dst_size));
    if (!transposing)
      for (Cut &cut : cuts_)
        cut.extent = 1;
    for (size_t index = cuts_.size(); index-- != 0;) {
      Cut &cut = cuts_[index];
      const uint64_t room = most / (block_elements() / cut.extent);
      cut.extent = room >= cut.axis.count ? cut.axis.count : room > whole ? room / whole * whole : room;
      // A long row by itself may need no gathering or scattering.
      if (cut.extent < cut.axis.count || (!transposing && block_elements() * 4 >= most))
        break;
    }
  }

  /// Moves the cuts through a contiguous axis to where lines begin.
  void align_cuts() noexcept {
    for (Cut &cut : cuts_) {
      const auto align = [&](const std::byte *first, int64_t size) {
        cut.skew = reinterpret_cast<uintptr_t>(first) % line / static_cast<uint64_t>(size) % cut.extent;
      };
      if (cut.extent < cut.axis.count && cut.axis.dst == steps_.dst_size)
        align(dst_, steps_.dst_size);
      else if (cut.extent < cut.axis.count && cut.axis.src == steps_.src_size)
        align(src_, steps_.src_size);
    }
  }

  /// How many bytes of the destination lie side by side.
  uint64_t destination_run() noexcept {
    auto run = static_cast<uint64_t>(steps_.dst_size);
    for (size_t index = cuts_.size(); index-- != 0 && magnitude(cuts_[index].axis.dst) == run;)
      run *= cuts_[index].axis.count;
    return run;
  }

  /// About how many bytes of cache lines a block reads and writes.
  [[nodiscard]] uint64_t traffic_of_block() const noexcept {
    uint64_t dst = line, src = line;
    for (const Cut &cut : cuts_)
      if (cut.extent > 1) {
        dst = std::min(dst, magnitude(cut.axis.dst));
        src = std::min(src, magnitude(cut.axis.src));
      }
    return block_elements() * std::max<uint64_t>(dst + src, 1);
  }

  /// Whether two threads might write the same byte.
  bool may_overlap() noexcept {
    auto span = static_cast<uint64_t>(steps_.dst_size);
    for (size_t index = cuts_.size(); index-- != 0;) {
      const Axis &axis = cuts_[index].axis;
      if (magnitude(axis.dst) < span)
        return true;
      span += (axis.count - 1) * magnitude(axis.dst);
    }
    return false;
  }

  void run(uint64_t first, uint64_t end) noexcept {
    uint64_t pieces[FERRY_MAX_DIMS], position[FERRY_MAX_DIMS] = {};
    for (uint64_t rest = first; const size_t index : order_) {
      pieces[index] = cuts_[index].pieces();
      position[index] = rest % pieces[index];
      rest /= pieces[index];
    }
    const DefaultFloatMode mode;
    for (; first != end; ++first) {
      run_block(position);
      for (const size_t index : order_) {
        if (++position[index] != pieces[index])
          break;
        position[index] = 0;
      }
    }
    if (steps_.past_cache)
      finish_streaming();
  }

  void run_block(const uint64_t *position) const noexcept {
    Block block;
    int64_t dst = 0, src = 0;
    for (const auto &[axis, extent, skew] : cuts_) {
      const uint64_t start = *position++ * extent;
      const uint64_t begin = std::max(start, skew) - skew, end = std::min(start + extent - skew, axis.count);
      dst += static_cast<int64_t>(begin) * axis.dst;
      src += static_cast<int64_t>(begin) * axis.src;
      if (end - begin > 1)
        block.push_back({end - begin, axis.dst, axis.src});
    }
    steps_.run(dst_ + dst, src_ + src, block);
  }

  std::byte *dst_;
  const std::byte *src_;
  Steps steps_;
  SmallVector<Cut, FERRY_MAX_DIMS> cuts_;
  SmallVector<size_t, FERRY_MAX_DIMS> order_; ///< The cuts of several pieces, the fastest changing first.
};

} // namespace

void copy(std::byte *dst, const std::byte *src, const Layout &layout, Simd simd) noexcept {
  const Steps steps(layout, simd);
  const uint64_t elements = elements_in(layout.axes);
  if (const Axis *axis = layout.axes.begin(); steps.conversion.is_copy() && layout.axes.size() == 1 &&
                                              axis->dst == steps.dst_size && axis->src == steps.src_size)
    return copy_host(dst, src, elements * steps.widest());
  if (saturating_product(elements, steps.widest()) > block_bytes)
    return Blocks(dst, src, layout, steps).run();
  Block block;
  for (const Axis &axis : layout.axes)
    if (axis.count > 1)
      block.push_back(axis);
  const DefaultFloatMode mode;
  steps.run(dst, src, block);
}

} // namespace cpu

void copy_on_cpu(std::byte *dst, const std::byte *src, const Layout &layout) noexcept {
  cpu::copy(dst, src, layout, cpu::best_simd());
}

} // namespace ferry
