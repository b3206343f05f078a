// The ordering engine behind a stream: it enters operations in the trackers, and starts each as soon
// as it may start.
#pragma once

#include "exec/channel.hpp"
#include "order/failure_log.hpp"
#include "order/progress.hpp"
#include "order/work.hpp"

namespace ferry {

struct AllLanes;

/// Lanes are reused and never destroyed, since marks point to them.
class alignas(cache_line) Lane final : public Timeline,
                                       private Continuation,
                                       public Link<Lane>,
                                       public Link<Lane, AllLanes> {
public:
  static Lane &of(Mark mark) noexcept { return static_cast<Lane &>(*mark.clock); }

  /// A lane for a stream of that context: on a new queue, or on one that was `adopted`.
  static Lane &open(driver::Session &session, uint64_t context, std::unique_ptr<driver::Queue> adopted);
  /// For an adopted queue, before any work. `owners` is a second lane on the same vendor's stream, whose
  /// marks stand for the owner's work.
  ///
  /// Only a caller's thread gives work to that stream: by the time a library thread could, the owner may
  /// have queued work that waits for ours, or be capturing. Held work waits for a mark of `owners` that is
  /// made during its call, and then runs on one of `channels`.
  void share_with(Lane &owners, driver::Channels &channels) noexcept;
  /// Once its work has finished. Returns the failure that it had yet to report.
  Failure close() noexcept;

  /// Queues an operation, to follow `after` as well as earlier work on its bytes. It never waits for
  /// earlier work. If it throws, nothing was queued.
  Mark enqueue(Work &work, const Footprint &footprint, Mark after = {});
  /// A short cut for the commonest operation: one vendor call that moves `bytes` between one or two of this
  /// context's allocations, in ranges that were used before or that carry on from the last, with nothing to
  /// wait for. `call` is given the queue and the tally. Returns false, having done nothing, if the operation
  /// needs enqueue().
  template <size_t Count>
  bool repeat(const std::array<Use, Count> &uses, size_t bytes, const auto &call);
  /// Runs an operation on the calling thread and on no stream, after the earlier work on its bytes.
  static void run_blocking(Work &work, const Footprint &footprint, Tally &total);

  /// Queues another library's work, and waits until that may be given to the vendor's queue, which is then
  /// the caller's until end_foreign(). If it throws, there is nothing to end.
  void begin_foreign(const Footprint &footprint);
  void end_foreign(const Failure &outcome) noexcept;

  /// The end of what the owner of an adopted queue has put on it so far. Empty for other lanes.
  Mark owners_tail() noexcept;
  /// The end of the work queued so far.
  Mark tail() noexcept { return {this, queued_.load(std::memory_order_acquire)}; }
  /// See ferry_stream_pending().
  size_t pending() noexcept;
  FailureLog &failures() noexcept { return failures_; }
  /// Of the work since it was opened.
  [[nodiscard]] const Tally &tally() const noexcept { return tally_; }

  /// Adds the work that other contexts' lanes have queued on the buffers of this one.
  static void add_visitors(uint64_t context, Marks &marks);
  /// Whether any of the marks depends, even indirectly, on a host function or a bracket that has not ended.
  static bool behind_host_function(const Marks &marks);

private:
  struct Held;
  struct Visit {
    uint64_t context;
    uint64_t number;
  };

  Lane() = default;
  static Lane &take_spare();

  // These need mutex_.
  [[nodiscard]] bool can_start(const Work &work, uint64_t number) const noexcept;
  void start(Work &work, Uses uses, uint64_t number);
  Held *hold(Work &work, Uses uses, uint64_t number);
  /// Makes the owners' next mark.
  Mark mark_owners_work() noexcept;
  /// After the first held operation has ended. Returns whether a library thread is to go on with the next.
  bool pass_on() noexcept;
  void note_refused(uint64_t number) noexcept;
  /// Throws if the call can still be refused, and returns any later failure.
  Failure submit(Submission &submission, Work &work, Uses uses, uint64_t number);
  [[noreturn]] void refuse(Submission &submission, uint64_t number, const Failure &failure);
  void note_visits(Uses uses, uint64_t number);
  /// Whether an earlier operation is known to wait for the mark, so that waiting again adds nothing.
  [[nodiscard]] bool has_awaited(Mark mark) const noexcept;
  void count_waits(const Marks &waits, Uses uses, Tally &tally) noexcept;
  /// With the records locked, before they show the operation. Foreign work has no `work`.
  void trace_queued(uint64_t number, const Work *work, const Marks &waits, Uses uses, bool held) noexcept;

  void await_turn(const Held &foreign);
  void remove_foreign() noexcept;

  /// Works through the held operations, on a library thread.
  void run() noexcept override;
  bool suspend_for(Held &operation, Workers &workers) noexcept;
  void perform(Held &operation) noexcept;

  /// For work that no vendor's queue takes.
  void trace_starting(uint64_t number) noexcept {
    if (track())
      track()->starting(number, nullptr);
  }
  void trace_concluded(uint64_t number, const Failure &outcome) noexcept {
    if (track())
      track()->concluded(number, outcome);
  }
  void follow_all(const Marks &waits) noexcept;
  [[nodiscard]] Failure obstacle(Uses uses) const noexcept;
  void conclude(Uses uses, uint64_t number, const Failure &outcome) noexcept;

  Mutex mutex_; // Orders the calls that queue work. Taken before any timeline's or record's lock.
  std::atomic<uint64_t> queued_{0};
  Marks waits_;                   // Of the operation that is being queued.
  std::array<Mark, 8> awaited_{}; // Of earlier ones, the latest first.
  Tally tally_;
  List<Held> held_;
  bool driven_ =
      false; // A library thread or a bracket owns the right to submit, or will when a mark moves on.
  bool may_repeat_ = false; // It has a queue, and no log or trace has to see each operation.
  Lane *owners_ = nullptr;
  driver::Channels *channels_ = nullptr;
  Health *health_ = nullptr;
  uint64_t context_ = 0;
  FailureLog failures_;

  SpinLock notes_lock_;
  SmallVector<uint64_t, 2> refused_; // Operations that have a number, but are no work.
  SmallVector<Visit, 2> visits_;
};

template <size_t Count>
[[gnu::always_inline]] inline bool Lane::repeat(const std::array<Use, Count> &uses, size_t bytes,
                                                const auto &call) {
  if (!may_repeat_)
    return false;
  const std::lock_guard lock(mutex_);
  const uint64_t number = queued_.load(std::memory_order_relaxed) + 1;
  if (driven_)
    return false;
  Submission submission(*this); // First, so that no fence can come between the marks that are merged.
  if (!repeat_uses(uses, {this, number}, submission.first_to_share_fence(bytes), health_, queued_))
    return false;
  try {
    call(submission.begin(bytes), tally_);
  } catch (...) {
    waits_.clear();
    refuse(submission, number, Failure::current());
  }
  submission.publish(number);
  tally_.add_waits(0);
  return true;
}

} // namespace ferry
