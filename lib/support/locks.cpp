#include "support/locks.hpp"

#include <chrono>
#include <thread>

namespace ferry {

size_t thread_slot() noexcept {
  static constinit std::atomic<size_t> threads_seen{0};
  static thread_local constinit size_t slot = thread_slots;
  if (slot == thread_slots)
    slot = threads_seen.fetch_add(1, std::memory_order_relaxed) % thread_slots;
  return slot;
}

void SpinLock::contend() noexcept {
  constexpr unsigned spins = 100;
  constexpr unsigned yields = 20;
  for (unsigned round = 0;; ++round) {
    if (!held_.load(std::memory_order_relaxed) && !held_.exchange(true, std::memory_order_acquire))
      return;
    if (round >= spins + yields)
      std::this_thread::sleep_for(std::chrono::microseconds(50));
    else if (round >= spins)
      std::this_thread::yield();
#ifdef __x86_64__
    else
      __builtin_ia32_pause();
#endif
  }
}

} // namespace ferry
