// Whether a context has been lost.
#pragma once

#include "os/locks.hpp"
#include "support/error.hpp"
#include "support/ref.hpp"

#include <mutex>

namespace ferry {

/// It outlives the context for as long as anything asks, and so also serves as its identity.
class Health final : public RefCounted {
public:
  explicit Health(std::string device) noexcept : device_(std::move(device)) {}

  [[nodiscard]] bool lost() const noexcept { return lost_.load(std::memory_order_acquire); }
  /// Success while the context is usable.
  [[nodiscard]] Failure failure() const noexcept { return lost() ? failure_ : Failure(); }
  void check() const {
    if (lost())
      failure_.raise();
  }

  /// What it takes to use the device again.
  enum class Cure : uint8_t { new_context, new_process };

  /// Keeps the first cause, and returns FERRY_ERR_DEVICE_LOST with it.
  const Failure &lose(const char *cause, Cure cure = Cure::new_context) noexcept {
    const std::lock_guard lock(lock_);
    if (!lost()) {
      failure_ = {FERRY_ERR_DEVICE_LOST, "the context is lost"};
      attempt([&] {
        failure_ = {FERRY_ERR_DEVICE_LOST,
                    concat("the context on ", device_, " is lost (", cause, "); ",
                           cure == Cure::new_context ? "release it and make another"
                                                     : "only a new process can use the GPU again")};
      });
      lost_.store(true, std::memory_order_release);
    }
    return failure_;
  }

private:
  const std::string device_;
  std::atomic<bool> lost_{false};
  SpinLock lock_;
  Failure failure_;
};

} // namespace ferry
