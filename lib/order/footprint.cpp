#include "order/footprint.hpp"

#include "order/lane.hpp"

namespace ferry {

Failure find_failure(Uses uses, uint64_t epoch) noexcept {
  for (const Use &use : uses)
    if (!use.poison->clean())
      if (Failure failure = use.poison->find(use.bytes, reads(use.access), epoch))
        return failure;
  return {};
}

void settle(Uses uses, const Failure &outcome, Mark operation) noexcept {
  for (const Use &use : uses) {
    if (writes(use.access) && outcome)
      use.poison->add(use.bytes, outcome, operation);
    else if (writes(use.access) && !use.sparse)
      use.poison->lift(use.bytes);
  }
}

void Footprint::collect(Marks &waits) const {
  for (const Use &use : uses) {
    const std::lock_guard lock(use.allocation->lock);
    if (!use.overtakes || !Lane::overtake(use, nullptr, waits))
      use.allocation->hazards.collect(use.ordered_bytes(), writes(use.access), waits);
  }
}

// Try-locks are safe in any order. If one fails, or an allocation repeats, lock in address order.
Claim::Claim(Uses uses) : uses_(uses) {
  locked_.reserve(uses.size());
  for (const Use &use : uses) {
    if (!use.allocation->lock.try_lock())
      break;
    locked_.push_reserved(use.allocation);
  }
  if (locked_.size() == uses.size())
    return;
  for (Allocation *allocation : locked_)
    allocation->lock.unlock();
  for (const Use &use : uses.subspan(locked_.size()))
    if (locked_.empty() || locked_.back() != use.allocation)
      locked_.push_reserved(use.allocation);
  std::sort(locked_.begin(), locked_.end(), std::less<>());
  locked_.truncate(std::unique(locked_.begin(), locked_.end()));
  for (Allocation *allocation : locked_)
    allocation->lock.lock();
}

// All uses read the hazards before any reserves room in them. A log is never taken over for memory that
// outlives the context: if the context were lost, each earlier write would have to be seen to fail.
void Claim::prepare(Clock &own, const Health *context, Marks &waits) {
  for (const Use &use : uses_) {
    if (use.overtakes)
      use.overtook = Lane::overtake(use, &own, waits);
    else if (const Mark last = use.allocation->hazards.last_conflict(use.ordered_bytes(), writes(use.access));
             last.clock != &own)
      waits.add(last);
  }
  for (const Use &use : uses_)
    if (!use.overtook)
      use.allocation->hazards.prepare(use.ordered_bytes(), writes(use.access), own, waits,
                                      context && use.poison->owner() == context);
}

void Claim::commit(Mark mark, std::span<const Mark> awaited) noexcept {
  bool owned = true;
  for (const Use &use : uses_) {
    if (!use.overtook && !writes(use.access))
      use.allocation->hazards.commit(use.ordered_bytes(), false, mark);
  }
  for (const Use &use : uses_) {
    if (!use.overtook && writes(use.access))
      use.allocation->hazards.commit(use.ordered_bytes(), true, mark);
    owned = owned && use.allocation->hazards.owned_by(*mark.clock);
  }
  for (const Use &use : owned ? Uses() : uses_)
    if (!use.overtook)
      use.allocation->hazards.tidy(use.ordered_bytes(), mark, awaited);
}

} // namespace ferry
