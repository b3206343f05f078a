// Which bytes a failed operation was to write.
#pragma once

#include "driver/health.hpp"
#include "order/mark.hpp"
#include "order/runs.hpp"

#include <map>
#include <optional>

namespace ferry {

/// It is read and changed as operations run, not as they are queued, so the order of hazards holds for it
/// too. Whatever will read it later holds a reference.
class Poison final : public RefCounted {
public:
  /// `owner` is the context that the memory dies with. The caller's own memory has none.
  explicit Poison(Ref<Health> owner = {}) noexcept : owner_(std::move(owner)) {}
  struct OfFile {};
  explicit Poison(OfFile) noexcept : of_file_(true) {}

  [[nodiscard]] bool of_file() const noexcept { return of_file_; }
  static bool any_in_files() noexcept { return poisoned_files_ != 0; }

  [[nodiscard]] const Health *owner() const noexcept { return owner_.get(); }
  [[nodiscard]] bool any() const noexcept { return any_.load(std::memory_order_acquire); }
  /// Whether that is its owner, and there is no poison.
  [[nodiscard]] bool is_clean_memory_of(const Health *context) const noexcept {
    return owner_.get() == context && !any();
  }
  /// Whether any use of any byte is sure to succeed.
  [[nodiscard]] bool clean() const noexcept { return !any() && !(owner_ && owner_->lost()); }

  /// Why that call cannot use those bytes, or success. Without `reads`, only a lost owner counts.
  [[nodiscard]] Failure find(const ByteSet &bytes, bool reads, const Position &call) noexcept;
  /// `origin` is the operation that failed, and `queued` the epoch of its call.
  void add(const ByteSet &bytes, const Failure &failure, Mark origin, uint64_t queued = 0) noexcept;
  /// For bytes that have been overwritten.
  void lift(const ByteSet &bytes) noexcept;

  /// Notes that the caller has been told how those operations ended. Returns whether any had left poison.
  bool acknowledge(std::span<const Stretch> told) noexcept;
  /// For a sync of a buffer's bytes: find(), after which their poison counts as acknowledged.
  [[nodiscard]] Failure report(Range range, bool reads, const Position &call) noexcept;
  /// Lifts the poison for calls after that epoch. Work that was queued earlier still finds it.
  void expire(Range range, bool only_acknowledged, uint64_t epoch) noexcept;

private:
  struct Patch {
    uint64_t end;
    Failure failure;
    Mark origin; ///< Empty once it has been acknowledged.
    uint64_t first_epoch;
    uint64_t last_epoch = UINT64_MAX;
  };

  void update_each(Range range, const auto &change) noexcept;
  // These need the lock.
  /// Splits the patches at the range's ends, calls `change`, and drops expired ones that nobody can see.
  void update(Range range, const auto &change) noexcept;
  void for_each_in(Range range, const auto &visit);

  static inline constinit std::atomic<int> poisoned_files_{0};

  const Ref<Health> owner_;
  const bool of_file_ = false;
  std::atomic<bool> any_{false};
  SpinLock lock_;
  std::map<uint64_t, Patch> patches_;
  std::optional<std::pair<uint64_t, Patch>> overflow_; // Spans the patches that there was no memory for.
  bool any_expired_ = false;
};

} // namespace ferry
