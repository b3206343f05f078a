// Points in streams, which cost nothing to make or keep.
#pragma once

#include "os/locks.hpp"
#include "support/small_vector.hpp"

#include <atomic>
#include <cstdint>
#include <functional>
#include <span>

namespace ferry {

/// How far a stream is known to have got. Clocks are never destroyed and never go back, so a mark
/// needs no reference count, and stays finished when its stream is gone.
class Clock {
public:
  [[nodiscard]] uint64_t finished() const noexcept { return finished_.load(std::memory_order_acquire); }

protected:
  void set_finished(uint64_t number) noexcept { finished_.store(number, std::memory_order_release); }

private:
  std::atomic<uint64_t> finished_{0};
};

/// The end of a stream's `number`th operation. Number 0 is no work at all.
struct Mark {
  Clock *clock = nullptr;
  uint64_t number = 0;

  /// Whether the work is not known to have finished.
  [[nodiscard]] bool pending() const noexcept { return number != 0 && clock->finished() < number; }
  bool operator==(const Mark &) const = default;
};

/// Whether waiting for `marks` includes waiting for `mark`.
inline bool implies(std::span<const Mark> marks, Mark mark) noexcept {
  for (const Mark each : marks) // NOLINT(readability-use-anyofallof): that is unrolled, and these are few.
    if (each.clock == mark.clock && each.number >= mark.number)
      return true;
  return false;
}

/// A clock's operations from `after` + 1 to `last`.
struct Stretch {
  Clock *clock;
  uint64_t after;
  uint64_t last;

  [[nodiscard]] bool contains(Mark mark) const noexcept {
    return mark.clock == clock && after < mark.number && mark.number <= last;
  }
};

/// A call's place in the order of calls, by call_epoch. A task's own work has the task's place.
struct Position {
  uint64_t epoch = 0;
  uint64_t nested = 0;        ///< Rises with each task that a task queues.
  uint64_t made = epoch;      ///< When the call was really made, which inside a task is later.
  uint64_t task_made = epoch; ///< The same for the call that queued that task.
  ThreadId thread = this_thread();
};

/// Marks that are all to be waited for.
class Marks : public SmallVector<Mark, 2> {
public:
  /// A mark of a clock that was added lately replaces that one, or is implied by it.
  void add(Mark mark) {
    if (!mark.pending())
      return;
    if (Mark *same = recent(mark.clock))
      same->number = std::max(same->number, mark.number);
    else
      append(mark);
  }

  /// Makes back() a mark of `clock`, if need be one that stands for no work.
  void keep_place(Clock &clock) {
    if (Mark *same = recent(&clock))
      std::swap(*same, back());
    else
      append({&clock, 0});
  }

  /// Leaves the latest pending mark of each clock, in a fixed order.
  void compact() noexcept {
    erase_if([](Mark mark) { return !mark.pending(); });
    if (size() < 2)
      return;
    std::sort(begin(), end(), [](Mark a, Mark b) {
      return a.clock == b.clock ? a.number > b.number : std::less<>()(a.clock, b.clock);
    });
    truncate(std::unique(begin(), end(), [](Mark a, Mark b) { return a.clock == b.clock; }));
  }

private:
  // Only the last few are searched, and the rest compacted when room runs out, so that a mark costs
  // about the same however many streams there are.
  Mark *recent(const Clock *clock) noexcept {
    constexpr ptrdiff_t depth = 4;
    for (Mark *mark = end(); mark != begin() && end() - mark != depth;)
      if ((--mark)->clock == clock)
        return mark;
    return nullptr;
  }

  void append(Mark mark) {
    if (full()) {
      compact();
      reserve(2 * size());
    }
    push_back(mark);
  }
};

} // namespace ferry
