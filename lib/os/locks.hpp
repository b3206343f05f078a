// Locks for the hot path, where std::mutex costs too much or would be shared by unrelated threads.
#pragma once

#include "os/backoff.hpp"

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <mutex>

namespace ferry {

inline constexpr size_t cache_line = 64;
inline constexpr size_t thread_slots = 16;

using ThreadId = uint64_t; ///< Threads get them in turn, from 1. Unlike a pthread_t, none is reused.
ThreadId this_thread() noexcept;
inline size_t thread_slot() noexcept { return this_thread() % thread_slots; }

/// For short sections that are rarely contended: one atomic operation in all.
class SpinLock {
public:
  bool try_lock() noexcept { return !held_.exchange(true, std::memory_order_acquire); }
  void lock() noexcept {
    if (!try_lock())
      contend();
  }
  void unlock() noexcept { held_.store(false, std::memory_order_release); }

private:
  void contend() noexcept;

  std::atomic<bool> held_{false};
};

/// For sections that may block: a std::mutex in a tenth of the instructions. It must outlive its users.
class Mutex {
public:
  bool try_lock() noexcept {
    uint32_t expected = unlocked;
    return state_.compare_exchange_strong(expected, locked, std::memory_order_acquire);
  }
  void lock() noexcept {
    if (!try_lock()) [[unlikely]]
      contend();
  }
  void unlock() noexcept {
    if (state_.exchange(unlocked, std::memory_order_release) == awaited) [[unlikely]]
      wake_one();
  }

private:
  enum : uint32_t { unlocked, locked, awaited };
  void contend() noexcept;
  void wake_one() noexcept;

  std::atomic<uint32_t> state_{unlocked};
};

/// A condition variable for a Mutex, which must be held for every call.
class Condition {
public:
  bool wait_until(std::unique_lock<Mutex> &lock, Deadline deadline, const auto &ready) {
    while (!ready())
      if (!sleep(lock, deadline))
        return false;
    return true;
  }
  void notify_all() noexcept;

private:
  /// False if the deadline had passed.
  bool sleep(std::unique_lock<Mutex> &lock, Deadline deadline);

  std::atomic<uint32_t> notifications_{0};
  uint32_t sleepers_ = 0;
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
