// Living with the interpreter: the GIL, Ctrl-C, host functions, and exit.
#pragma once

#include "library.hpp"

#include <optional>

namespace ferry::python {

/// Takes the GIL back. A daemon thread that Python ends here, at exit, sleeps instead of unwinding.
void resume(PyThreadState *thread) noexcept;

[[noreturn]] void sleep_for_ever() noexcept;

/// Drops the objects that the library has finished with. See Keeper.
void collect() noexcept;
/// These two need no GIL.
bool anything_to_collect() noexcept;
void collect_soon() noexcept;

/// collect() for a deleter, if the thread is one of Python's, whether or not it holds the GIL.
void collect_if_python_thread() noexcept;

/// Closing a context frees its memory, which can wait for another library's work. It may be called on any
/// thread, with or without the GIL.
void close_without_gil(ContextHandle context) noexcept;

/// Called after work has been queued. An exit handler that runs after ours has its writes finished at once.
void finish_writes_if_exiting();

/// Runs `call`, which may not throw, while other threads have the GIL.
auto without_gil(const auto &call) noexcept {
  collect();
  PyThreadState *const thread = PyEval_SaveThread();
  const auto result = call();
  resume(thread);
  return result;
}

/// The same, for a call that may allocate. Garbage cycles may hold the memory, so it gets a second try.
ferry_status allocating(const auto &call) {
  if (const ferry_status status = without_gil(call); status != FERRY_ERR_OUT_OF_MEMORY)
    return status;
  from_python("gpuferry._errors", "report_unseen")(); // Their tracebacks may hold it too.
  from_python("gc", "collect")();
  return without_gil(call);
}

/// Raises what a signal's handler raises, such as KeyboardInterrupt.
inline void check_signals() {
  if (PyErr_CheckSignals() != 0)
    throw nb::python_error();
}

/// In seconds; none means no limit.
using Timeout = std::optional<double>;

/// ferry_event_wait(), without the GIL, and ended by Ctrl-C.
[[nodiscard]] ferry_status wait_for(ferry_event *event, Timeout timeout = {});

/// FERRY_ERR_INVALID inside a host function or a bracket, where this thread may not wait for the library.
[[nodiscard]] ferry_status check_may_wait(ferry_ctx *context) noexcept;

/// A number above all that it has given so far, to tell which of two calls came first. It needs the GIL.
uint64_t tick() noexcept;

/// Queues a Python function, for gpuferry._host_functions to run. It is skipped once the interpreter has
/// begun to exit. `object` is Python's Stream: an exception keeps its frames for no longer than that lives.
void queue_function(ferry_stream *stream, nb::handle object, nb::handle function);

/// Has the interpreter tell us when it begins to exit.
void watch_interpreter();
/// From now on, the library's threads leave the interpreter alone. It is one of the exit handlers.
void note_exit();

} // namespace ferry::python
