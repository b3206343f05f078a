// Waiting for a mark without holding a thread.
#pragma once

#include "order/timeline.hpp"

namespace ferry {

/// How long to sleep between polls of work that has been awaited for `waited`.
std::chrono::nanoseconds poll_interval(std::chrono::nanoseconds waited) noexcept;

/// Allocates what continuations need, so that they cannot fail later. It starts no thread.
void prepare_continuations();

/// A job that carries on when a mark has moved on. It must then look at the mark again.
class Continuation : public Job, private Waiter {
protected:
  ~Continuation() = default;

  /// Returns false if the mark has finished. Otherwise run() will be called on one of `workers`, and
  /// may have been already: the caller must touch this object no more.
  bool suspend_until_finished(Mark mark, Workers &workers) noexcept;
  /// The same, for a mark that has only to be submitted.
  bool suspend_until_submitted(Mark mark, Workers &workers) noexcept;

private:
  void wake() noexcept final { workers_->post(*this); }

  Workers *workers_ = nullptr;
};

} // namespace ferry
