#include "order/poison.hpp"

namespace ferry {

Failure Poison::find(Range range, bool reads) noexcept {
  if (owner_ && owner_->lost())
    return owner_->failure();
  if (!reads || !any())
    return {};
  const std::lock_guard lock(lock_);
  const auto patch = first_ending_after(patches_, range.begin);
  return patch != patches_.end() && patch->first < range.end ? patch->second.failure : everywhere_;
}

void Poison::add(Range range, const Failure &failure) noexcept {
  const std::lock_guard lock(lock_);
  const Failure no_room = attempt([&] {
    cut(range);
    patches_.emplace(range.begin, Patch{range.end, failure});
  });
  if (no_room)
    everywhere_ = failure;
  any_.store(true, std::memory_order_release);
}

// With no memory to split a patch, its bytes stay poisoned: a false alarm, but never stale data.
void Poison::lift_now(Range range) noexcept {
  const std::lock_guard lock(lock_);
  if (range == Range::everything())
    everywhere_ = {};
  attempt([&] {
    if (everywhere_) {
      patches_.clear();
      patches_.emplace(0, Patch{Range::everything().end, everywhere_});
      everywhere_ = {};
    }
    cut(range);
  });
  any_.store(everywhere_ || !patches_.empty(), std::memory_order_release);
}

void Poison::cut(Range range) {
  auto patch = first_ending_after(patches_, range.begin);
  while (patch != patches_.end() && patch->first < range.end) {
    if (patch->second.end > range.end)
      patches_.emplace(range.end, patch->second);
    if (patch->first < range.begin)
      (patch++)->second.end = range.begin;
    else
      patch = patches_.erase(patch);
  }
}

} // namespace ferry
