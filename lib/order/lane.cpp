#include "order/lane.hpp"

#include "driver/profiler.hpp"
#include "os/last_error.hpp"
#include "os/process.hpp"
#include "os/settings.hpp"
#include "os/shelf.hpp"
#include "support/scope_exit.hpp"

#include <optional>
#include <unordered_map>

namespace ferry {

using Kind = Work::Kind;

/// An operation that could not start when it was queued. It holds no buffer: its mark keeps the memory.
struct Lane::Held : Link<Held> {
  Held(std::unique_ptr<Work> held_work, Uses held_uses, const Marks &held_waits, uint64_t held_number)
      : work(std::move(held_work)), waits(held_waits), number(held_number) {
    use_list.reserve(held_uses.size());
    for (const Use &use : held_uses) {
      use_list.push_back(use);
      use.poison->retain();
    }
  }
  ~Held() {
    for (const Use &use : use_list)
      use.poison->release();
  }
  [[nodiscard]] Uses uses() const noexcept { return {use_list.begin(), use_list.size()}; }

  const std::unique_ptr<Work> work; // Null for a blocking call, and for foreign work.
  bool foreign = false;
  SmallVector<Use, 2> use_list;
  const Marks waits;
  size_t waits_met = 0;
  const uint64_t number;
};

namespace {

struct Lanes {
  Shelf<Lane> spares;
  std::mutex mutex;
  List<Lane, AllLanes> all;
};
constinit process::Global<Lanes> lanes;

Workers &workers_for(Kind kind) noexcept {
  return kind == Kind::task     ? Workers::copiers()
         : kind == Kind::launch ? Workers::launchers()
                                : Workers::dispatchers();
}

const char *job_name(Kind kind) noexcept {
  return kind == Kind::native          ? "submit held work"
         : kind == Kind::launch        ? "run kernel"
         : kind == Kind::host_function ? "run host function"
                                       : "run copy or fill";
}

/// Native work that runs on a borrowed queue instead of its stream's.
class Detour final : public WorkOf<Detour> {
public:
  Detour(std::unique_ptr<Work> work, driver::Channels &channels) noexcept
      : WorkOf(work->bytes == unknown_length ? Kind::launch : Kind::task, work->bytes),
        work_(std::move(work)), channels_(channels) {}

