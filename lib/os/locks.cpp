#include "os/locks.hpp"

#include <climits>
#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

namespace ferry {
namespace {

void futex(std::atomic<uint32_t> &word, int operation, uint32_t value,
           const timespec *timeout = nullptr) noexcept {
  syscall(SYS_futex, &word, operation, value, timeout);
}

} // namespace

ThreadId this_thread() noexcept {
  static constinit std::atomic<ThreadId> last{0};
  static thread_local constinit ThreadId own = 0;
  return own != 0 ? own : own = ++last;
}

void Mutex::contend() noexcept {
  while (state_.exchange(awaited, std::memory_order_acquire) != unlocked)
    futex(state_, FUTEX_WAIT_PRIVATE, awaited);
}

void Mutex::wake_one() noexcept { futex(state_, FUTEX_WAKE_PRIVATE, 1); }

bool Condition::sleep(std::unique_lock<Mutex> &lock, Deadline deadline) {
  const int64_t left = std::chrono::nanoseconds(deadline - std::chrono::steady_clock::now()).count();
  if (left <= 0)
    return false;
  const timespec timeout{left / std::nano::den, left % std::nano::den};
  const uint32_t seen = notifications_.load(std::memory_order_relaxed);
  ++sleepers_;
  lock.unlock();
  futex(notifications_, FUTEX_WAIT_PRIVATE, seen, &timeout);
  lock.lock();
  --sleepers_;
  return true;
}

void Condition::notify_all() noexcept {
  if (sleepers_ == 0)
    return;
  notifications_.fetch_add(1, std::memory_order_relaxed);
  futex(notifications_, FUTEX_WAKE_PRIVATE, INT_MAX);
}

void SpinLock::contend() noexcept {
  poll_until([&] { return !held_.load(std::memory_order_relaxed) && try_lock(); });
}

} // namespace ferry
