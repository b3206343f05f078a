// State that belongs to one process.
#pragma once

#include <pthread.h>

namespace ferry::python {

/// The process's one `State`. It is never destroyed, since library threads may use it during exit. A forked
/// child gets a new one: the parent's describes the parent's work, and its locks may be held.
template <class State>
State &process_state() {
  static State *state = [] {
    pthread_atfork(nullptr, nullptr, [] { state = new State; });
    return new State;
  }();
  return *state;
}

} // namespace ferry::python
