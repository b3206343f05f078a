#include "os/parallel.hpp"

#include "os/locks.hpp"

#include <vector>

namespace ferry {
namespace {

using Body = void (*)(const void *, uint64_t, uint64_t);

/// Each thread starts on a stretch of its own, which keeps its cache warm from one call to the next,
/// and then helps with the others. So one that finds no free core costs nothing.
class Team {
public:
  Team(size_t threads, uint64_t count, uint64_t grain, Body body, const void *data)
      : members_(threads), count_(count), grain_(grain), body_(body), data_(data) {
    const uint64_t pieces = (count - 1) / grain + 1;
    for (size_t index = 0; index < threads; ++index) {
      members_[index].team = this;
      members_[index].next = index == 0 ? 0 : members_[index - 1].end;
      members_[index].end = members_[index].next + pieces / threads + (index < pieces % threads ? 1 : 0);
    }
  }

  void run(Workers &workers) noexcept {
    for (size_t index = 1; index < members_.size(); ++index)
      workers.post(members_[index]);
    work(0);
    size_t started = 0;
    for (size_t index = 1; index < members_.size(); ++index)
      started += workers.cancel(members_[index]) ? 0 : 1;
    const auto all_done = [&] { return members_done_ == started; };
    std::unique_lock lock(mutex_, std::defer_lock);
    if (!spin_briefly([&] { return all_done() && lock.try_lock(); }))
      lock.lock();
    member_done_.wait(lock, all_done);
  }

private:
  struct alignas(cache_line) Member final : Job {
    void run() noexcept override {
      team->work(static_cast<size_t>(this - team->members_.data()));
      const std::lock_guard lock(team->mutex_);
      ++team->members_done_;
      team->member_done_.notify_one();
    }

    Team *team = nullptr;
    std::atomic<uint64_t> next{0};
    uint64_t end = 0;
  };

  void work(size_t own) noexcept {
    for (size_t step = 0; step < members_.size(); ++step) {
      Member &stretch = members_[(own + step) % members_.size()];
      for (uint64_t piece; (piece = stretch.next.fetch_add(1, std::memory_order_relaxed)) < stretch.end;)
        body_(data_, piece * grain_, piece * grain_ + std::min(grain_, count_ - piece * grain_));
    }
  }

  std::vector<Member> members_;
  const uint64_t count_;
  const uint64_t grain_;
  const Body body_;
  const void *const data_;
  std::mutex mutex_;
  std::condition_variable member_done_;
  std::atomic<size_t> members_done_{0};
};

} // namespace

void in_parallel(Workers &workers, uint64_t count, uint64_t grain, Body body, const void *data) noexcept {
  const size_t threads = count == 0 ? 0 : std::min<uint64_t>(workers.width(), (count - 1) / grain) + 1;
  if (threads > 1 && !attempt([&] { Team(threads, count, grain, body, data).run(workers); }))
    return;
  for (uint64_t first = 0, size = 0; first < count; first += size)
    body(data, first, first + (size = std::min(grain, count - first)));
}

} // namespace ferry
