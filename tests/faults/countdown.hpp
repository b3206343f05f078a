// Picks the nth occasion, of those on all threads.
#pragma once

#include <atomic>
#include <cstdint>

namespace ferry::test {

/// So that the sweeps' counters order nothing, and hide no race from ThreadSanitizer.
constexpr auto relaxed = std::memory_order_relaxed;

class Countdown {
public:
  /// 0 cancels.
  void start(uint64_t nth) { left_ = nth; }
  [[nodiscard]] bool running() const { return left_.load(relaxed) != 0; }

  /// Counts an occasion, and says whether it is the one.
  bool tick() {
    uint64_t left = left_.load(relaxed);
    while (left != 0 && !left_.compare_exchange_weak(left, left - 1, relaxed)) {
    }
    return left == 1;
  }

private:
  std::atomic<uint64_t> left_{0};
};

} // namespace ferry::test
