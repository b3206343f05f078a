// Which signals a thread blocks.
#pragma once

#include <csignal>
#include <pthread.h>

namespace ferry {

class SignalMask {
public:
  /// The calling thread's.
  SignalMask() noexcept { pthread_sigmask(SIG_SETMASK, nullptr, &blocked_); }
  explicit SignalMask(const sigset_t &blocked) noexcept : blocked_(blocked) {}

  /// Gives it to the calling thread, and returns the one that it replaces.
  SignalMask apply() const noexcept { // NOLINT(modernize-use-nodiscard)
    sigset_t before;
    pthread_sigmask(SIG_SETMASK, &blocked_, &before);
    return SignalMask(before);
  }

private:
  sigset_t blocked_;
};

} // namespace ferry
