// Puts a device's times on the host's clock.
#pragma once

#include "driver/driver.hpp"

#include <chrono>

namespace ferry {

/// Vendors give only the time between two stamps. So each is measured from the one before, and then moved
/// to lie between the host's times of taking and of reading it. That corrects the offset, and any drift.
class DeviceClock {
public:
  using Time = std::chrono::steady_clock::time_point;
  struct Stamp {
    Stamp() = default;
    /// It is empty if the vendor fails.
    explicit Stamp(driver::Queue &queue) noexcept : taken(std::chrono::steady_clock::now()) {
      attempt([&] { on_device = queue.stamp(); });
    }

    Time taken;
    std::unique_ptr<driver::Stamp> on_device;
  };

  /// For a stamp that is not empty, and has been reached.
  Time read(Stamp stamp) {
    using std::chrono::nanoseconds;
    const std::lock_guard lock(mutex_);
    Time time = stamp.taken;
    if (last_) {
      const nanoseconds later(stamp.on_device->nanoseconds_since(*last_));
      time = last_time_ +
             (later.count() != 0 ? later : -nanoseconds(last_->nanoseconds_since(*stamp.on_device)));
    }
    last_ = std::move(stamp.on_device);
    return last_time_ = std::clamp(time, stamp.taken, std::chrono::steady_clock::now());
  }

private:
  std::mutex mutex_;
  std::unique_ptr<driver::Stamp> last_;
  Time last_time_;
};

} // namespace ferry
