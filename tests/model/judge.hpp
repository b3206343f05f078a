// Compares what the library did with what the model expects, on any thread.
#pragma once

#include "model/model.hpp"

#include <atomic>
#include <functional>

namespace ferry::test::model {

struct Outcome {
  std::string mismatch;    ///< Empty if the library did all that the plan says.
  uint64_t operations = 0; ///< Steps that called the library.
  uint64_t launches = 0;   ///< Among those.
  uint64_t bytes_compared = 0;
  uint64_t failures_seen = 0; ///< Reports of a planted failure.
};

class Judge {
public:
  /// Calls `body`. If it throws a std::runtime_error, and is the first to, that is the mismatch.
  void watch(const std::function<std::string()> &where, const std::function<void()> &body);

  // These throw on a mismatch.
  void compare(ferry_status status, Failures expected);
  /// For a call that this thread has just made, so that the library's message can be added.
  void compare_returned(ferry_status status, Failures expected);
  /// `offset` is only for the message.
  void compare(std::span<const uint8_t> bytes, std::span<const Cell> cells, size_t offset = 0);

  void count_operation() { operations_.fetch_add(1, std::memory_order_relaxed); }
  void count_launch() { launches_.fetch_add(1, std::memory_order_relaxed); }
  [[nodiscard]] bool failed() const { return failed_; }
  /// Once all other threads have ended.
  [[nodiscard]] Outcome outcome() const {
    return {mismatch_, operations_, launches_, bytes_compared_, failures_seen_};
  }

private:
  std::atomic<bool> failed_ = false;
  std::string mismatch_; ///< Written by the thread that sets failed_.
  // Counted without ordering, which would hide the library's races from a thread sanitizer.
  std::atomic<uint64_t> operations_ = 0, launches_ = 0, bytes_compared_ = 0, failures_seen_ = 0;
};

} // namespace ferry::test::model
