// What the calling thread is in the middle of. In either case, waiting for a stream could wait for that.
#pragma once

#include "memory/pool.hpp"
#include "objects/stream.hpp"

namespace ferry {

struct Caller {
  bool inside_host_function = false;
  Stream *bracketed = nullptr; ///< It holds a reference.

  [[nodiscard]] bool inside_bracket() const noexcept { return bracketed && !bracketed->inherited(); }
};
/// One variable, since finding each costs a call in a shared library.
inline thread_local constinit Caller this_caller;

/// How long an allocation by the calling thread may wait.
inline Pool::WaitPolicy callers_wait_policy() noexcept {
  const Caller caller = this_caller;
  return caller.inside_host_function || caller.inside_bracket() ? Pool::WaitPolicy::brief
                                                                : Pool::WaitPolicy::full;
}

} // namespace ferry
