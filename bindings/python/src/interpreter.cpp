#include "interpreter.hpp"

#include "keeper.hpp"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <pthread.h>
#include <thread>
#include <unistd.h>

namespace ferry::python {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

std::atomic<bool> exiting{false};
std::atomic<int> entering{0};

/// Runs `step`, which needs a live interpreter, unless that has begun to exit. The exit waits for it.
bool unless_exiting(const auto &step) {
  ++entering;
  const bool open = !exiting;
  if (open)
    step();
  --entering;
  return open;
}

void with_gil_if_python_thread(const auto &step) {
  PyGILState_STATE gil{};
  bool locked = false;
  unless_exiting([&] {
    if ((locked = PyGILState_GetThisThreadState() != nullptr))
      gil = PyGILState_Ensure();
  });
  if (!locked)
    return;
  step();
  PyGILState_Release(gil);
}

thread_local bool runs_exit_handlers = false;

// Under the GIL.
uint64_t ticks = 0;
PyObject *function_runner = nullptr;

ferry_status run_function(void *user, ferry_status earlier) {
  PyGILState_STATE gil{};
  if (!unless_exiting([&] { gil = PyGILState_Ensure(); }))
    return FERRY_ERR_DEVICE_LOST;
  // No destructors here: at exit, Python ends this thread by unwinding it without the GIL.
  Blocker::begin();
  auto *job = static_cast<PyObject *>(user);
  PyObject *function = PyTuple_GetItem(job, 0), *stream = PyTuple_GetItem(job, 1);
  PyObject *result = PyObject_CallFunction(function_runner, "OOiy", function, stream,
                                           static_cast<int>(earlier), ferry_last_error());
  const ferry_status status = result == Py_None ? FERRY_OK : FERRY_ERR_INTERNAL;
  if (!result)
    PyErr_WriteUnraisable(function);
  Py_DECREF(job);
  if (result && result != Py_None)
    ferry_set_error(status, PyBytes_AsString(result));
  Py_XDECREF(result);
  Blocker::end();
  PyGILState_Release(gil);
  return status;
}

} // namespace

void sleep_for_ever() noexcept {
  for (;;)
    pause();
}

void resume(PyThreadState *thread) noexcept {
  try {
    PyEval_RestoreThread(thread);
  } catch (...) { // pthread_exit()
    sleep_for_ever();
  }
}

// A wait with a timeout polls, at an eighth of the time that it has lasted. So short work is spun for, and
// the slices grow slowly, which ends the wait within a few percent of the work.
ferry_status wait_for(ferry_event *event, Timeout timeout) {
  constexpr std::chrono::nanoseconds spin = 200us, longest_slice = 20ms;
  if (timeout && !(*timeout >= 0))
    fail(FERRY_ERR_INVALID, text("the timeout is {} s; it must be 0 or more, or None", *timeout));
  const Clock::time_point start = Clock::now();
  const auto waited = [&]() -> std::chrono::nanoseconds { return Clock::now() - start; };
  const auto expired = [&] { return timeout && waited() >= std::chrono::duration<double>(*timeout); };
  for (;;) {
    const ferry_status status = without_gil([&] {
      const std::chrono::nanoseconds until = waited() + longest_slice;
      ferry_status polled = ferry_event_wait(event, 0);
      while (polled == FERRY_ERR_TIMEOUT && waited() < until && !expired()) {
        std::this_thread::yield();
        polled = ferry_event_wait(event, waited() < spin ? 0 : std::min(waited() / 4, longest_slice).count());
      }
      return polled;
    });
    if (status != FERRY_ERR_TIMEOUT)
      return status;
    if (expired())
      fail(status, text("the work has not finished after {} s", *timeout));
    check_signals();
  }
}

// Any wait is refused there, even one for an empty buffer.
ferry_status check_may_wait(ferry_ctx *context) noexcept {
  BufferHandle nothing;
  const ferry_status status = ferry_buffer_wrap(context, nullptr, 0, 0, nullptr, nullptr, nothing.out());
  return status != FERRY_OK ? status : ferry_buffer_sync(nothing, 0, 0, FERRY_IN);
}

uint64_t tick() noexcept { return ++ticks; }

void collect_soon() noexcept {
  const auto soon = [](void *) {
    collect();
    return 0;
  };
  // If Python's list is full, our next call collects.
  unless_exiting([&] { Py_AddPendingCall(soon, nullptr); });
}

void collect_if_python_thread() noexcept {
  if (anything_to_collect())
    with_gil_if_python_thread(collect);
}

void close_without_gil(ContextHandle context) noexcept {
  with_gil_if_python_thread([&] {
    Keeper::abandon_loans(context);
    PyThreadState *const thread = PyEval_SaveThread();
    context = {};
    resume(thread);
  });
}

void note_exit() {
  runs_exit_handlers = true;
  exiting = true;
  without_gil([] {
    while (entering != 0)
      std::this_thread::yield();
    return true;
  });
}

void finish_writes_if_exiting() {
  if (exiting.load(std::memory_order_relaxed) && runs_exit_handlers)
    from_python("gpuferry._exit", "finish_writes")();
}

void queue_function(ferry_stream *stream, nb::handle object, nb::handle function) {
  if (!PyCallable_Check(function.ptr()))
    throw nb::type_error(text("expected a function, but got {!r}", function).c_str());
  if (!function_runner)
    function_runner = from_python("gpuferry._host_functions", "run").release().ptr();
  nb::tuple job = nb::make_tuple(function, nb::weakref(object));
  check(without_gil([&] { return ferry_stream_call(stream, run_function, job.ptr(), nullptr, 0); }));
  job.release();
}

void watch_interpreter() {
  from_python("atexit", "register")(nb::cpp_function(note_exit));
  pthread_atfork(nullptr, nullptr, [] { entering = 0; });
}

} // namespace ferry::python
