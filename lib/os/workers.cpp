#include "os/workers.hpp"

#include "os/float_mode.hpp"
#include "os/locks.hpp"
#include "os/process.hpp"

#include <algorithm>
#include <array>
#include <csignal>
#include <pthread.h>
#include <sched.h>
#include <system_error>
#include <unistd.h>
#include <utility>

namespace ferry {
namespace {

constexpr std::chrono::seconds idle_life{2};
/// How long exit() waits for a thread that is inside a vendor's call.
constexpr std::chrono::seconds stop_patience{5};

size_t usable_cores() noexcept {
  cpu_set_t cores;
  return sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : 1;
}

struct AllWorkers {
  size_t cores = usable_cores();
  Workers dispatchers{"ferry-dispatch", 4};
  // More than the cores of a small machine, because these mostly wait for devices.
  Workers copiers{"ferry-copy", std::clamp<size_t>(cores, 8, 16)};
  // A few cores fill the memory bus.
  Workers assistants{"ferry-assist", std::min<size_t>(cores, 8) - 1};
  Workers launchers{"ferry-launch", 16};
  Workers other_cores{"ferry-kernel", cores - 1, true};
  Workers poller{"ferry-progress", 1};
  struct Janitor : Workers {
    Janitor() noexcept : Workers("ferry-free", 1) {}
  };
  std::array<Janitor, Workers::most_vendors> janitors;
};
constinit process::Global<AllWorkers> all;
thread_local constinit Workers *own_set = nullptr;

[[noreturn]] void sleep_for_ever() noexcept {
  for (;;)
    pause();
}

} // namespace

Workers &Workers::dispatchers() { return all->dispatchers; }
Workers &Workers::copiers() { return all->copiers; }
Workers &Workers::assistants() { return all->assistants; }
Workers &Workers::launchers() { return all->launchers; }
Workers &Workers::cores() { return all->other_cores; }
Workers &Workers::deferred_free(size_t vendor) { return all->janitors[vendor]; }
Workers &Workers::poller() { return all->poller; }
Workers *Workers::current() noexcept { return own_set; }

void Workers::ensure_threads() {
  for (Workers *set : {&dispatchers(), &copiers(), &poller()})
    set->ensure_thread();
}

void Workers::ensure_thread() {
  if (threads_.load(std::memory_order_relaxed) != 0)
    return;
  const std::lock_guard lock(mutex_);
  if (const int error = threads_ == 0 ? start_thread() : 0)
    fail(FERRY_ERR_OUT_OF_MEMORY, "cannot start a thread: ", std::generic_category().message(error));
}

void Workers::stop_all() noexcept {
  AllWorkers *sets = all.peek();
  if (!sets)
    return;
  for (Workers *set : {&sets->poller, &sets->dispatchers, &sets->copiers, &sets->assistants, &sets->launchers,
                       &sets->other_cores})
    set->stop();
  for (Workers &set : sets->janitors)
    set.stop();
}

void Workers::stop() noexcept {
  std::unique_lock lock(mutex_);
  job_posted_.notify_all();
  thread_left_.wait_for(lock, stop_patience, [&] { return threads_ == in_user_code_; });
}

void Workers::post(Job &job) noexcept {
  {
    const std::lock_guard lock(mutex_);
    jobs_.push_back(job);
    ++backlog_;
    staff();
  }
  job_posted_.notify_one();
}

bool Workers::cancel(Job &job) noexcept {
  const std::lock_guard lock(mutex_);
  for (Job &queued : jobs_) {
    if (&queued == &job) {
      jobs_.remove(job);
      --backlog_;
      return true;
    }
  }
  return false;
}

// Starts one thread at most: each thread that takes a job calls this again.
void Workers::staff() noexcept {
  if (!jobs_.empty() && idle_ == 0 && threads_ - in_user_code_ < width_ && !process::stopped())
    start_thread(); // If that fails, the job waits for a thread that exists.
}

int Workers::start_thread() noexcept {
  // The thread inherits the mask, so that it never takes a signal meant for the application.
  sigset_t every, before;
  sigfillset(&every);
  // A blocked fault would end the process, though a host function's runtime may rely on catching it.
  for (const int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS})
    sigdelset(&every, fault);
  pthread_sigmask(SIG_SETMASK, &every, &before);
  const auto body = [](void *set) -> void * {
    static_cast<Workers *>(set)->work();
    return nullptr;
  };
  pthread_t thread;
  const int error = pthread_create(&thread, nullptr, body, this);
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  if (error == 0) {
    pthread_setname_np(thread, name_);
    pthread_detach(thread);
    ++threads_;
    ++idle_;
  }
  return error;
}

void Workers::work() noexcept {
  const DefaultFloatMode mode; // Not that of whichever thread happened to start this one.
  own_set = this;
  std::unique_lock lock(mutex_);
  const auto wanted = [&] { return !jobs_.empty() || process::stopped(); };
  for (;;) {
    if (threads_ - in_user_code_ == 1)
      job_posted_.wait(lock, wanted);
    else if (!job_posted_.wait_for(lock, idle_life, wanted) && threads_ - in_user_code_ > 1)
      break;
    if (process::stopped())
      break;
    if (Job *job = jobs_.pop_front()) {
      --backlog_;
      --idle_;
      staff();
      lock.unlock();
      job->run();
      lock.lock();
      ++idle_;
      if (eager_ && jobs_.empty()) {
        lock.unlock();
        spin_briefly([&] { return has_backlog(); });
        if (!spin_briefly([&] { return lock.try_lock(); }))
          lock.lock();
      }
    }
  }
  --idle_;
  --threads_;
  thread_left_.notify_all();
}

Failure Workers::call_user(void (*function)(void *), void *argument) noexcept {
  // User code that is called from user code is not on a library thread as far as the counts go.
  Workers *const set = std::exchange(own_set, nullptr);
  if (set) {
    const std::lock_guard lock(set->mutex_);
    ++set->in_user_code_;
    set->staff();
    set->thread_left_.notify_all();
  }
  Failure thrown;
  try {
    if (!process::stopped())
      function(argument);
  } catch (...) {
    // Not a C++ exception but pthread_exit(), as from Python when it is finalising. Unwinding any
    // further would end the process.
    if (!std::current_exception())
      sleep_for_ever();
    thrown = Failure::current();
  }
  if (set) {
    std::unique_lock lock(set->mutex_);
    if (process::stopped()) {
      lock.unlock();
      sleep_for_ever(); // exit() has gone on without this thread.
    }
    --set->in_user_code_;
  }
  own_set = set;
  return thrown;
}

} // namespace ferry
