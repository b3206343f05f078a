// The caller's own code, as a command.
#pragma once

#include "order/caller.hpp"
#include "os/workers.hpp"

namespace ferry {

/// It runs once, even after a failure.
class UserCode {
public:
  struct Invocation {
    Failure input;   ///< A poisoned argument, or a lost context.
    Failure earlier; ///< What the stream has yet to report.
    Mark mark;
    Position position;
  };

  explicit UserCode(bool task) noexcept : is_task(task) {}
  virtual ~UserCode() = default;
  /// Throws its failure. Returns false if it could not start, and is to be tried again.
  virtual bool run(const Invocation &invocation) = 0;

  const bool is_task;
  const SignalMask mask = Workers::callers_mask();
};

} // namespace ferry
