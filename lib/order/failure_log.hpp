// The failures that a stream has yet to report.
#pragma once

#include "driver/health.hpp"
#include "order/mark.hpp"

#include <vector>

namespace ferry {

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

  void add(uint64_t number, const Failure &failure, ThreadId queuer) noexcept;
  /// The first that no sync has reported.
  Failure peek() noexcept;

  /// Reads `queued`, and returns it: the last operation that the sync covers.
  uint64_t begin_sync(const std::atomic<uint64_t> &queued) noexcept;
  /// Ends a sync, and returns the first failure that it covers. After a sync of the context, each other
  /// thread whose work failed gets that from its own next sync or event, or it would take stale results for
  /// good.
  Failure take(uint64_t last, bool for_context) noexcept;

  /// For an event.
  Ref<Report> share();
  /// For the end of a stream. Its events do not learn of the next one's failures, and `heir` gets its own.
  void hand_over(FailureLog &heir) noexcept;

private:
  static constexpr size_t most_kept = 1024; ///< Threads may end without asking, so the oldest are dropped.
  struct Entry {
    uint64_t number;
    Failure failure;
    ThreadId queuer;
    bool kept = false; ///< Another thread's sync of the context has reported it, so it is only for `queuer`.
    bool given_to_event = false;
  };

  // These need the lock.
  [[nodiscard]] Entry *first(uint64_t last, ThreadId thread = {}) noexcept;
  static Failure failure_of(const Entry *entry) noexcept { return entry ? entry->failure : Failure(); }

  SpinLock lock_;
  std::vector<Entry> entries_; // Each thread's first failure, and those that a sync may leave as that.
  uint64_t last_synced_ = 0;
  Ref<Report> shared_;
};

} // namespace ferry
