// Living with the interpreter: the GIL, Ctrl-C, objects that queued work uses, and exit.
#pragma once

#include "library.hpp"

#include <optional>

namespace ferry::python {

/// Takes the GIL back. A daemon thread that Python ends here, at exit, sleeps instead of unwinding.
void resume(PyThreadState *thread) noexcept;

/// Drops the objects that the library has finished with.
void collect() noexcept;

/// Runs `call`, which may not throw, while other threads have the GIL.
auto without_gil(const auto &call) noexcept {
  collect();
  PyThreadState *const thread = PyEval_SaveThread();
  const auto result = call();
  resume(thread);
  return result;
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
  void lend(const StreamHandle &stream);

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
  StreamHandle stream_;
  uint64_t loan_ = 0;
  Keeper *next_ = nullptr;
};

/// Queues a Python function as a host function. It is skipped once the interpreter has begun to exit.
void queue_function(ferry_stream *stream, nb::handle function);

/// Has the interpreter tell us when it begins to exit.
void watch_interpreter();

} // namespace ferry::python
