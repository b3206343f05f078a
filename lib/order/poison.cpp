#include "order/poison.hpp"

namespace ferry {

void Poison::for_each_in(Range range, const auto &visit) {
  for (auto patch = first_ending_after(patches_, range.begin);
       patch != patches_.end() && patch->first < range.end; ++patch)
    if (!visit(Range{patch->first, patch->second.end}, patch->second))
      return;
  if (overflow_ && range.overlaps({overflow_->first, overflow_->second.end}))
    visit(Range{overflow_->first, overflow_->second.end}, overflow_->second);
}

// With no memory to split a patch, all its bytes stay poisoned: a false alarm, but never stale data.
void Poison::update(Range range, const auto &change) noexcept {
  const auto split_at = [&](uint64_t position) {
    if (const auto patch = first_ending_after(patches_, position);
        patch != patches_.end() && patch->first < position) {
      patches_.emplace(position, patch->second);
      patch->second.end = position;
    }
  };
  attempt([&] {
    if (overflow_) {
      split_at(overflow_->first);
      split_at(overflow_->second.end);
      patches_.insert_or_assign(overflow_->first, overflow_->second);
      patches_.erase(patches_.upper_bound(overflow_->first), patches_.lower_bound(overflow_->second.end));
      overflow_.reset();
    }
    split_at(range.begin);
    split_at(range.end);
  });
  change();
  if (references() == 1 && std::exchange(any_expired_, false))
    std::erase_if(patches_, [](const auto &entry) { return entry.second.last_epoch != UINT64_MAX; });
  const bool any_left = overflow_ || !patches_.empty();
  if (any_.exchange(any_left, std::memory_order_release) != any_left && of_file_)
    poisoned_files_ += any_left ? 1 : -1;
}

void Poison::update_each(Range range, const auto &change) noexcept {
  const std::lock_guard lock(lock_);
  update(range, [&] {
    for_each_in(range, [&](Range bytes, Patch &patch) {
      if (range.contains(bytes))
        change(patch);
      return true;
    });
  });
}

[[gnu::noinline]] Failure Poison::find(const ByteSet &bytes, bool reads, const Position &call) noexcept {
  if (owner_ && owner_->lost())
    return owner_->failure();
  Failure found;
  if (reads && any()) {
    const std::lock_guard lock(lock_);
    for_each_in(bytes.span, [&](Range poisoned, const Patch &patch) {
      // A task stands before the expiry only for a failure that was queued before the task.
      const uint64_t epoch = patch.first_epoch <= call.task_made ? call.epoch : call.made;
      return epoch > patch.last_epoch || !bytes.overlaps(poisoned) || !(found = patch.failure);
    });
  }
  return found;
}

// A new patch starts as the overflow, which update() moves into the map if there is memory for that.
[[gnu::noinline]] void Poison::add(const ByteSet &bytes, const Failure &failure, Mark origin,
                                   uint64_t queued) noexcept {
  const std::lock_guard lock(lock_);
  bytes.for_each([&](Range range) {
    if (overflow_)
      range = {std::min(range.begin, overflow_->first), std::max(range.end, overflow_->second.end)};
    overflow_.emplace(range.begin, Patch{range.end, failure, origin, queued});
    update({}, [] {});
  });
}

[[gnu::noinline]] void Poison::lift(const ByteSet &bytes) noexcept {
  if (!any())
    return;
  const std::lock_guard lock(lock_);
  const auto lift_run = [&](Range range) {
    update(range, [&] {
      for (auto patch = patches_.lower_bound(range.begin);
           patch != patches_.end() && patch->second.end <= range.end;)
        patch = patches_.erase(patch);
    });
  };
  if (!bytes.runs)
    return lift_run(bytes.span);
  Range poisoned{UINT64_MAX, 0}; // The runs beyond it need no visit.
  for_each_in(bytes.span, [&](Range patch, const Patch &) {
    poisoned = {std::min(poisoned.begin, patch.begin), std::max(poisoned.end, patch.end)};
    return true;
  });
  bytes.runs->for_each(poisoned.within(bytes.span), lift_run);
}

bool Poison::acknowledge(std::span<const Stretch> told) noexcept {
  bool found = false;
  update_each(Range::everything(), [&](Patch &patch) {
    if (std::ranges::any_of(told, [&](const Stretch &each) { return each.contains(patch.origin); })) {
      patch.origin = {};
      found = true;
    }
  });
  return found;
}

Failure Poison::report(Range range, bool reads, const Position &call) noexcept {
  Failure failure = find(range, reads, call);
  if (failure && !owner_)
    update_each(range, [](Patch &patch) { patch.origin = {}; });
  return failure;
}

void Poison::expire(Range range, bool only_acknowledged, uint64_t epoch) noexcept {
  update_each(range, [&](Patch &patch) {
    if (!only_acknowledged || !patch.origin.clock) {
      patch.last_epoch = std::min(patch.last_epoch, epoch);
      any_expired_ = true;
    }
  });
}

} // namespace ferry
