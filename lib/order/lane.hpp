// The ordering behind a stream: it finds what each operation waits for, and starts it when it may.
#pragma once

#include "exec/executor.hpp"
#include "order/caller.hpp"
#include "order/failure_log.hpp"
#include "order/progress.hpp"
#include "order/small_ring.hpp"

namespace ferry {

/// One operation: what it does, and to which bytes.
struct Program {
  const char *name; ///< For traces.
  Commands commands;
  Uses uses;
  Mark after{}; ///< What it follows, apart from earlier work on its stream and its bytes.
};

struct AllLanes;

/// Lanes are reused and never destroyed, since marks point to them.
class alignas(cache_line) Lane final : public Timeline,
                                       private Continuation,
                                       public Link<Lane>,
                                       public Link<Lane, AllLanes> {
public:
  /// With this many unfinished operations, submit() waits for the stream to catch up.
  static constexpr uint64_t most_unfinished = 16384;

  static Lane &of(Mark mark) noexcept { return static_cast<Lane &>(*mark.clock); }

  /// A lane for a stream of that engine: on a new queue, or on one that was `adopted`.
  static Lane &open(Engine &engine, std::unique_ptr<driver::Queue> adopted);
  /// For an adopted queue, before any work. `owners` is a second lane on the same vendor's stream, whose
  /// marks stand for the owner's work.
  ///
  /// Only a caller's thread gives work to that stream: by the time a library thread could, the owner may
  /// have queued work that waits for ours, or be capturing. Held work waits for a mark of `owners` that is
  /// made during its call, and then runs on a borrowed queue.
  void share_with(Lane &owners) noexcept;
  /// The caller has been given the vendor's stream, and may begin to capture it at any time.
  void note_exported() noexcept;
  [[nodiscard]] bool exported() const noexcept { return exported_; }
  /// Whether a call must ask the vendor about that before it touches the stream.
  [[nodiscard]] bool may_be_captured() const noexcept { return exported_ && (owners_ || !in_bracket_); }
  /// Once its work has finished. `heir` gets the failures that it had yet to report.
  void close(FailureLog &heir) noexcept;

  /// Queues an operation. If it throws, nothing was queued.
  Mark submit(const Program &program);
  /// The short path of submit(), compiled for its caller's types: one command for the lane's own queue, with
  /// nothing to wait for. Returns false, having done nothing, if the program is not such a one.
  template <class UseList, class Payload>
  bool submit_at_once(const char *name, const UseList &uses, const CommandOf<Payload> &command);

  /// The same for a small write from pageable memory, which passes through the ring. Not inside a task. It
  /// returns an empty mark in place of false.
  Mark write_at_once(const char *name, const Use &source, const Use &target, const Copy &ends, size_t size);

  struct Outcome {
    Mark mark;
    Failure failure;
  };
  /// Runs an operation on the calling thread and on no stream, after the earlier work on its bytes.
  static Outcome run_blocking(const Program &program, Tally &total);

  /// Queues another library's work, and waits until that may be given to the vendor's queue, which is then
  /// the caller's until end_foreign(). If it throws, there is nothing to end.
  void begin_foreign(Uses uses);
  void end_foreign(const Failure &outcome) noexcept;

  /// The end of what the owner of an adopted stream has queued so far. Empty for any other stream.
  Mark owners_tail() noexcept;
  /// The end of the work queued so far.
  Mark tail() noexcept { return {this, queued_.load(std::memory_order_acquire)}; }
  /// The stream's operations so far. A lane's earlier ones were another stream's.
  Stretch history() noexcept { return {this, opened_after_, tail().number}; }
  /// The same, for a sync that is to end with FailureLog::take().
  Stretch begin_sync() noexcept { return {this, opened_after_, failures_.begin_sync(queued_)}; }
  /// See ferry_stream_pending().
  size_t pending() noexcept;
  FailureLog &failures() noexcept { return failures_; }
  /// Of the work since it was opened.
  [[nodiscard]] const Tally &tally() const noexcept { return tally_; }

  /// Adds the work that other contexts' lanes have queued on the buffers of this one.
  static void add_outside_uses(uint64_t context, Marks &marks);
  /// Waits for the mark, and returns true. It gives up if there has been no progress for 100 ms and the mark
  /// depends on user code or an open bracket or, with `distrust_foreign`, on any work of another library.
  static bool catch_up(Mark mark, bool distrust_foreign);
  /// For a running task's use of memory that it has not declared, with the allocation locked. If held work
  /// that was queued after the task conflicts with it, makes that work wait for the task, adds to `waits` the
  /// earlier work that conflicts, and returns true.
  static bool overtake(const Use &use, const Clock *own, Marks &waits);
  /// For a wait that has failed because the process is exiting: returns only once no work touches the
  /// caller's memory, which may be never.
  static void outlast_work() noexcept;
  /// For exit(): waits for the queued writes to files that can end with no vendor. At the `last_chance`, it
  /// says on stderr how many others are left.
  static void finish_file_writes(bool last_chance) noexcept;

private:
  struct Held;
  struct LateOutcome;
  struct Registry;
  /// The last use of a buffer of another context.
  struct OutsideUse {
    uint64_t context;
    uint64_t number;
  };

  Lane() = default;
  static Registry &registry();
  static Lane &take_spare();
  static bool callers_memory_idle(bool ask) noexcept;
  void throttle();
  static Lane *find_blocker(Mark mark, bool distrust_foreign);
  /// A lane with work that the mark depends on, even indirectly, and that one of the tests holds for. The
  /// first is given a lane's last such operation, and the second each that is held.
  static Lane *find_dependency(Mark mark, bool (*lane_test)(const Lane &, uint64_t),
                               bool (*test)(const Held &));
  static std::vector<Mark> queued_file_writes();

  /// Work up to this may follow stores that the library cannot see: a bracket's, or those before an event.
  [[nodiscard]] uint64_t untracked_until() const noexcept {
    return std::max<uint64_t>(foreign_until_, event_wait_until_);
  }
  bool suits_ring(const SmallCopy &copy, Uses uses) noexcept;
  Mark submit_small_copy(const Program &program, const SmallCopy &copy);

  /// Whether the mark's context, or one that it depends on, could be lost without this one.
  [[nodiscard]] bool may_yet_fail(Mark mark) const noexcept;
  /// For work of the lane's queue whose `waits` can all be followed. Returns a mark that must finish first,
  /// or else an empty one, having set `verdict` if the work needs one.
  Mark admit(Uses uses, const Marks &waits, uint64_t number, const Position &call, bool through_ring,
             std::unique_ptr<Verdict> &verdict) noexcept;
  /// With `room`, the one command is a small copy that goes through that part of the ring.
  static void give_to_queue(Submission &submission, Commands commands, Uses uses, uint64_t number,
                            std::byte *room, bool &started) {
    if (room)
      return give_through_ring(submission, commands[0], uses, number, room);
    driver::Queue &queue = submission.begin(number, length_of(commands), uses);
    for (const Command &command : commands)
      ferry::submit(command, queue, started);
  }
  static void give_through_ring(Submission &submission, const Command &command, Uses uses, uint64_t number,
                                std::byte *room);

  // These need mutex_.
  Mark enqueue(const Program &program, Runner runner);
  /// If it returns false, it has queued nothing. `source_written` is then the lane's last write of the
  /// source.
  bool start_small_copy(const Program &program, const SmallCopy &copy, Mark mark, uint64_t &source_written);
  [[nodiscard]] bool needs_admission() const noexcept { return cautious_ || !waits_.empty(); }
  /// admit(), for the operation that is being queued.
  Mark admit_now(Uses uses, uint64_t number, bool through_ring, std::unique_ptr<Verdict> &verdict) noexcept {
    update_caution();
    return admit(uses, waits_, number, this_caller.position(), through_ring, verdict);
  }
  void update_caution() noexcept { cautious_ = first_unconfirmed() != none || first_undelivered() != none; }
  [[nodiscard]] bool is_clear_for(uint64_t number) const noexcept {
    return !(driven_ | cautious_) && number - finished() <= most_unfinished; // One branch for both.
  }
  bool lock_as_owner(const auto &uses) noexcept;
  /// After lock_as_owner(). It unlocks the allocations.
  template <class UseList, class Payload>
  void start_as_owner(const char *name, const UseList &uses, const CommandOf<Payload> &command,
                      uint64_t number);
  [[nodiscard]] bool can_start(Runner runner, uint64_t number) const noexcept;
  void hold(const Program &program, Runner runner, uint64_t number);
  void hand_to_workers() noexcept;
  /// Enters work that runs on its caller's thread.
  void enter(const Program &program, Held &operation, Tally &tally);
  void run_at_once(const Program &program, uint64_t number);
  void start_on_queue(const Program &program, uint64_t number, std::byte *room);
  void start_unconfirmed(const Program &program, uint64_t number, std::byte *room,
                         std::unique_ptr<Verdict> verdict);
  /// While a failure of the vendor's is being handled, and a Submission lives.
  [[noreturn]] void refuse(uint64_t number);
  Mark mark_owners_work() noexcept;
  /// After the first held operation has ended. Returns whether a library thread is to go on with the next.
  bool pass_on() noexcept;
  void note_refused(uint64_t number) noexcept;
  void note_outside_uses(Uses uses, uint64_t number);
  /// Notes waits_ among those of earlier operations, and returns how many are new.
  uint64_t note_waits(uint64_t number, bool for_event) noexcept;
  /// With the allocations locked, before they show the operation.
  void trace_queued(const Program &program, uint64_t number, std::span<const Mark> waits, bool held) noexcept;
  void trace_queued(const char *name, uint64_t number, CommandOf<std::monostate> command) noexcept;

  /// The first mark that the operation has yet to wait for. Once there is none, it has started.
  Mark next_wait(Held &operation) noexcept;
  Held *pop_held() noexcept;
  void remove_foreign() noexcept;

  /// Works through the held operations, on a library thread.
  void run() noexcept override;
  bool suspend_for(Held &operation) noexcept;
  bool suspend_for_ring(Held &operation, uint64_t after) noexcept;
  bool perform(Held &operation) noexcept;

  void trace_starting(uint64_t number) noexcept {
    if (track())
      track()->starting(number, nullptr);
  }
  void follow_all(const Marks &waits) noexcept;
  [[nodiscard]] Failure obstacle(Uses uses, const Position &call) const noexcept;
  void conclude(Uses uses, uint64_t number, const Failure &outcome,
                const Position &call = this_caller.position()) noexcept;

  Mutex mutex_; // Orders the calls that queue work.
  std::atomic<uint64_t> queued_{0};
  Marks waits_;                   // Of the operation that is being queued.
  std::array<Mark, 8> awaited_{}; // Of earlier ones, the latest first.
  Tally tally_;
  bool driven_ = false;     // Only a library thread or a bracket may submit, now or when a mark moves on.
  bool cautious_ = false;   // Some work may be unconfirmed or undelivered.
  size_t ring_segment_ = 0; // For whichever thread may submit.
  std::atomic<bool> exported_{false};
  std::atomic<bool> in_bracket_{false};
  Lane *owners_ = nullptr;
  Engine *engine_ = nullptr;
  const Engine *queues_for_ = nullptr; // The same, if the lane has a vendor's queue.
  const Health *health_ = nullptr;
  uint64_t context_ = 0;
  uint64_t opened_after_ = 0;
  std::atomic<uint64_t> foreign_until_{0};    // Work up to this may depend on another library's.
  std::atomic<uint64_t> event_wait_until_{0}; // The same, for a wait for an event.
  std::atomic<uint64_t> stalled_on_{0};       // The operation that catch_up() last gave up on.
  FailureLog failures_;

  SpinLock notes_lock_; // For the rest, and the waits of held operations. No lock is taken under it.
  List<Held> held_;     // Changed only with mutex_ held too.
  SmallVector<uint64_t, 2> refused_; // Operations that have a number, but are no work.
  SmallVector<OutsideUse, 2> outside_uses_;
};

/// Locks the allocations if the lane owns them all, and they are its context's and free of poison.
[[gnu::always_inline]] inline bool Lane::lock_as_owner(const auto &uses) noexcept {
  size_t locked = 0;
#pragma GCC unroll 2
  for (const Use &use : uses) {
    if (!use.allocation->lock.try_lock()) [[unlikely]]
      break;
    if (!use.allocation->hazards.can_append(*this) || use.context != context_ ||
        !use.poison->is_clean_memory_of(health_)) [[unlikely]] {
      use.allocation->lock.unlock();
      break;
    }
    ++locked;
  }
  if (locked == uses.size()) [[likely]]
    return true;
#pragma GCC unroll 2
  for (const Use &use : uses)
    if (locked != 0 && locked-- != 0)
      use.allocation->lock.unlock();
  return false;
}

// Nothing here takes the address of an argument, so the compiler can keep them in registers.
template <class UseList, class Payload>
[[gnu::always_inline]] inline bool Lane::submit_at_once(const char *name, const UseList &uses,
                                                        const CommandOf<Payload> &command) {
  if (!command.engine || command.engine != queues_for_)
    return false;
  const std::lock_guard lock(mutex_);
  const uint64_t number = queued_.load(std::memory_order_relaxed) + 1;
  if (!is_clear_for(number) || !lock_as_owner(uses)) [[unlikely]]
    return false;
  start_as_owner(name, uses, command, number);
  return true;
}

template <class UseList, class Payload>
[[gnu::always_inline]] inline void Lane::start_as_owner(const char *name, const UseList &uses,
                                                        const CommandOf<Payload> &command, uint64_t number) {
  if (track()) [[unlikely]]
    trace_queued(name, number, {command.engine, command.route, command.bytes, {}, command.counted});
  queued_.store(number, std::memory_order_release); // Before the allocations show the mark to anyone.
#pragma GCC unroll 2
  for (const Use &use : uses) {
    Allocation &allocation = *use.allocation;
    allocation.hazards.append(use.ordered_bytes(), writes(use.access), {this, number});
    allocation.lock.unlock();
  }
  Submission submission(*this);
  bool started = false;
  try {
    ferry::submit(command.payload, command.bytes, submission.begin(number, command.bytes, {}), started);
  } catch (...) {
    waits_.clear();
    if (!started)
      refuse(number);
    conclude(uses, number, Failure::current());
  }
  submission.publish(number);
  if (command.counted)
    tally_.add_copy(command.route, command.bytes);
  tally_.add_waits(0);
}

} // namespace ferry
