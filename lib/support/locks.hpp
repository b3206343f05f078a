// Locks for the hot path, where std::mutex costs too much or would be shared by unrelated threads.
#pragma once

#include <array>
#include <atomic>
#include <chrono>
#include <cstddef>

namespace ferry {

inline constexpr size_t cache_line = 64;
inline constexpr size_t thread_slots = 16;

/// A number below thread_slots that stays with the calling thread. Threads get them in turn.
size_t thread_slot() noexcept;

/// Polls for about as long as sleeping and waking would take. Returns whether `done` came true.
bool spin_briefly(const auto &done) noexcept {
  using std::chrono::steady_clock;
  for (const auto until = steady_clock::now() + std::chrono::microseconds(50); !done();)
    if (steady_clock::now() > until)
      return false;
  return true;
}

/// For short sections that are rarely contended: one atomic operation in all. A waiter spins, then
/// yields, then sleeps.
class SpinLock {
public:
  void lock() noexcept {
    if (held_.exchange(true, std::memory_order_acquire))
      contend();
  }
  void unlock() noexcept { held_.store(false, std::memory_order_release); }

private:
  void contend() noexcept;

  std::atomic<bool> held_{false};
};

/// For tables that are read often and changed seldom. A reader locks only its own thread's shard.
class ShardedLock {
public:
  SpinLock &for_reading() noexcept { return shards_[thread_slot()].lock; }
  void lock() noexcept {
    for (Shard &shard : shards_)
      shard.lock.lock();
  }
  void unlock() noexcept {
    for (Shard &shard : shards_)
      shard.lock.unlock();
  }

private:
  struct alignas(cache_line) Shard {
    SpinLock lock;
  };
  std::array<Shard, thread_slots> shards_;
};

} // namespace ferry