  void run(ferry_status) override {
    driver::Channel channel(channels_);
    work_->submit(channel.queue());
    channel.finish();
  }
  [[nodiscard]] const char *name() const noexcept override { return work_->name(); }
  void count(Tally &tally) const noexcept override { work_->count(tally); }

private:
  std::unique_ptr<Work> work_;
  driver::Channels &channels_;
};

} // namespace

Lane &Lane::take_spare() {
  if (Lane *spare = lanes->spares.take())
    return *spare;
  auto *lane = new Lane;
  const std::lock_guard lock(lanes->mutex);
  lanes->all.push_back(*lane);
  return *lane;
}

Lane &Lane::open(driver::Session &session, uint64_t context, std::unique_ptr<driver::Queue> adopted) {
  Lane &lane = take_spare();
  ScopeExit undo([&] { lanes->spares.put(lane); });
  lane.Timeline::open(session, std::move(adopted));
  undo.dismiss();
  lane.health_ = &session.health();
  lane.context_ = context;
  lane.tally_.clear();
  lane.may_repeat_ = lane.queue() && !lane.track() && !settings().debug;
  return lane;
}

void Lane::share_with(Lane &owners, driver::Channels &channels) noexcept {
  owners_ = &owners;
  channels_ = &channels;
}

Failure Lane::close() noexcept {
  {
    const std::lock_guard lock(mutex_); // The thread that finished its last work may still hold this.
    Timeline::close();
    health_ = nullptr;
    owners_ = nullptr;
  }
  Failure unreported = failures_.reset();
  lanes->spares.put(*this);
  return unreported;
}

// ---- On the caller's thread ----

Mark Lane::enqueue(Work &work, const Footprint &footprint, Mark after) {
  const Uses uses = footprint.uses();
  const std::lock_guard lock(mutex_);
  const Mark mark{this, queued_.load(std::memory_order_relaxed) + 1};
  waits_.clear();
  waits_.add(after);
  Held *held = nullptr;
  bool repeated = false;
  {
    Claim claim(uses);
    repeated = work.kind == Kind::native && may_repeat_ && !driven_ && waits_.empty() &&
               claim.repeat(mark, context_, health_);
    if (!repeated) {
      claim.prepare(*this, waits_);
      note_visits(uses, mark.number);
      if (!can_start(work, mark.number))
        held = hold(work, uses, mark.number);
      if (track())
        trace_queued(mark.number, held ? held->work.get() : &work, waits_, uses, held != nullptr);
      claim.commit(mark);
    }
    queued_.store(mark.number, std::memory_order_release); // Before the records show the mark to anyone.
  }
  if (repeated) {
    Submission submission(*this);
    if (const Failure failure = submit(submission, work, {}, mark.number))
      conclude(uses, mark.number, failure);
    submission.publish(mark.number);
  } else if (!held) {
    start(work, uses, mark.number);
  } else {
    if (owners_)
      mark_owners_work();
    held_.push_back(*held);
    if (!std::exchange(driven_, true))
      workers_for(held->work->kind).post(*this);
  }
  (held ? *held->work : work).count(tally_);
  count_waits(waits_, uses, tally_);
  return mark;
}

bool Lane::has_awaited(Mark mark) const noexcept {
  return std::any_of(awaited_.begin(), awaited_.end(), [&](Mark earlier) {
    return earlier.clock == mark.clock && earlier.number >= mark.number;
  });
}

void Lane::count_waits(const Marks &waits, Uses uses, Tally &tally) noexcept {
  uint64_t inserted = 0;
  for (const Mark mark : waits) {
    if (mark.clock == owners_ || has_awaited(mark))
      continue;
    ++inserted;
    auto *slot = std::find_if(awaited_.begin(), awaited_.end() - 1,
                              [&](Mark earlier) { return earlier.clock == mark.clock; });
    std::move_backward(awaited_.begin(), slot, slot + 1);
    awaited_.front() = mark;
  }
  if (!uses.empty())
    tally.add_waits(inserted);
}

Lane::Held *Lane::hold(Work &work, Uses uses, uint64_t number) {
  Workers::ensure_threads();
  std::unique_ptr<Work> kept = work.move_to_heap();
  if (owners_) {
    waits_.add({owners_, owners_->tail().number + 1}); // It is made once nothing can fail.
    if (work.kind == Kind::native)
      kept = std::make_unique<Detour>(std::move(kept), *channels_);
  }
  workers_for(kept->kind).ensure_thread();
  return new Held(std::move(kept), uses, waits_, number);
}

Mark Lane::mark_owners_work() noexcept {
  const Mark mark{owners_, ++owners_->queued_};
  Submission(*owners_).publish(mark.number);
  return mark;
}

Mark Lane::owners_tail() noexcept {
  if (!owners_)
    return {};
  const std::lock_guard lock(mutex_);
  return mark_owners_work();
}

bool Lane::can_start(const Work &work, uint64_t number) const noexcept {
  const bool native = work.kind == Kind::native;
  if (driven_ || !(native || (work.kind == Kind::quick && !owners_ && finished() == number - 1)))
    return false;
  return std::all_of(waits_.begin(), waits_.end(), [&](Mark mark) {
    return !mark.pending() || (native && can_follow(mark) && Timeline::of(mark).submitted() >= mark.number);
  });
}

void Lane::start(Work &work, Uses uses, uint64_t number) {
  if (work.kind != Kind::native) {
    trace_starting(number);
    const Failure failure = obstacle(uses);
    conclude(uses, number, failure ? failure : attempt([&] { work.run(FERRY_OK); }));
    finish(number);
    return;
  }
  follow_all(waits_);
  const Failure failure = obstacle(uses);
  Submission submission(*this);
  conclude(uses, number, failure ? failure : submit(submission, work, uses, number));
  submission.publish(number);
}

inline Failure Lane::submit(Submission &submission, Work &work, Uses uses, uint64_t number) {
  Failure failure = attempt([&] { work.submit(submission.begin(number, work.bytes, uses)); });
  if (failure && !work.started)
    refuse(submission, number, failure);
  return failure;
}

// Its mark stays in the trackers, where it stands for the work that it would have followed.
void Lane::refuse(Submission &submission, uint64_t number, const Failure &failure) {
  trace_concluded(number, failure);
  submission.publish_nothing(number, waits_.empty());
  note_refused(number);
  failure.raise();
}

void Lane::note_refused(uint64_t number) noexcept {
  const std::lock_guard lock(notes_lock_);
  refused_.erase_if([&](uint64_t earlier) { return earlier <= finished(); });
  attempt([&] { refused_.push_back(number); }); // Or pending() is one too high for a while.
}

size_t Lane::pending() noexcept {
  const uint64_t queued = tail().number;
  poll(queued);
  const std::lock_guard lock(notes_lock_);
  const uint64_t done = std::min(queued, finished());
  const auto counted = [&](uint64_t number) { return done < number && number <= queued; };
  return queued - done - static_cast<size_t>(std::count_if(refused_.begin(), refused_.end(), counted));
}

void Lane::run_blocking(Work &work, const Footprint &footprint, Tally &total) {
  // A lane to itself gives the call a mark, which calls on other threads can wait for.
  Lane &lane = take_spare();
  const ScopeExit give_back([&] { lanes->spares.put(lane); });
  const Uses uses = footprint.uses();
  const Mark mark{&lane, lane.queued_ + 1};
  std::optional<Held> entry;
  Tally tally;
  {
    const std::lock_guard lock(lane.mutex_);
    Claim claim(uses);
    lane.waits_.clear();
    claim.prepare(lane, lane.waits_);
    lane.held_.push_back(entry.emplace(nullptr, Uses(), lane.waits_, mark.number));
    lane.queued_ = mark.number;
    if (lane.track())
      lane.trace_queued(mark.number, &work, lane.waits_, uses, false);
    claim.commit(mark);
    lane.count_waits(lane.waits_, uses, tally);
  }
  const ScopeExit finish([&] {
    const std::lock_guard lock(lane.mutex_);
    lane.held_.remove(*entry);
    lane.finish(mark.number);
  });

  wait_for_all(entry->waits);
  lane.trace_starting(mark.number);
  const Failure bad_input = find_failure(uses);
  const Failure failure = bad_input ? bad_input : attempt([&] { work.run(FERRY_OK); });
  lane.trace_concluded(mark.number, failure);
  if (!failure || bad_input || work.started)
    settle(uses, failure);
  failure.check();
  work.count(tally);
  total.include(tally);
}

// ---- Foreign work: held like any other, but its caller's thread sees it through ----

void Lane::begin_foreign(const Footprint &footprint) {
  const Uses uses = footprint.uses();
  Held *held = nullptr;
  {
    const std::lock_guard lock(mutex_);
    const Mark mark{this, queued_.load(std::memory_order_relaxed) + 1};
    Marks waits;
    Claim claim(uses);
    claim.prepare(*this, waits);
    held = new Held(nullptr, uses, waits, mark.number);
    held->foreign = true;
    if (track())
      trace_queued(mark.number, nullptr, waits, uses, false);
    claim.commit(mark);
    queued_.store(mark.number, std::memory_order_release);
    held_.push_back(*held);
    driven_ = true;
    count_waits(waits, uses, tally_);
  }
  await_turn(*held);
  if (const Failure failure = obstacle(uses)) {
    end_foreign(failure);
    failure.raise();
  }
  if (!queue())
    return trace_starting(held->number);
  if (const Failure failure =
          attempt([&] { Submission(*this).begin(held->number, Work::unknown_length, uses).hand_over(); })) {
    note_refused(held->number);
    remove_foreign();
    failure.raise();
  }
}

void Lane::await_turn(const Held &foreign) {
  wait_until_submitted(foreign.number - 1);
  for (const Mark mark : foreign.waits) {
    if (queue() && can_follow(mark))
      Timeline::of(mark).wait_until_submitted(mark.number);
    else
      Timeline::of(mark).wait(mark.number);
  }
  follow_all(foreign.waits);
}

void Lane::end_foreign(const Failure &outcome) noexcept {
  std::unique_lock lock(mutex_);
  const Held &held = *held_.front();
  lock.unlock();
  conclude(held.uses(), held.number, outcome);
  remove_foreign();
}

void Lane::remove_foreign() noexcept {
  const std::lock_guard lock(mutex_);
  const uint64_t number = std::unique_ptr<Held>(held_.pop_front())->number;
  if (queue())
    Submission(*this).publish(number);
  else
    finish(number);
  if (pass_on())
    workers_for(held_.front()->work->kind).post(*this);
}

// ---- On library threads ----

void Lane::run() noexcept {
  constexpr size_t turn = 64; // Operations, before other lanes get the thread.
  std::unique_lock lock(mutex_);
  for (size_t done = 0; !process::stopped(); ++done) {
    Held *operation = held_.front();
    lock.unlock();
    const Kind kind = operation->work->kind;
    const uint64_t number = operation->number;
    Workers &workers = workers_for(kind);
    if (suspend_for(*operation, workers))
      return;
    Workers &here = *Workers::current();
    const bool lengthy = kind == Kind::task || kind == Kind::launch;
    const bool overstaying = here.has_backlog() && done >= (lengthy ? 1 : turn);
    if (overstaying || (lengthy && &here != &workers)) {
      workers.post(*this);
      return;
    }
    perform(*operation);

    // What it holds is let go first, so that a sync finds the context idle.
    lock.lock();
    held_.pop_front();
    lock.unlock();
    delete operation;
    lock.lock();
    if (kind == Kind::native)
      Submission(*this).publish(number);
    else
      finish(number);
    if (!pass_on())
      return;
  }
}

bool Lane::suspend_for(Held &operation, Workers &workers) noexcept {
  const bool native = operation.work->kind == Kind::native;
  for (; operation.waits_met < operation.waits.size(); ++operation.waits_met) {
    const Mark mark = operation.waits.begin()[operation.waits_met];
    if (native && can_follow(mark) ? suspend_until_submitted(mark, workers)
                                   : suspend_until_finished(mark, workers))
      return true;
  }
  return !native && suspend_until_finished({this, operation.number - 1}, workers);
}

void Lane::perform(Held &operation) noexcept {
  Work &work = *operation.work;
  const Uses uses = operation.uses();
  const driver::profiler::Range range(job_name(work.kind));
  if (work.kind == Kind::native)
    follow_all(operation.waits);
  else
    trace_starting(operation.number);
  Failure failure = obstacle(uses);
  if (work.kind == Kind::host_function) {
    const Failure earlier = failure ? failure : failures_.peek();
    set_last_error(earlier.message());
    const Failure own = attempt([&] { work.run(earlier.status()); });
    failure = failure ? failure : own;
  } else if (!failure) {
    failure = attempt([&] {
      if (work.kind == Kind::native)
        work.submit(Submission(*this).begin(operation.number, work.bytes, uses));
      else
        work.run(FERRY_OK);
    });
  }
  conclude(uses, operation.number, failure);
}

// ---- On either ----

bool Lane::pass_on() noexcept {
  driven_ = !held_.empty();
  return driven_ && !held_.front()->foreign;
}

void Lane::follow_all(const Marks &waits) noexcept {
  for (const Mark mark : waits)
    if (mark.pending())
      follow(mark);
}

Failure Lane::obstacle(Uses uses) const noexcept {
  return health_->lost() ? health_->failure() : find_failure(uses);
}

void Lane::conclude(Uses uses, uint64_t number, const Failure &outcome) noexcept {
  trace_concluded(number, outcome);
  settle(uses, outcome);
  if (outcome)
    failures_.add(number, outcome);
}

// ---- Questions about all lanes ----

void Lane::note_visits(Uses uses, uint64_t number) {
  for (const Use &use : uses) {
    if (!use.allocation || use.context == context_)
      continue;
    const std::lock_guard lock(notes_lock_);
    visits_.erase_if([&](Visit visit) { return visit.context == use.context || visit.number <= finished(); });
    visits_.push_back({use.context, number});
  }
}

void Lane::add_visitors(uint64_t context, Marks &marks) {
  const std::lock_guard lock(lanes->mutex);
  for (Lane &lane : lanes->all) {
    const std::lock_guard notes_lock(lane.notes_lock_);
    for (const Visit visit : lane.visits_)
      if (visit.context == context) // The call that noted it may yet be refused.
        marks.add({&lane, std::min(visit.number, lane.tail().number)});
  }
}

bool Lane::behind_host_function(const Marks &marks) {
  std::vector<Mark> unexplored(marks.begin(), marks.end());
  std::unordered_map<Lane *, uint64_t> explored;
  while (!unexplored.empty()) {
    const Mark mark = unexplored.back();
    unexplored.pop_back();
    Lane &lane = of(mark);
    uint64_t &seen = explored[&lane];
    if (mark.number <= std::max(seen, lane.submitted()))
      continue;
    const std::lock_guard lock(lane.mutex_);
    for (const Held &operation : lane.held_) {
      if (operation.number > mark.number)
        break;
      if (operation.foreign || (operation.work && operation.work->kind == Kind::host_function))
        return true;
      if (operation.number > seen)
        unexplored.insert(unexplored.end(), operation.waits.begin(), operation.waits.end());
    }
    seen = mark.number;
  }
  return false;
}

} // namespace ferry
