// The one policy for waiting on something that can only be polled.
#pragma once

#include <chrono>

namespace ferry {

using Deadline = std::chrono::steady_clock::time_point;

/// Paces one wait: it spins, then yields, then sleeps for longer and longer.
class Backoff {
public:
  /// Passes the time between two polls, but not beyond the deadline.
  void pause(Deadline deadline = Deadline::max()) const noexcept;
  /// For a waiter that can block instead of polling. Returns false when it is time to do so.
  [[nodiscard]] bool spin() const noexcept;
  /// The same for a wait on a device, which goes on polling for longer if there are cores to spare.
  [[nodiscard]] bool spin_for_device() const noexcept;
  /// How long to sleep between polls. It adds at most an eighth to the wait.
  [[nodiscard]] std::chrono::nanoseconds interval() const noexcept;
  [[nodiscard]] std::chrono::nanoseconds waited() const noexcept {
    return std::chrono::steady_clock::now() - start_;
  }

private:
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

/// Polls for about as long as sleeping and waking would take. Returns whether `done` came true.
bool spin_briefly(const auto &done) noexcept {
  for (const Backoff backoff; !done();)
    if (!backoff.spin())
      return false;
  return true;
}

/// Returns whether `done` came true before the deadline.
bool poll_until(const auto &done, Deadline deadline = Deadline::max()) {
  for (const Backoff backoff; !done(); backoff.pause(deadline))
    if (std::chrono::steady_clock::now() >= deadline)
      return false;
  return true;
}

inline Deadline after(std::chrono::nanoseconds time) noexcept {
  const Deadline now = std::chrono::steady_clock::now();
  return time < Deadline::max() - now ? now + time : Deadline::max();
}

} // namespace ferry
