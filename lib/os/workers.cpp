#include "os/workers.hpp"

#include "os/cpus.hpp"
#include "os/float_mode.hpp"
#include "os/process.hpp"
#include "support/range.hpp"

#include <map>
#include <sys/mman.h>
#include <system_error>
#include <unistd.h>
#include <utility>

namespace ferry {
namespace {

constexpr std::chrono::seconds idle_life{2};
constexpr std::chrono::milliseconds retry_interval{10};
constexpr size_t stack_bytes = 8 * MiB;

struct AllWorkers {
  size_t cores = cpus().count;
  Workers dispatchers{"ferry-dispatch", 4};
  // More than the cores of a small machine, because these mostly wait for devices.
  Workers copiers{"ferry-copy", std::clamp<size_t>(cores, 8, 16)};
  Workers small_copiers{"ferry-small", copiers.width()};
  // A few cores fill the memory bus.
  Workers assistants{"ferry-assist", std::min<size_t>(cores, 8) - 1, true};
  Workers launchers{"ferry-launch", 16};
  Workers other_cores{"ferry-kernel", cores - 1, true};
  Workers poller{"ferry-progress", 1};
  std::mutex backends_mutex;
  std::map<const void *, Workers> deferred_free;

  std::atomic<size_t> reservations{0};
  std::atomic<int> contexts{0};
  std::atomic<bool> parked{false}; // A thread sleeps until the reservations have ended.
  std::atomic<bool> short_of_threads{false};
};
constinit process::Global<AllWorkers> all;
thread_local constinit Workers *own_set = nullptr;
const SignalMask mask_at_load;
/// Of the user code that the current job has run. Handles that were kept for it are released on its behalf.
thread_local constinit std::optional<SignalMask> users_mask;

/// For a thread that runs kernels. A forked child reuses glibc's stacks, and frees their thread-local blocks:
/// a double free, if the thread was freeing an unloaded kernel's at the fork. User code never runs on these.
struct Stack {
  std::byte guard[64 * KiB], bytes[stack_bytes];
  Workers *set;
  pid_t thread;
  Stack *next;
};

/// A thread cannot unmap its `own` stack, so it leaves that to a later call, which finds that it has gone.
void unmap_stacks(Stack *own) noexcept {
  static constinit std::atomic<Stack *> left{nullptr};
  Stack *next = left.exchange(nullptr);
  if (own)
    own->next = std::exchange(next, own);
  while (Stack *const stack = next) {
    next = std::exchange(stack->next, nullptr);
    if (tgkill(getpid(), stack->thread, 0) != 0 && errno == ESRCH)
      munmap(stack, sizeof *stack);
    else
      while (!left.compare_exchange_weak(stack->next, stack)) {
      }
  }
}

} // namespace

Workers &Workers::dispatchers() { return all->dispatchers; }
Workers &Workers::copiers() { return all->copiers; }
Workers &Workers::small_copiers() { return all->small_copiers; }
Workers &Workers::assistants() { return all->assistants; }
Workers &Workers::launchers() { return all->launchers; }
Workers &Workers::cores() { return all->other_cores; }
Workers &Workers::poller() { return all->poller; }
Workers *Workers::current() noexcept { return own_set; }
SignalMask Workers::callers_mask() noexcept {
  return own_set ? users_mask.value_or(mask_at_load) : SignalMask();
}

Workers &Workers::deferred_free(const void *backend) {
  const std::lock_guard lock(all->backends_mutex);
  return all->deferred_free.try_emplace(backend, "ferry-free", 1).first->second;
}

void Workers::for_each_set(const auto &visit) noexcept {
  AllWorkers *sets = all.peek();
  if (!sets)
    return;
  const auto locked = [&](Workers &set) {
    const std::lock_guard lock(set.mutex_);
    visit(set);
  };
  for (Workers *set : {&sets->poller, &sets->dispatchers, &sets->copiers, &sets->small_copiers,
                       &sets->assistants, &sets->launchers, &sets->other_cores})
    locked(*set);
  const std::lock_guard lock(sets->backends_mutex);
  for (auto &entry : sets->deferred_free)
    locked(entry.second);
}

// The count rises first: a thread that is about to end looks at it after it has counted itself out.
Workers::Reservation::Reservation() { ++all->reservations; }

Workers::Reservation::Reservation(Workers &set) : Reservation() {
  for (Workers *each : {&set, &dispatchers(), &copiers(), &poller()})
    each->ensure_thread();
}

Workers::Reservation::~Reservation() {
  if (--all->reservations == 0 && all->parked && all->parked.exchange(false))
    for_each_set([](Workers &set) { set.job_posted_.notify_all(); });
}

void Workers::count_context(int change) noexcept {
  if ((all->contexts += change) == 0)
    for_each_set([](Workers &set) { set.job_posted_.notify_all(); });
}

void Workers::ensure_thread() {
  if (threads_ != 0 || in_user_code_ != 0)
    return;
  const std::lock_guard lock(mutex_);
  if (const int error = threads_ == 0 ? start_thread() : 0)
    fail(FERRY_ERR_OUT_OF_MEMORY, "cannot start a thread: ", std::generic_category().message(error));
}

void Workers::retry_starting_threads() noexcept {
  if (all->short_of_threads && all->short_of_threads.exchange(false))
    for_each_set([](Workers &set) { set.staff(); });
}

void Workers::stop_all() noexcept {
  for_each_set([](Workers &set) { set.job_posted_.notify_all(); });
  poll_until([] { return all_stopped(false); }, after(process::exit_timeout));
}

bool Workers::all_stopped(bool user_code_too) noexcept {
  size_t running = 0;
  for_each_set(
      [&](Workers &set) { running += set.threads_ + (user_code_too ? set.in_user_code_.load() : 0); });
  return running == 0;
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
  if (jobs_.empty() || idle_ != 0 || threads_ >= width_ || process::stopped() || start_thread() == 0)
    return;
  if (threads_ == 0 && this != &poller() && !all->short_of_threads.exchange(true)) {
    const std::lock_guard lock(poller().mutex_);
    poller().job_posted_.notify_all();
  }
}

int Workers::start_thread() noexcept {
  const process::ForkDelay delay;
  unmap_stacks(nullptr);
  Stack *stack = nullptr;
  if (this == &launchers() || this == &cores()) {
    stack = static_cast<Stack *>(
        mmap(nullptr, sizeof(Stack), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0));
    if (stack == MAP_FAILED)
      return errno;
    mprotect(stack->guard, sizeof stack->guard, PROT_NONE);
    stack->set = this;
  }
  // The thread inherits the mask, so that it never takes a signal meant for the application.
  sigset_t every;
  sigfillset(&every);
  // A blocked fault would end the process, though a runtime may rely on catching it.
  for (const int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS})
    sigdelset(&every, fault);
  const SignalMask before = SignalMask(every).apply();
  const auto body = [](void *set) -> void * { return static_cast<Workers *>(set)->work(), nullptr; };
  const auto body_on_stack = [](void *own) -> void * {
    static_cast<Stack *>(own)->set->work();
    static_cast<Stack *>(own)->thread = gettid();
    return unmap_stacks(static_cast<Stack *>(own)), nullptr;
  };
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  stack ? pthread_attr_setstack(&attributes, stack->bytes, stack_bytes)
        : pthread_attr_setstacksize(&attributes, stack_bytes);
  pthread_t thread;
  const int error = stack ? pthread_create(&thread, &attributes, body_on_stack, stack)
                          : pthread_create(&thread, &attributes, body, this);
  pthread_attr_destroy(&attributes);
  before.apply();
  if (error != 0) {
    if (stack)
      munmap(stack, sizeof *stack);
    return error;
  }
  pthread_setaffinity_np(thread, sizeof cpus().set, &cpus().set);
  pthread_setname_np(thread, name_);
  pthread_detach(thread);
  ++threads_;
  ++idle_;
  return 0;
}

