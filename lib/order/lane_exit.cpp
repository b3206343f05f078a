// What becomes of queued writes to files when the process exits.
#include "order/held.hpp"

#include <cstdio>

namespace ferry {
namespace {

bool writes_file(Commands commands, Uses uses) noexcept {
  return std::ranges::any_of(uses,
                             [](const Use &use) { return use.poison->of_file() && writes(use.access); }) ||
         (!commands.empty() && std::holds_alternative<Flush>(commands[0].payload));
}

} // namespace

std::vector<Mark> Lane::queued_file_writes() {
  std::vector<Mark> marks;
  const std::lock_guard lock(registry().mutex);
  for (Lane &lane : registry().all) {
    const std::lock_guard notes_lock(lane.notes_lock_);
    for (const Held &operation : lane.held_)
      if (operation.runner != Runner::caller && writes_file(operation.commands, operation.uses))
        marks.push_back({&lane, operation.number});
  }
  return marks;
}

void Lane::finish_file_writes(bool last_chance) noexcept {
  const auto for_vendor = [](const Held &operation) { return needs_vendor(operation.commands); };
  const auto with_vendor = [](const Lane &lane, uint64_t number) {
    return std::min(number, lane.submitted()) > lane.finished();
  };
  const auto may_never_end = [](const Held &operation) {
    return operation.commands.empty() || operation.runner == Runner::dispatcher ||
           operation.runner == Runner::launcher;
  };
  static constinit Deadline last_progress{};
  const auto is_abandoned = [&](Mark mark) {
    // What a vendor was given may well have finished, and need only be looked at.
    constexpr std::chrono::milliseconds time_to_look{100};
    const Deadline now = std::chrono::steady_clock::now();
    if (find_dependency(mark, nullptr, for_vendor))
      return true;
    if (find_dependency(mark, with_vendor, [](const Held &) { return false; }))
      return now - last_progress > time_to_look;
    if (find_dependency(mark, nullptr, may_never_end))
      return now - last_progress > process::exit_timeout;
    last_progress = now; // The library's own copies always end.
    return false;
  };
  attempt([&] {
    if (last_progress == Deadline())
      last_progress = std::chrono::steady_clock::now();
    const Clock *stuck = nullptr;
    for (const Mark mark : queued_file_writes()) {
      if (mark.clock != stuck)
        poll_until([&] { return !mark.pending() || is_abandoned(mark); });
      if (mark.pending())
        stuck = mark.clock;
      else
        last_progress = std::chrono::steady_clock::now();
    }
    if (const size_t left = last_chance ? queued_file_writes().size() : 0)
      std::fputs(concat("gpuferry: the process is exiting with ", left, left == 1 ? " write" : " writes",
                        " to files unfinished, which may be lost; sync the streams first\n")
                     .c_str(),
                 stderr);
  });
}

} // namespace ferry
