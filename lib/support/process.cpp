#include "support/process.hpp"

#include "support/error.hpp"
#include "support/scope_exit.hpp"
#include "support/workers.hpp"

#include <cstdlib>
#include <pthread.h>
#include <unistd.h>

namespace ferry::process {

constinit std::atomic<uint32_t> detail::epoch{1};
constinit std::atomic<bool> detail::stopped{false};

namespace {

[[gnu::constructor]] void notice_forks() {
  pthread_atfork(nullptr, nullptr, [] { detail::epoch.fetch_add(1, std::memory_order_relaxed); });
}

constinit std::atomic<void (*)() noexcept> exit_step{nullptr};

void take_exit_step() noexcept {
  if (const auto step = exit_step.exchange(nullptr))
    step();
}

// A thread's own destructors are the only code that exit() runs before handlers registered after ours.
[[gnu::constructor]] void notice_main_threads_exit() {
  if (gettid() == getpid()) {
    [[maybe_unused]] thread_local const ScopeExit at_end(take_exit_step);
  }
}

void stop() {
  take_exit_step();
  if (!detail::stopped.exchange(true))
    Workers::stop_all();
}

} // namespace

void fail_stopped() {
  Failure(FERRY_ERR_DEVICE_LOST, "the library has stopped, because the process is exiting").raise();
}

void before_exit(void (*step)() noexcept) noexcept { exit_step = step; }

void stop_first_at_exit() noexcept { std::atexit(stop); }

} // namespace ferry::process