/// Returns false, with the thread counted out, if it is to end.
bool Workers::wait_for_job(std::unique_lock<std::mutex> &lock) noexcept {
  for (const Deadline end = after(idle_life); jobs_.empty() && !process::stopped();) {
    if (this == &poller() && all->short_of_threads) {
      job_posted_.wait_for(lock, retry_interval);
      lock.unlock();
      retry_starting_threads();
      lock.lock();
    } else if (all->contexts != 0 && std::chrono::steady_clock::now() < end) {
      job_posted_.wait_until(lock, end);
    } else {
      all->parked = true;
      if (--threads_ != 0 || all->reservations == 0)
        return false;
      ++threads_;
      job_posted_.wait(lock);
    }
  }
  const bool goes_on = !process::stopped();
  threads_ -= goes_on ? 0 : 1;
  return goes_on;
}

void Workers::work() noexcept {
  const DefaultFloatMode mode;
  own_set = this;
  std::unique_lock lock(mutex_);
  while (wait_for_job(lock)) {
    Job *job = jobs_.pop_front();
    --backlog_;
    --idle_;
    staff();
    lock.unlock();
    job->run();
    users_mask.reset();
    lock.lock();
    ++idle_;
    if (eager_ && jobs_.empty()) {
      lock.unlock();
      spin_briefly([&] { return has_backlog(); });
      if (!spin_briefly([&] { return lock.try_lock(); }))
        lock.lock();
    }
  }
  --idle_;
}

std::optional<Failure> Workers::call_user(const std::function<void()> &code, const SignalMask *mask,
                                          bool needs_spare) noexcept {
  Workers *const set = own_set;
  if (set) {
    const std::lock_guard lock(set->mutex_);
    if (needs_spare && set->threads_ == 1 && set->start_thread() != 0)
      return std::nullopt;
    ++set->in_user_code_;
    --set->threads_;
    set->staff();
  }
  own_set = nullptr;
  const std::optional<SignalMask> before = set && mask ? std::optional(mask->apply()) : std::nullopt;
  Failure thrown;
  try {
    std::optional<DefaultFloatMode> restored_afterwards;
    if (set)
      restored_afterwards.emplace();
    if (!process::stopped())
      code();
  } catch (...) {
    // Not a C++ exception but pthread_exit(), as from Python when it is finalising. Unwinding any
    // further would end the process.
    if (!std::current_exception())
      process::sleep_for_ever();
    thrown = Failure::current();
  }
  if (before)
    users_mask = before->apply();
  own_set = set;
  if (set) {
    std::unique_lock lock(set->mutex_);
    const bool left_behind = process::stopped(); // exit() has gone on without this thread.
    set->threads_ += left_behind ? 0 : 1;
    --set->in_user_code_;
    lock.unlock();
    if (left_behind)
      process::sleep_for_ever();
  }
  return thrown;
}

} // namespace ferry
