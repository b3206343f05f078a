// Living with the interpreter: the GIL, Ctrl-C, objects that queued work uses, and exit.
#pragma once

#include "library.hpp"

#include <memory>
#include <optional>

namespace ferry::python {

/// Takes the GIL back. A daemon thread that Python ends here, at exit, sleeps instead of unwinding.
void resume(PyThreadState *thread) noexcept;

/// Drops the objects that the library has finished with.
void collect() noexcept;

/// The same from a deleter, if the thread is one of Python's, whether or not it holds the GIL.
void collect_if_python_thread() noexcept;

/// Closing a context frees its memory, which can wait for another library's work. It may be called on any
/// thread, with or without the GIL.
void drop_without_gil(ContextHandle context) noexcept;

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

/// Keeps a Python object alive for the library. Its release function never takes the GIL: it only lists
/// the keeper for collect(), and after the interpreter has begun to exit the object is simply left.
class Keeper {
public:
  /// Calls `make(release, user)`, which makes a handle that uses `object`. The keeper lasts at least as
  /// long as that handle.
  static Keeper &keep(nb::handle object, const auto &make) {
    auto *keeper = new Keeper(object);
    if (const ferry_status status = without_gil([&] { return make(&release, keeper); })) {
      const std::string message = ferry_last_error();
      delete keeper;
      fail(status, message);
    }
    return *keeper;
  }

  /// Says that the object's only use has been queued on `stream`, so that a wait for the stream can drop
  /// it at once, where the release function would come a moment later.
  void lend(const StreamHandle &stream, std::shared_ptr<void> context);

  /// Says that the object is a NumPy array that queued work may write.
  void note_writable() noexcept;
  /// All such arrays that the library still has.
  static nb::list writable_arrays();

  /// A number above those of all loans so far.
  static uint64_t next_loan() noexcept;
  static bool any_loans() noexcept;
  /// The work of the loans before `end` has finished, on one stream or on all of a context's.
  static void end_loans(ferry_stream *stream, uint64_t end);
  static void end_loans(ferry_ctx *context, uint64_t end);

private:
  explicit Keeper(nb::handle object) noexcept : object_(nb::borrow(object)) {}
  static void release(void *user) noexcept;
  static void end_loans(ferry_stream *first, uint64_t end, const auto &goes_on, const auto &chosen);
  friend void collect() noexcept;

  nb::object object_;
  std::shared_ptr<void> context_; // So that the stream is not the last to let go of it.
  StreamHandle stream_;
  uint64_t loan_ = 0;
  Keeper *next_ = nullptr; // Among the released.
  Keeper *next_writable_ = nullptr;
  Keeper **writable_link_ = nullptr; // What points to this one in that list.
};

/// Queues a Python function, for gpuferry._host_functions to run. It is skipped once the interpreter has
/// begun to exit. `object` is Python's Stream: an exception keeps its frames for no longer than that lives.
void queue_function(ferry_stream *stream, nb::handle object, nb::handle function);

/// Has the interpreter tell us when it begins to exit.
void watch_interpreter();

} // namespace ferry::python
