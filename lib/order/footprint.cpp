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

void Claim::lock_in_order(const Use *taken) {
  for (const Use &use : Uses(uses_.data(), taken))
    use.allocation->lock.unlock();
  auto &all = sorted_.emplace();
  for (const Use &use : uses_)
    if (all.empty() || all.back() != use.allocation)
      all.push_back(use.allocation);
  std::sort(all.begin(), all.end(), std::less<>());
  all.truncate(std::unique(all.begin(), all.end()));
  for (Allocation *allocation : all)
    allocation->lock.lock();
}

void Claim::unlock_sorted() noexcept {
  for (Allocation *allocation : *sorted_) // NOLINT(bugprone-unchecked-optional-access)
    allocation->lock.unlock();
}

void Claim::overtake(const Clock &own, Marks &waits) {
  for (const Use &use : uses_)
    use.overtook = use.overtakes && Lane::overtake(use, &own, waits);
}

void Claim::commit_shared(Mark mark, std::span<const Mark> awaited) noexcept {
  for (const bool writing : {false, true})
    for (const Use &use : uses_)
      if (writes(use.access) == writing && !use.overtook)
        use.allocation->hazards.commit(use.ordered_bytes(), writing, mark);
  for (const Use &use : uses_)
    if (!use.overtook)
      use.allocation->hazards.tidy(use.ordered_bytes(), mark, awaited);
}

} // namespace ferry
