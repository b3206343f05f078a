// A context's device memory or its pinned memory: the pool, joined to the vendor and to the lanes.
#pragma once

#include "memory/tracked_block.hpp"
#include "order/lane.hpp"

namespace ferry {

class Context;

class Allocator final : private Pool::Supplier, private Job {
public:
  Allocator(Context &context, bool pinned);

  /// The block is free of poison, and idle unless its work is all on `stream`.
  TrackedBlock &take(size_t size, const Clock *stream, Pool::WaitPolicy policy);
  Pool &pool() noexcept { return pool_; }

private:
  /// Asks for another shrink when a busy block has become idle.
  struct Reminder final : Retirement {
    explicit Reminder(Allocator &owner) noexcept : allocator(owner) {}
    void set(Mark mark) noexcept;
    Mark unfinished_work() override { return awaited_mark.pending() ? awaited_mark : Mark(); }
    bool retire(bool may_block) noexcept override;

    Allocator &allocator;
    Mark awaited_mark;
    std::atomic<bool> is_set{false};
  };

  std::unique_ptr<Block> make_block(size_t size) override;
  void shrink_later() noexcept override;
  void relieve() override;
  void poll(Mark mark) noexcept override { Lane::of(mark).poll(mark.number); }
  // With no memory left, giving up on another library's long kernel would mean failing.
  bool wait(Mark mark, bool out_of_memory) override { return Lane::catch_up(mark, !out_of_memory); }
  /// Brings the cache back within its bound.
  void run() noexcept override;

  Context &context_;
  const bool pinned_;
  std::atomic<bool> shrinking_{false};
  Reminder reminder_{*this};
  Pool pool_;
};

/// The calling thread's wait policy. Nothing is freed to make room for `optional` memory.
inline Pool::WaitPolicy callers_wait_policy(bool optional = false) noexcept {
  const Caller &caller = this_caller;
  return {.throttles = caller.may_throttle(), .frees = !optional, .waits = !optional && caller.may_block()};
}

} // namespace ferry
