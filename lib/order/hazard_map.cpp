#include "order/hazard_map.hpp"

namespace ferry {
namespace {

void add_conflicts(const auto &segment, bool writes, const Clock *own, Marks &waits) {
  if (segment.write.clock != own)
    waits.add(segment.write);
  if (writes)
    for (const Mark &read : segment.reads)
      if (read.clock != own)
        waits.add(read);
}

} // namespace

HazardMap::Iterator HazardMap::first_in(Range range) noexcept {
  if (latest_ != segments_.end() && latest_->first == range.begin)
    return latest_;
  // A batch comes in order, so what it wants next is seldom further than the next segment.
  if (latest_ != segments_.end() && latest_->second.end <= range.begin &&
      (++latest_ == segments_.end() || latest_->second.end > range.begin))
    return latest_;
  return latest_ = first_ending_after(segments_, range.begin);
}

bool HazardMap::find_elsewhere(Range range, bool writes, const Clock &own, uint64_t unfenced) noexcept {
  if (latest_ == segments_.end() || latest_->second.end != range.begin) {
    first_in(range);
    return can_repeat(range, own);
  }
  const auto next = std::next(latest_);
  const bool gap = next == segments_.end() || next->first >= range.end;
  if (!gap && (next->first != range.begin || next->second.end < range.end || !only(own, next->second)))
    return false;
  eroded_ = gap ? segments_.end() : next;
  const auto &[end, write, reads] = latest_->second;
  const auto shares_fence = [&](Mark mark) { return mark.clock == &own && mark.number >= unfenced; };
  const Mark written = gap ? Mark() : next->second.write;
  const bool merges = writes ? shares_fence(write) && reads.empty()
                             : reads.size() == 1 && shares_fence(reads[0]) &&
                                   (written == write || !(written.pending() || write.pending()));
  if (gap || next->second.end != range.end)
    return merges;
  // A run swallows what is left of an earlier one. Slots that are used in turn stay apart.
  if (!merges || end - latest_->first <= range.end - range.begin)
    latest_ = next;
  return true;
}

/// Returns the second half.
HazardMap::Iterator HazardMap::split(Iterator segment, uint64_t position) {
  const auto second = segments_.emplace_hint(std::next(segment), position, segment->second);
  segment->second.end = position;
  return second;
}

HazardMap::Iterator HazardMap::erase(Iterator segment) noexcept {
  if (latest_ == segment)
    latest_ = segments_.end();
  return segments_.erase(segment);
}

// Afterwards, whole segments cover exactly the range, and a reader has its place at the end of each.
void HazardMap::prepare(Range range, bool writes, Clock &own, Marks &waits) {
  auto segment = first_in(range);
  for (uint64_t at = range.begin;; ++segment) {
    if (segment == segments_.end() || segment->first > at) {
      const uint64_t end = segment == segments_.end() ? range.end : std::min(range.end, segment->first.at);
      segment = segments_.emplace_hint(segment, at, Segment{end, {}, {}});
    } else if (segment->first < at) {
      segment = split(segment, at);
    }
    if (segment->second.end > range.end)
      split(segment, range.end);
    if (at == range.begin)
      latest_ = segment;

    add_conflicts(segment->second, writes, &own, waits);
    if (!writes)
      segment->second.reads.keep_place(own);
    at = segment->second.end;
    if (at == range.end)
      return;
  }
}

void HazardMap::commit(Range range, bool writes, Mark mark) noexcept {
  for (auto segment = first_in(range);; ++segment) {
    if (writes) {
      segment->second.write = mark;
      segment->second.reads.clear();
    } else {
      segment->second.reads.back() = mark;
    }
    if (segment->second.end == range.end)
      return;
  }
}

void HazardMap::tidy(Range range) noexcept {
  // Sweeping all of it each time it has doubled keeps the size near the work in flight.
  constexpr size_t slack = 8;
  if (segments_.size() > next_sweep_at_ + slack) {
    sweep(Range::everything());
    next_sweep_at_ = 2 * segments_.size();
    first_in(range); // So that a run can carry on from it.
  } else if (const auto first = first_in(range); first != segments_.end() && first->second.end < range.end) {
    sweep(range);
  }
}

void HazardMap::sweep(Range range) noexcept {
  auto kept = segments_.end();
  for (auto segment = first_in(range); segment != segments_.end() && segment->first < range.end;) {
    auto &[end, write, reads] = segment->second;
    if (!write.pending())
      write = {};
    reads.compact();
    if (write.number == 0 && reads.empty()) {
      segment = erase(segment);
    } else if (kept != segments_.end() && kept->second.end == segment->first && kept->second.write == write &&
               std::equal(reads.begin(), reads.end(), kept->second.reads.begin(), kept->second.reads.end())) {
      kept->second.end = end;
      segment = erase(segment);
    } else {
      kept = segment++;
    }
  }
  next_sweep_at_ = std::min(next_sweep_at_, 2 * segments_.size());
}

void HazardMap::collect(Range range, bool writes, Marks &waits) const {
  for (auto segment = first_ending_after(segments_, range.begin);
       segment != segments_.end() && segment->first < range.end; ++segment)
    add_conflicts(segment->second, writes, nullptr, waits);
}

Mark HazardMap::find_pending() noexcept {
  for (auto segment = segments_.begin(); segment != segments_.end(); segment = erase(segment)) {
    for (Marks &reads = segment->second.reads; !reads.empty(); reads.truncate(&reads.back()))
      if (reads.back().pending())
        return reads.back();
    if (segment->second.write.pending())
      return segment->second.write;
  }
  next_sweep_at_ = 0;
  return {};
}

bool HazardMap::pending_only_on(const Clock *clock) const noexcept {
  const auto elsewhere = [&](Mark mark) { return mark.clock != clock && mark.pending(); };
  return std::none_of(segments_.begin(), segments_.end(), [&](const auto &entry) {
    const Segment &segment = entry.second;
    return elsewhere(segment.write) || std::any_of(segment.reads.begin(), segment.reads.end(), elsewhere);
  });
}

} // namespace ferry
