#include "order/footprint.hpp"

#include "order/raw_poison.hpp"

namespace ferry {

Failure find_failure(Uses uses) noexcept {
  for (const Use &use : uses) {
    if (!use.poison->clean())
      if (Failure failure = use.poison->find(use.bytes, reads(use.access)))
        return failure;
    if (use.across_streams && reads(use.access))
      if (Failure failure = raw_poison::find(use.bytes))
        return failure;
  }
  return {};
}

void settle(Uses uses, const Failure &outcome) noexcept {
  for (const Use &use : uses) {
    if (!writes(use.access))
      continue;
    if (outcome) {
      use.poison->add(use.bytes, outcome);
      if (!use.allocation)
        raw_poison::note(*use.poison);
    } else if (!use.sparse) {
      use.poison->lift(use.bytes);
      if (use.poison->of_callers_memory())
        raw_poison::lift(use.bytes);
    }
  }
}

void Footprint::collect(Marks &waits) const {
  for (const Use &use : uses_) {
    if (use.allocation) {
      const std::lock_guard lock(use.allocation->lock);
      use.allocation->hazards.collect(use.ordered_bytes(), writes(use.access), waits);
    }
  }
}

void Claim::list_records() {
  for (const Use &use : uses_)
    if (use.allocation && (allocations_.empty() || allocations_.back() != use.allocation))
      allocations_.push_back(use.allocation);
  std::sort(allocations_.begin(), allocations_.end(), std::less<>());
  allocations_.truncate(std::unique(allocations_.begin(), allocations_.end()));
}

void Claim::prepare(Clock &own, Marks &waits) {
  for (const Use &use : uses_)
    if (use.allocation)
      use.allocation->hazards.prepare(use.ordered_bytes(), writes(use.access), own, waits);
}

void Claim::commit(Mark mark) noexcept {
  for (const bool writing : {false, true})
    for (const Use &use : uses_)
      if (use.allocation && writes(use.access) == writing)
        use.allocation->hazards.commit(use.ordered_bytes(), writing, mark);
  for (const Use &use : uses_)
    if (use.allocation)
      use.allocation->hazards.tidy(use.ordered_bytes());
}

} // namespace ferry
