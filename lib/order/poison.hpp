// Which bytes of an allocation a failed operation was to write.
#pragma once

#include "driver/health.hpp"
#include "support/range.hpp"

#include <map>

namespace ferry {

/// It is read and changed as operations run, not as they are queued, so the tracker's order holds for
/// it too.
class Poison final : public RefCounted {
public:
  /// `owner` is the context that the memory dies with, if any.
  explicit Poison(Ref<Health> owner = {}) noexcept : owner_(std::move(owner)) {}

  [[nodiscard]] const Health *owner() const noexcept { return owner_.get(); }
  [[nodiscard]] bool of_callers_memory() const noexcept { return !owner_; }
  /// Whether any use of any byte is sure to succeed.
  [[nodiscard]] bool clean() const noexcept { return !any() && !(owner_ && owner_->lost()); }

  /// Why those bytes cannot be used, or success. Without `reads`, only a lost owner counts.
  [[nodiscard]] Failure find(Range range, bool reads) noexcept;
  void add(Range range, const Failure &failure) noexcept;
  void lift(Range range) noexcept {
    if (any())
      lift_now(range);
  }

private:
  struct Patch {
    uint64_t end;
    Failure failure;
  };

  [[nodiscard]] bool any() const noexcept { return any_.load(std::memory_order_acquire); }
  void lift_now(Range range) noexcept;
  void cut(Range range);

  const Ref<Health> owner_;
  std::atomic<bool> any_{false};
  SpinLock lock_;
  std::map<uint64_t, Patch> patches_;
  Failure everywhere_; // Stands in for a patch that there was no memory for.
};

} // namespace ferry
