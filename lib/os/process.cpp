#include "os/process.hpp"

#include "os/workers.hpp"
#include "support/error.hpp"
#include "support/scope_exit.hpp"

#include <cstdlib>
#include <new>
#include <unistd.h>

namespace ferry::process {

constinit std::atomic<uint32_t> detail::epoch{1}, detail::running_epoch{1};

namespace {

constinit std::atomic<int> forks_under_way{0}, fork_delays{0};

constinit uint32_t first_epoch = 1;

// Each side gives up, because the other may be waiting for it: a library's constructor can fork while it
// holds the loader's lock, and another fork handler can wait for queued work.
constexpr std::chrono::seconds fork_patience{5};

void before_fork() {
  ++forks_under_way;
  poll_until([] { return fork_delays == 0; }, after(fork_patience));
}

void after_fork_in_parent() { --forks_under_way; }

void after_fork_in_child() {
  forks_under_way = fork_delays = 0;
  ++detail::epoch;
  detail::running_epoch = stopped() ? 0 : epoch();
}

// The address differs between two copies of the library in a process, by more than there can be generations.
[[gnu::constructor(101)]] void start_epochs() {
  detail::running_epoch = detail::epoch = first_epoch =
      static_cast<uint32_t>(reinterpret_cast<uintptr_t>(&first_epoch) >> 4 | 1);
  pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
}

constinit std::atomic<void (*)() noexcept> exit_step{nullptr}, stop_step{nullptr};
constinit std::atomic<void (*)(bool) noexcept> finishing_step{nullptr};
constinit std::atomic<pid_t> exiting_thread{0};

void take_exit_steps(bool last_chance) noexcept {
  if (const auto step = finishing_step.load(); step && !stopped())
    step(last_chance);
  if (const auto step = exit_step.exchange(nullptr))
    step();
}

// A thread's own destructors are the only code that exit() runs before handlers registered after ours.
[[gnu::constructor]] void notice_main_threads_exit() {
  if (gettid() == getpid()) {
    [[maybe_unused]] thread_local const ScopeExit at_end([] { take_exit_steps(false); });
  }
}

void stop() {
  take_exit_steps(true);
  if (stopped())
    return;
  exiting_thread = gettid();
  detail::running_epoch = 0;
  Workers::stop_all();
  if (const auto step = stop_step.load())
    step();
}

} // namespace

bool is_own_epoch(uint32_t number) noexcept { return number - first_epoch <= epoch() - first_epoch; }

bool is_exiting_thread() noexcept { return exiting_thread == gettid(); }

void sleep_for_ever() noexcept {
  for (;;)
    pause();
}

void fail_stopped() {
  Failure(FERRY_ERR_DEVICE_LOST, "the library has stopped, because the process is exiting").raise();
}

void abandon(const void *allocation) noexcept {
  struct Entry {
    const void *allocation;
    const Entry *next;
  };
  static constinit std::atomic<const Entry *> newest{nullptr};
  if (Entry *entry = allocation ? new (std::nothrow) Entry{allocation, nullptr} : nullptr)
    entry->next = newest.exchange(entry);
}

void before_exit(void (*step)() noexcept) noexcept { exit_step = step; }

void finish_at_exit(void (*step)(bool) noexcept) noexcept { finishing_step = step; }

void after_stop(void (*step)() noexcept) noexcept { stop_step = step; }

void stop_first_at_exit() noexcept {
  const ForkDelay delay;
  std::atexit(stop);
}

ForkDelay::ForkDelay() noexcept {
  ++fork_delays;
  for (bool patient = true; patient && forks_under_way != 0; ++fork_delays) {
    --fork_delays;
    patient = poll_until([] { return forks_under_way == 0; }, after(fork_patience));
  }
}

ForkDelay::~ForkDelay() {
  if (epoch_ == epoch())
    --fork_delays;
}

} // namespace ferry::process
