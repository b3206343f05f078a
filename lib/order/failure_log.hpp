// The failures that a stream has yet to report.
#pragma once

#include "driver/health.hpp"

#include <vector>

namespace ferry {

using ThreadId = const void *;
inline ThreadId this_thread() noexcept { return __builtin_thread_pointer(); }

/// A stream's first failure since its last sync. Events share it, and so keep it after that sync.
class Report final : public RefCounted {
public:
  /// The failure, if it was that of operation `number` or an earlier one.
  Failure up_to(uint64_t number) noexcept {
    const std::lock_guard lock(lock_);
    return number_ <= number ? failure_ : Failure();
  }
  void set(uint64_t number, const Failure &failure) noexcept {
    const std::lock_guard lock(lock_);
    number_ = number;
    failure_ = failure;
  }

private:
  SpinLock lock_;
  uint64_t number_ = 0;
  Failure failure_;
};

class FailureLog {
public:
  FailureLog() { entries_.reserve(1); }

  void add(uint64_t number, const Failure &failure) noexcept;
  /// The first that no sync has reported.
  Failure peek() noexcept;

  /// Reads `queued`, and returns it: the last operation that the sync covers.
  uint64_t begin_sync(const std::atomic<uint64_t> &queued) noexcept;
  /// Ends a sync of the stream, and returns the first failure that it covers.
  Failure take(uint64_t last) noexcept;
  /// The same for a sync of its context. If another thread queued the work, that thread's next event or
  /// sync gets the failure too, or it would take stale results for good ones.
  Failure take_for_context(uint64_t last, ThreadId queuer) noexcept;

  /// For an event.
  Ref<Report> share();
  /// For the end of a stream, so that its events do not learn of the next one's failures. Returns peek().
  Failure reset() noexcept;

private:
  struct Entry {
    uint64_t number;
    Failure failure;
    ThreadId kept_for{}; ///< Set once a context's sync has reported it.
    bool given_to_event = false;
  };

  // These need the lock.
  [[nodiscard]] Failure first(uint64_t last, ThreadId thread = {}) const noexcept;
  void drop(uint64_t last) noexcept;

  SpinLock lock_;
  std::vector<Entry> entries_; // The first failure, and those that a sync under way may leave as the first.
  uint64_t last_synced_ = 0;
  Ref<Report> shared_;
};

} // namespace ferry
