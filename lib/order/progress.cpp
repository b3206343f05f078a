#include "order/progress.hpp"

#include "os/process.hpp"

#include <sys/prctl.h>

namespace ferry {
namespace {

/// Polls the fences that held work is waiting for, and runs only while there are some. Vendors'
/// callbacks would save the polling, but they may never come after a failure, and can come after exit().
class Poller final : public Job {
public:
  void watch(Waiter &waiter) noexcept {
    const std::lock_guard lock(mutex_);
    arrivals_.push_back(waiter);
    if (std::exchange(running_, true))
      arrived_.notify_one();
    else
      Workers::poller().post(*this);
  }

  void run() noexcept override {
    prctl(PR_SET_TIMERSLACK, 1000UL); // The default of 50 us is longer than the first few sleeps.
    List<Waiter> watched;
    Backoff backoff;
    std::unique_lock lock(mutex_);
    while (!process::stopped() && !(watched.empty() && arrivals_.empty())) {
      const bool arrivals = !arrivals_.empty();
      while (Waiter *waiter = arrivals_.pop_front())
        watched.push_back(*waiter);
      lock.unlock();
      if (wake_finished(watched) || arrivals)
        backoff = {};
      Workers::retry_starting_threads();
      lock.lock();
      if (!watched.empty() && arrivals_.empty())
        arrived_.wait_for(lock, backoff.interval());
    }
    running_ = false;
  }

private:
  static bool wake_finished(List<Waiter> &watched) noexcept {
    bool any = false;
    Mark unfinished; // Many streams often wait for one: its vendor is asked once.
    for (Waiter &waiter : watched) {
      const Mark mark = waiter.awaited;
      if (mark.clock == unfinished.clock && mark.number >= unfinished.number)
        continue;
      if (Timeline::of(mark).poll(mark.number)) {
        watched.remove(waiter);
        waiter.wake();
        any = true;
      } else {
        unfinished = mark;
      }
    }
    return any;
  }

  std::mutex mutex_;
  std::condition_variable arrived_;
  List<Waiter> arrivals_;
  bool running_ = false;
};
constinit process::Global<Poller> poller;

} // namespace

void prepare_continuations() {
  *poller;
  Workers::dispatchers();
}

bool Continuation::suspend_until_submitted(Mark mark, Workers &workers) noexcept {
  awaited = mark;
  workers_ = &workers;
  return mark.pending() && Timeline::of(mark).wake_when_submitted(*this);
}

bool Continuation::suspend_until_finished(Mark mark, Workers &workers) noexcept {
  if (suspend_until_submitted(mark, workers))
    return true;
  if (!mark.pending() || Timeline::of(mark).poll(mark.number))
    return false;
  poller->watch(*this);
  return true;
}

void Retirement::retire_after_work(Workers &workers) noexcept {
  retirers_ = &workers;
  step(false);
}

void Retirement::step(bool may_block) noexcept {
  Workers &workers = *retirers_;
  const auto note_mask = [&] {
    if (!releasers_mask)
      releasers_mask = Workers::callers_mask();
  };
  for (Mark mark; !attempt([&] { mark = unfinished_work(); });) {
    if (mark.number == 0 && retire(may_block))
      return;
    if (mark.number == 0)
      break;
    note_mask();
    if (suspend_until_finished(mark, workers))
      return;
  }
  note_mask();
  workers.post(*this);
}

} // namespace ferry
