#include "os/backoff.hpp"

#include "os/cpus.hpp"

#include <algorithm>
#include <thread>

namespace ferry {

using namespace std::chrono_literals;

bool Backoff::spin() const noexcept { return waited() < 40us; }

// After 10 ms, waking from a sleep adds under 1%.
bool Backoff::spin_for_device() const noexcept {
  if (spin())
    return true;
  if (cpus().count < 4 || waited() >= 10ms)
    return false;
  std::this_thread::yield();
  return true;
}

std::chrono::nanoseconds Backoff::interval() const noexcept {
  return std::clamp<std::chrono::nanoseconds>(waited() / 8, 10us, 1ms);
}

void Backoff::pause(Deadline deadline) const noexcept {
  if (waited() < 2us)
    return;
  if (spin())
    std::this_thread::yield();
  else
    std::this_thread::sleep_until(std::min(after(interval()), deadline));
}

} // namespace ferry
