// Who last wrote each byte of an allocation, and who has read it since.
#pragma once

#include "core/mark.hpp"
#include "support/node_recycler.hpp"
#include "support/range.hpp"

#include <map>

namespace ferry {

/// An operation is entered in steps, so that running out of memory changes nothing: prepare() each of
/// its ranges, commit() its reads, commit() its writes, then tidy() each. The caller provides the lock.
class Tracker {
public:
  /// Adds to `waits` what the access must wait for, leaving out `own` marks, and makes room for it.
  void prepare(Range range, bool writes, Clock &own, Marks &waits);
  void commit(Range range, bool writes, Mark mark) noexcept;
  /// Drops finished marks and merges equal neighbours.
  void tidy(Range range) noexcept;

  /// Whether the range is the one that was used last, and all unfinished work on it is `own`. Then
  /// repeat() enters the access, in place of the steps above.
  [[nodiscard]] bool can_repeat(Range range, const Clock &own) const noexcept {
    if (latest_ == segments_.end() || latest_->first != range.begin || latest_->second.end != range.end)
      return false;
    const auto harmless = [&](Mark mark) { return mark.clock == &own || !mark.pending(); };
    const auto &[end, write, reads] = latest_->second;
    return harmless(write) && (reads.empty() || (reads.size() == 1 && harmless(*reads.begin())));
  }
  void repeat(bool writes, Mark mark) noexcept {
    Segment &segment = latest_->second;
    segment.reads.clear();
    if (writes)
      segment.write = mark;
    else
      segment.reads.push_back(mark); // There is always room for one.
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
  using Segments =
      std::map<uint64_t, Segment, std::less<>, RecyclingAllocator<std::pair<const uint64_t, Segment>>>;
  using Iterator = Segments::iterator;

  Iterator first_in(Range range) noexcept;
  Iterator split(Iterator segment, uint64_t position);
  Iterator erase(Iterator segment) noexcept;
  void sweep(Range range) noexcept;
  Mark find_pending() noexcept;

  NodeRecycler nodes_;
  Segments segments_{Segments::allocator_type(nodes_)};
  Iterator latest_ = segments_.end(); // Spares the search when one range is used again and again.
  size_t next_sweep_at_ = 0;
};

} // namespace ferry
