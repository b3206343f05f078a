// Who last wrote each byte of an allocation, and who has read it since.
#pragma once

#include "order/mark.hpp"
#include "support/node_recycler.hpp"
#include "support/range.hpp"

#include <map>

namespace ferry {

/// An operation is entered in steps, so that running out of memory changes nothing: prepare() each of
/// its ranges, commit() its reads, commit() its writes, then tidy() each. The caller provides the lock.
class HazardMap {
public:
  /// Adds to `waits` what the access must wait for, leaving out `own` marks, and makes room for it.
  void prepare(Range range, bool writes, Clock &own, Marks &waits);
  void commit(Range range, bool writes, Mark mark) noexcept;
  /// Drops finished marks and merges equal neighbours.
  void tidy(Range range) noexcept;

  /// Whether the range is the one that was used last, and all unfinished work on it is `own`. Then
  /// repeat() enters the access, in place of the steps above.
  [[nodiscard]] bool can_repeat(Range range, const Clock &own) const noexcept {
    return is_latest(range) && only(own, latest_->second);
  }
  /// The same for a range that was used earlier, or one that carries on from the last. That is then merged
  /// with it, if the two will share a fence, as `own` work does from number `unfenced` on. So a run of small
  /// copies through a buffer keeps one segment for each fence.
  bool find_repeatable(Range range, bool writes, const Clock &own, uint64_t unfenced) noexcept {
    return is_latest(range) ? only(own, latest_->second) : find_elsewhere(range, writes, own, unfenced);
  }
  /// After find_repeatable().
  void repeat(Range range, bool writes, Mark mark) noexcept {
    if (latest_->second.end != range.end)
      extend_latest(range.end);
    repeat(writes, mark);
  }
  void repeat(bool writes, Mark mark) noexcept {
    Segment &segment = latest_->second;
    // There is always room for one reader.
    (writes ? segment.write : *segment.reads.begin()) = mark;
    segment.reads.truncate(segment.reads.begin() + (writes ? 0 : 1));
  }

  /// Adds to `waits` what the access would have to wait for.
  void collect(Range range, bool writes, Marks &waits) const;
  /// Any mark that is pending, or an empty one. Forgets the finished ones that it passes.
  Mark any_pending() noexcept { return segments_.empty() ? Mark() : find_pending(); }
  [[nodiscard]] bool pending_only_on(const Clock *clock) const noexcept;

  [[nodiscard]] size_t segment_count() const noexcept { return segments_.size(); }

private:
  struct Segment {
    uint64_t end;
    Mark write;
    Marks reads;
  };
  /// A key that can move, as long as it passes no other.
  struct Start {
    Start(uint64_t position) noexcept : at(position) {}
    operator uint64_t() const noexcept { return at; }
    mutable uint64_t at;
  };
  using Segments = std::map<Start, Segment, std::less<>, RecyclingAllocator<std::pair<const Start, Segment>>>;
  using Iterator = Segments::iterator;

  [[nodiscard]] bool is_latest(Range range) const noexcept {
    return latest_ != segments_.end() && latest_->first == range.begin && latest_->second.end == range.end;
  }
  static bool only(const Clock &own, const Segment &segment) noexcept {
    const auto harmless = [&](Mark mark) { return mark.clock == &own || !mark.pending(); };
    const auto &[end, write, reads] = segment;
    return harmless(write) && (reads.empty() || (reads.size() == 1 && harmless(reads[0])));
  }
  bool find_elsewhere(Range range, bool writes, const Clock &own, uint64_t unfenced) noexcept;
  void extend_latest(uint64_t end) noexcept {
    latest_->second.end = end;
    if (eroded_ == segments_.end())
      return;
    if (eroded_->second.end == end)
      erase(eroded_);
    else
      eroded_->first.at = end;
  }
  Iterator first_in(Range range) noexcept;
  Iterator split(Iterator segment, uint64_t position);
  Iterator erase(Iterator segment) noexcept;
  void sweep(Range range) noexcept;
  Mark find_pending() noexcept;

  NodeRecycler nodes_;
  Segments segments_{Segments::allocator_type(nodes_)};
  Iterator latest_ = segments_.end(); // Spares the search when one range is used again and again.
  Iterator eroded_ = segments_.end(); // The segment that extend_latest() is to take its bytes from.
  size_t next_sweep_at_ = 0;
};

} // namespace ferry
