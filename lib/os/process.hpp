// The life of the process: fork(), exit() and the cancellation of threads.
#pragma once

#include "os/backoff.hpp"
#include "support/immovable.hpp"

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <memory>
#include <mutex>
#include <pthread.h>

namespace ferry::process {

namespace detail {
[[gnu::visibility("hidden")]] extern constinit std::atomic<uint32_t> epoch, running_epoch;
} // namespace detail

/// Differs between a process and each of its ancestors, and between two copies of the library.
inline uint32_t epoch() noexcept { return detail::epoch.load(std::memory_order_relaxed); }
/// Whether this copy of the library has had that epoch, here or in an ancestor.
bool is_own_epoch(uint32_t number) noexcept;

/// How long exit() waits for work that is under way.
inline constexpr std::chrono::seconds exit_timeout{5};

/// Whether the library has stopped for exit(). It makes no vendor call and runs no user code after that.
inline bool stopped() noexcept { return detail::running_epoch.load(std::memory_order_relaxed) == 0; }
/// Whether that is the present epoch, and the library has not stopped.
inline bool is_running_in(uint32_t number) noexcept {
  return detail::running_epoch.load(std::memory_order_relaxed) == number;
}

/// Whether it is the calling thread that has stopped it.
bool is_exiting_thread() noexcept;
[[noreturn]] void sleep_for_ever() noexcept;

[[noreturn]] void fail_stopped();
inline void check_running() {
  if (stopped())
    fail_stopped();
}

/// For what is not freed because the library has stopped: keeps it reachable, for leak checkers.
void abandon(const void *allocation) noexcept;

/// Makes exit() stop the library before it runs the handlers that exist by now. Call it again after
/// anything that may have added a vendor's.
void stop_first_at_exit() noexcept;

/// Makes exit() call `step` before it stops the library and, if the main thread is the one that exits,
/// before any static destructor. There is room for one.
void before_exit(void (*step)() noexcept) noexcept;
/// The same for a step that ends queued work. It may be called twice, and is told when the library is about
/// to stop.
void finish_at_exit(void (*step)(bool last_chance) noexcept) noexcept;
/// The same, for a step after the library's threads have stopped, and before the vendors' exit handlers.
void after_stop(void (*step)() noexcept) noexcept;

/// Puts off pthread_cancel() while it lives, since unwinding through a call would leave its work half done.
class CancelDelay : Immovable {
public:
  CancelDelay() noexcept { pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &before_); }
  ~CancelDelay() { pthread_setcancelstate(before_, nullptr); }

private:
  int before_;
};

/// Makes fork() wait while it lives. It goes around dlopen(), dlclose(), atexit() and pthread_create(): a
/// child that inherits one of them half done hangs or dies in its own. Holders do not exclude each other.
class ForkDelay : Immovable {
public:
  ForkDelay() noexcept;
  ~ForkDelay();

private:
  const uint32_t epoch_ = epoch();
};

/// Waits for `ready`, which only library threads bring about, or for the deadline. Throws if they have
/// stopped for exit(), since a static destructor may be about to join the calling thread.
void wait(auto &changed, auto &lock, auto ready, Deadline deadline = Deadline::max()) {
  for (;; check_running()) {
    const Deadline until = std::min(deadline, after(std::chrono::milliseconds(500)));
    if (changed.wait_until(lock, until, ready) || until == deadline)
      return;
  }
}

/// Global state, made on first use and never destroyed, so that static destructors can still use it.
/// A forked child gets a new one: the locks and threads of the parent's mean nothing there.
template <class T>
class Global {
public:
  T &operator*() {
    T *value = peek();
    return value ? *value : make();
  }
  T *operator->() { return &**this; }

  /// Null if this process has not used it.
  T *peek() noexcept {
    Instance *instance = instance_.load(std::memory_order_acquire);
    return instance && instance->epoch == epoch() ? &instance->value : nullptr;
  }

private:
  struct Instance {
    uint32_t epoch = process::epoch();
    Instance *parents = nullptr; // Keeps it reachable, for leak checkers.
    T value;
  };

  [[gnu::noinline]] T &make() {
    auto fresh = std::make_unique<Instance>();
    Instance *seen = instance_.load(std::memory_order_acquire);
    while (!seen || seen->epoch != fresh->epoch) {
      fresh->parents = seen;
      if (instance_.compare_exchange_weak(seen, fresh.get(), std::memory_order_acq_rel))
        return fresh.release()->value;
    }
    return seen->value;
  }

  std::atomic<Instance *> instance_{nullptr};
};

} // namespace ferry::process
