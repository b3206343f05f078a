// The failure that a stream has yet to report.
#pragma once

#include "order/poison.hpp"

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
  void add(uint64_t number, const Failure &failure) noexcept {
    const std::lock_guard lock(lock_);
    if (first_)
      return;
    first_ = failure;
    number_ = number;
    if (shared_)
      shared_->set(number, failure);
  }

  Failure peek() noexcept {
    const std::lock_guard lock(lock_);
    return first_;
  }

  /// For a sync. The caller now knows that raw memory may be stale, so its poison is lifted.
  Failure take() noexcept {
    const std::lock_guard lock(lock_);
    if (first_) {
      shared_ = {};
      raw_poison_->lift(Range::everything());
    }
    return std::exchange(first_, {});
  }

  /// For an event.
  Ref<Report> share() {
    const std::lock_guard lock(lock_);
    if (!shared_) {
      shared_ = make_ref<Report>();
      shared_->set(number_, first_);
    }
    return shared_;
  }

  /// For the end of a stream, so that its events do not learn of the next one's failures.
  Failure reset() noexcept {
    Failure unreported = take();
    const std::lock_guard lock(lock_);
    shared_ = {};
    return unreported;
  }

  /// Untracked memory that failed work on the stream was to write.
  [[nodiscard]] Poison &raw_poison() const noexcept { return *raw_poison_; }

private:
  const Ref<Poison> raw_poison_ = make_ref<Poison>();
  SpinLock lock_;
  Failure first_;
  uint64_t number_ = 0;
  Ref<Report> shared_;
};

} // namespace ferry
