// Work that runs on its caller's thread from start to end: blocking calls, and other libraries' work.
#include "order/held.hpp"

#include "support/scope_exit.hpp"

#include <cstring>

namespace ferry {
namespace {

/// Makes the copy on a borrowed queue, which waits for the marks on the device. So the host waits once.
void run_small_copy(const SmallCopy &copy, std::byte *room, const Marks &waits, bool &started) {
  process::check_running();
  const driver::CurrentScope current(&copy.engine.session());
  driver::Channel channel(copy.engine.channels());
  for (const Mark mark : waits)
    if (mark.pending())
      Timeline::of(mark).hold_up(channel.queue(), mark.number);
  Copy ends = copy.ends;
  if (room)
    (copy.to_device() ? ends.src : ends.dst) = {room};
  if (room && copy.to_device())
    std::memcpy(room, copy.ends.src.host, copy.size);
  channel.queue().copy(ends.dst, ends.src, copy.size);
  const bool delivers = room && !copy.to_device();
  started = !delivers;
  channel.finish();
  if (delivers)
    std::memcpy(copy.ends.dst.host, room, copy.size);
}

} // namespace

void Lane::enter(const Program &program, Held &operation, Tally &tally) {
  const Mark mark{this, queued_.load(std::memory_order_relaxed) + 1};
  Claim claim(program.uses);
  waits_.clear();
  claim.prepare(*this, nullptr, waits_);
  operation.waits = waits_;
  operation.number = mark.number;
  if (track())
    trace_queued(program, mark.number, waits_, false);
  claim.commit(mark, awaited_);
  queued_.store(mark.number, std::memory_order_release);
  if (const uint64_t inserted = note_waits(mark.number, false); !operation.uses.empty())
    tally.add_waits(inserted);
  const std::lock_guard lock(notes_lock_);
  held_.push_back(operation);
}

// The call borrows a spare lane, so that it has a mark which other threads' calls can wait for.
Lane::Outcome Lane::run_blocking(const Program &program, Tally &total) {
  Lane &lane = take_spare();
  const ScopeExit give_back([&] { registry().spares.put(lane); });
  Held operation(program.uses, Runner::caller);
  Tally tally;
  lane.enter(program, operation, tally);
  const ScopeExit finish([&] {
    lane.pop_held();
    lane.finish(operation.number);
  });
  // The CPU reads the source of a staged write, so only the host can wait for that.
  const std::optional small = SmallCopy::of(program.commands);
  const driver::Session *const follower =
      small && !(small->staged && small->to_device()) ? &small->engine.session() : nullptr;
  for (Mark mark; (mark = lane.next_wait(operation)).clock; ++operation.waits_met)
    follower &&of(mark).is_of(follower) ? of(mark).wait_until_followable(mark.number)
                                        : of(mark).wait(mark.number);
  std::byte *room = nullptr;
  if (small && small->staged && small->engine.small_ring().prepare(small->engine.session(), small->size))
    room = small->engine.small_ring().take(small->size, {&lane, operation.number}, lane.ring_segment_);
  const bool at_once = small && (room || !small->staged);
  if (!at_once)
    wait_for_all(operation.waits);

  lane.trace_starting(operation.number);
  Outcome outcome{{&lane, operation.number}, find_failure(operation.uses, operation.position)};
  Execution execution;
  execution.started = static_cast<bool>(outcome.failure); // A poisoned input poisons the output.
  if (!outcome.failure)
    outcome.failure = attempt([&] {
      at_once ? run_small_copy(*small, room, operation.waits, execution.started)
              : static_cast<void>(execution.resume(program.commands, nullptr));
    });
  // Those that the copy has followed have ended, but their streams have yet to learn how.
  for (const Mark mark : operation.waits)
    if (!of(mark).poll(mark.number))
      of(mark).wait(mark.number);
  if (const Failure input =
          at_once && outcome.failure ? find_failure(operation.uses, operation.position) : Failure()) {
    outcome.failure = input;
    execution.started = true;
  }
  if (lane.track())
    lane.track()->concluded(operation.number, outcome.failure);
  if (!outcome.failure || execution.started)
    settle(operation.uses, outcome.failure, outcome.mark, operation.position.made);
  if (!outcome.failure) {
    count(program.commands, tally);
    total.include(tally);
  }
  return outcome;
}

void Lane::begin_foreign(Uses uses) {
  auto entered = std::make_unique<Held>(uses, Runner::foreign);
  Held &operation = *entered;
  {
    const std::lock_guard lock(mutex_);
    enter({"foreign work", {}, uses}, operation, tally_);
    static_cast<void>(entered.release()); // NOLINT(bugprone-unused-return-value): the lane has it.
    driven_ = true;
    foreign_until_ = std::max<uint64_t>(foreign_until_, operation.number);
  }
  wait_until_followable(operation.number - 1);
  for (Mark mark; (mark = next_wait(operation)).clock; ++operation.waits_met)
    queue() && shares_session(mark) ? of(mark).wait_until_followable(mark.number)
                                    : of(mark).wait(mark.number);
  follow_all(operation.waits);
  in_bracket_ = true;
  if (const Failure failure = obstacle(operation.uses, operation.position)) {
    end_foreign(failure);
    failure.raise();
  }
  if (!queue())
    return trace_starting(operation.number);
  if (const Failure failure = attempt(
          [&] { Submission(*this).begin(operation.number, unknown_length, operation.uses).hand_over(); })) {
    note_refused(operation.number);
    remove_foreign();
    failure.raise();
  }
}

void Lane::end_foreign(const Failure &outcome) noexcept {
  std::unique_lock lock(mutex_);
  const Held &operation = *held_.front();
  lock.unlock();
  conclude(operation.uses, operation.number, outcome, operation.position);
  remove_foreign();
}

} // namespace ferry
