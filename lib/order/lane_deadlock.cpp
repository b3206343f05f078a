// Waits that could otherwise be waits for oneself: back-pressure, and a task's use of undeclared memory.
#include "order/held.hpp"

#include <unordered_map>

namespace ferry {

// Waits `slack` operations further than it must, so that the next calls need not wait.
[[gnu::noinline]] void Lane::throttle() {
  constexpr uint64_t slack = 512;
  const uint64_t oldest = tail().number - most_unfinished + 1;
  if (!poll(oldest) && this_caller.may_throttle() && stalled_on_ != finished() + 1)
    catch_up({this, oldest + slack}, true);
}

bool Lane::catch_up(Mark mark, bool distrust_foreign) {
  constexpr std::chrono::milliseconds stall_time{100};
  Lane &lane = of(mark);
  while (!lane.poll(mark.number)) {
    Lane *const blocker = find_blocker(mark, distrust_foreign);
    const auto progress = [&] {
      blocker->poll(blocker->submitted());
      return lane.finished() + blocker->finished();
    };
    const uint64_t before = blocker ? progress() : 0;
    const bool known_to_stall = blocker && blocker->stalled_on_ == blocker->finished() + 1;
    if (!known_to_stall && lane.wait_for(mark.number, stall_time))
      break;
    if (blocker && progress() == before) {
      for (Lane *each : {&lane, blocker})
        each->stalled_on_ = each->finished() + 1;
      return false;
    }
  }
  return true;
}

/// A lane with work that the mark depends on, even indirectly, and that the library cannot make finish.
Lane *Lane::find_blocker(Mark mark, bool distrust_foreign) {
  const auto follows_foreign = [](const Lane &lane, uint64_t) {
    return lane.foreign_until_ > lane.finished();
  };
  return find_dependency(mark, distrust_foreign ? +follows_foreign : nullptr, [](const Held &operation) {
    return operation.runner == Runner::foreign || operation.runner == Runner::dispatcher;
  });
}

Lane *Lane::find_dependency(Mark mark, bool (*lane_test)(const Lane &, uint64_t),
                            bool (*test)(const Held &)) {
  std::vector<Mark> unexplored{mark};
  std::unordered_map<Lane *, uint64_t> explored;
  while (!unexplored.empty()) {
    mark = unexplored.back();
    unexplored.pop_back();
    Lane &lane = of(mark);
    uint64_t &seen = explored[&lane];
    if (mark.number <= seen || !mark.pending())
      continue;
    if (lane_test && lane_test(lane, mark.number))
      return &lane;
    const std::lock_guard lock(lane.notes_lock_);
    for (const Held &operation : lane.held_) {
      if (operation.number > mark.number)
        break;
      if (test(operation))
        return &lane;
      if (operation.number > seen)
        unexplored.insert(unexplored.end(), operation.waits.begin(), operation.waits.end());
    }
    seen = mark.number;
  }
  return nullptr;
}

// The hazards remember only the last write of a byte. So the earlier work that a later write hides is found
// among the held operations or, if a vendor has it already, among what the later operation is ordered after.
[[gnu::noinline]] bool Lane::overtake(const Use &use, const Clock *own, Marks &waits) {
  const RunningTask &task = *this_caller.task;
  Marks conflicts;
  use.allocation->hazards.collect(use.ordered_bytes(), writes(use.access), conflicts);
  if (std::all_of(conflicts.begin(), conflicts.end(),
                  [&](Mark mark) { return mark.clock == own || of(mark).submitted() >= mark.number; }))
    return false;
  const auto conflicting = [&](const Use &other) {
    return other.poison == use.poison && other.touched().overlaps(use.touched()) &&
           (writes(use.access) || writes(other.access));
  };
  Marks earlier;
  const auto add_submitted = [&](Mark mark) {
    earlier.add({mark.clock, std::min(mark.number, of(mark).submitted())});
  };
  bool overtaken = false;
  const std::lock_guard lock(registry().mutex);
  for (Lane &lane : registry().all) {
    const std::lock_guard notes_lock(lane.notes_lock_);
    const Held *unvisited = lane.held_.front();
    for (Held &operation : lane.held_) {
      const Mark mark{&lane, operation.number};
      if (&lane == own || mark == task.mark || std::ranges::count(task.enclosing, mark) != 0 ||
          std::none_of(operation.uses.begin(), operation.uses.end(), conflicting))
        continue;
      if (operation.started || std::tie(operation.position.epoch, operation.position.nested) <=
                                   std::tie(task.position.epoch, task.position.nested)) {
        earlier.add(mark);
        continue;
      }
      overtaken = true;
      conflicts.erase_if([&](Mark each) { return each.clock == &lane && each.number >= mark.number; });
      add_submitted(mark);
      for (; unvisited != operation.next; unvisited = unvisited->next)
        std::for_each(unvisited->waits.begin(), unvisited->waits.end(), add_submitted);
      if (&lane != task.mark.clock && !implies(operation.waits, task.mark))
        operation.waits.push_back(task.mark);
    }
  }
  for (const Marks *marks : {&earlier, &conflicts})
    for (const Mark mark : *marks)
      if (overtaken && mark.clock != own)
        waits.add(mark);
  return overtaken;
}

} // namespace ferry
