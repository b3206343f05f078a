// The ordering engine behind a stream: it enters operations in the trackers, and starts each as soon
// as it may start.
#pragma once

#include "core/progress.hpp"
#include "core/report.hpp"
#include "core/work.hpp"

namespace ferry {

struct AllLanes;

/// Lanes are reused and never destroyed, since marks point to them.
class alignas(cache_line) Lane final : public Timeline,
                                       private Continuation,
                                       public Link<Lane>,
                                       public Link<Lane, AllLanes> {
public:
  static Lane &of(Mark mark) noexcept { return static_cast<Lane &>(*mark.clock); }

  /// A lane for a stream of that context.
  static Lane &open(driver::Session &session, uint64_t context);
  /// Once its work has finished. Returns the failure that it had yet to report.
  Failure close() noexcept;

  /// Queues an operation, to follow `after` as well as earlier work on its bytes. It never waits for
  /// earlier work. If it throws, nothing was queued.
  Mark enqueue(Work &work, const Footprint &footprint, Mark after = {});
  /// Runs an operation on the calling thread and on no stream, after the earlier work on its bytes.
  static void run_blocking(Work &work, const Footprint &footprint);

  /// The end of the work queued so far.
  Mark tail() noexcept { return {this, queued_.load(std::memory_order_acquire)}; }
  /// See ferry_stream_pending().
  size_t pending() noexcept;
  FailureLog &failures() noexcept { return failures_; }

  /// Adds the work that other contexts' lanes have queued on the buffers of this one.
  static void add_visitors(uint64_t context, Marks &marks);
  /// Whether any of the marks depends on a host function that has not returned, even indirectly.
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
  /// Throws if the call can still be refused, and returns any later failure.
  Failure submit(Submission &submission, Work &work, Uses uses, uint64_t number);
  [[noreturn]] void refuse(Submission &submission, uint64_t number, const Failure &failure);
  void note_visits(Uses uses, uint64_t number);

  /// Works through the held operations, on a library thread.
  void run() noexcept override;
  bool suspend_for(Held &operation, Workers &workers) noexcept;
  void perform(Held &operation) noexcept;

  void follow_all(const Marks &waits) noexcept;
  [[nodiscard]] Failure obstacle(Uses uses) const noexcept;
  void conclude(Uses uses, uint64_t number, const Failure &outcome) noexcept;

  std::mutex mutex_; // Orders the calls that queue work. Taken before any record's or timeline's lock.
  std::atomic<uint64_t> queued_{0};
  Marks waits_; // Of the operation that is being queued.
  List<Held> held_;
  bool driven_ = false; // A library thread owns the right to submit, or will when a mark moves on.
  Health *health_ = nullptr;
  uint64_t context_ = 0;
  FailureLog failures_;

  SpinLock notes_lock_;
  SmallVector<uint64_t, 2> refused_; // Operations that have a number, but are no work.
  SmallVector<Visit, 2> visits_;
};

} // namespace ferry
