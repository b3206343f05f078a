// Waiting for a mark without holding a thread.
#pragma once

#include "order/timeline.hpp"

namespace ferry {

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

/// The one way to free something when the work that uses it has finished.
class Retirement : private Continuation {
protected:
  ~Retirement() = default;

  /// Calls retire() once there is no unfinished_work(): at once if it can, and else on one of `workers`.
  void retire_after_work(Workers &workers) noexcept;
  /// Any pending mark, or an empty one. If it throws, it is asked again later.
  virtual Mark unfinished_work() = 0;
  /// If it would have to block and may not, it returns false, and is called again on a library thread.
  virtual bool retire(bool may_block) noexcept = 0;

  /// That of the thread that released the object, if the rest was left to a library thread.
  std::optional<SignalMask> releasers_mask;

private:
  void run() noexcept final { step(true); }
  void step(bool may_block) noexcept;

  Workers *retirers_ = nullptr;
};

} // namespace ferry
