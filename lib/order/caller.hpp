// What the calling thread is in the middle of, and where its calls stand among all calls.
#pragma once

#include "order/footprint.hpp"
#include "os/process.hpp"

#include <vector>

namespace ferry {

/// Advances whenever a task is queued or poison expires, so a call can tell which came first.
inline constinit std::atomic<uint64_t> call_epoch{1};

class RunningTask {
public:
  /// See add_address_uses().
  virtual void add_uses(Range bytes, Access access, uint64_t context, const char *name,
                        Footprint &footprint) = 0;

  Mark mark;
  Position position;
  std::vector<Mark> enclosing; ///< The tasks that it was queued inside, which may be waiting for it.

protected:
  ~RunningTask() = default;
};

/// Inside any of these, waiting for a stream could be waiting for oneself.
struct Caller {
  bool inside_host_function = false;
  RunningTask *task = nullptr;
  const void *bracketed = nullptr; ///< The stream. It holds a reference.
  uint32_t bracketed_in = 0;       ///< The process's epoch, since a bracket does not survive fork().

  [[nodiscard]] bool inside_bracket() const noexcept { return bracketed && bracketed_in == process::epoch(); }
  [[nodiscard]] bool may_block() const noexcept { return !inside_host_function && !inside_bracket(); }
  /// Whether it is slowed down when it runs ahead of a device.
  [[nodiscard]] bool may_throttle() const noexcept { return may_block() && !task; }
  [[nodiscard]] Position position() const noexcept {
    return task ? Position{task->position.epoch, task->position.nested, call_epoch, task->position.made}
                : Position{call_epoch};
  }
};
/// One variable, since finding each costs a call in a shared library.
inline thread_local constinit Caller this_caller;

} // namespace ferry
