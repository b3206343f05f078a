#include "core/lane.hpp"

#include "support/process.hpp"
#include "support/scope_exit.hpp"
#include "support/shelf.hpp"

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

  const std::unique_ptr<Work> work; // Null for a blocking call.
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

} // namespace

Lane &Lane::take_spare() {
  if (Lane *spare = lanes->spares.take())
    return *spare;
  auto *lane = new Lane;
  const std::lock_guard lock(lanes->mutex);
  lanes->all.push_back(*lane);
  return *lane;
}

Lane &Lane::open(driver::Session &session, uint64_t context) {
  Lane &lane = take_spare();
  ScopeExit undo([&] { lanes->spares.put(lane); });
  lane.Timeline::open(session);
  undo.dismiss();
  lane.health_ = &session.health();
  lane.context_ = context;
  return lane;
}

Failure Lane::close() noexcept {
  {
    const std::lock_guard lock(mutex_); // The thread that finished its last work may still hold this.
    Timeline::close();
    health_ = nullptr;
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
    repeated =
        work.kind == Kind::native && !driven_ && waits_.empty() && claim.repeat(mark, context_, health_);
    if (!repeated) {
      claim.prepare(*this, waits_);
      note_visits(uses, mark.number);
      if (!can_start(work, mark.number)) {
        Workers::ensure_threads();
        workers_for(work.kind).ensure_thread();
        held = new Held(work.move_to_heap(), uses, waits_, mark.number);
      }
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
    held_.push_back(*held);
    if (!std::exchange(driven_, true))
      workers_for(work.kind).post(*this);
  }
  return mark;
}

bool Lane::can_start(const Work &work, uint64_t number) const noexcept {
  const bool native = work.kind == Kind::native;
  if (driven_ || !(native || (work.kind == Kind::quick && finished() == number - 1)))
    return false;
  return std::all_of(waits_.begin(), waits_.end(), [&](Mark mark) {
    return !mark.pending() || (native && can_follow(mark) && Timeline::of(mark).submitted() >= mark.number);
  });
}

void Lane::start(Work &work, Uses uses, uint64_t number) {
  if (work.kind != Kind::native) {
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
  submission.publish_nothing(number, waits_.empty());
  const std::lock_guard lock(notes_lock_);
  refused_.erase_if([&](uint64_t earlier) { return earlier <= finished(); });
  attempt([&] { refused_.push_back(number); }); // Or pending() is one too high for a while.
  failure.raise();
}

size_t Lane::pending() noexcept {
  const uint64_t queued = tail().number;
  poll(queued);
  const std::lock_guard lock(notes_lock_);
  const uint64_t done = std::min(queued, finished());
  const auto counted = [&](uint64_t number) { return done < number && number <= queued; };
  return queued - done - static_cast<size_t>(std::count_if(refused_.begin(), refused_.end(), counted));
}

void Lane::run_blocking(Work &work, const Footprint &footprint) {
  // A lane to itself gives the call a mark, which calls on other threads can wait for.
  Lane &lane = take_spare();
  const ScopeExit give_back([&] { lanes->spares.put(lane); });
  const Uses uses = footprint.uses();
  const Mark mark{&lane, lane.queued_ + 1};
  std::optional<Held> entry;
  {
    const std::lock_guard lock(lane.mutex_);
    Claim claim(uses);
    lane.waits_.clear();
    claim.prepare(lane, lane.waits_);
    lane.held_.push_back(entry.emplace(nullptr, Uses(), lane.waits_, mark.number));
    lane.queued_ = mark.number;
    claim.commit(mark);
  }
  const ScopeExit finish([&] {
    const std::lock_guard lock(lane.mutex_);
    lane.held_.remove(*entry);
    lane.finish(mark.number);
  });

  wait_for_all(entry->waits);
  const Failure bad_input = find_failure(uses);
  const Failure failure = bad_input ? bad_input : attempt([&] { work.run(FERRY_OK); });
  if (!failure || bad_input || work.started)
    settle(uses, failure);
  failure.check();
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
    if (held_.empty()) {
      driven_ = false;
      return;
    }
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
  if (work.kind == Kind::native)
    follow_all(operation.waits);
  Failure failure = obstacle(uses);
  if (work.kind == Kind::host_function) {
    const Failure own = attempt([&] { work.run((failure ? failure : failures_.peek()).status()); });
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

void Lane::follow_all(const Marks &waits) noexcept {
  for (const Mark mark : waits)
    if (mark.pending())
      follow(mark);
}

Failure Lane::obstacle(Uses uses) const noexcept {
  return health_->lost() ? health_->failure() : find_failure(uses);
}

void Lane::conclude(Uses uses, uint64_t number, const Failure &outcome) noexcept {
  settle(uses, outcome);
  if (outcome)
    failures_.add(number, outcome);
}

// ---- Questions about all lanes ----

void Lane::note_visits(Uses uses, uint64_t number) {
  for (const Use &use : uses) {
    if (!use.record || use.context == context_)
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
      if (operation.work && operation.work->kind == Kind::host_function)
        return true;
      if (operation.number > seen)
        unexplored.insert(unexplored.end(), operation.waits.begin(), operation.waits.end());
    }
    seen = mark.number;
  }
  return false;
}

} // namespace ferry
