#include "trace/trace.hpp"

#include "os/process.hpp"
#include "os/settings.hpp"
#include "support/small_vector.hpp"
#include "trace/trace_file.hpp"

#include <list>

namespace ferry::trace {

using std::chrono::nanoseconds;

struct Slice {
  uint64_t track = 0;
  Time start;
  Time end;
};

struct Arrow {
  Wait wait;
  std::optional<Slice> from; ///< Once that has been written.
};

struct Operation {
  Description what;
  Time queued;
  Slice slice;
  DeviceClock::Stamp before;
  DeviceClock::Stamp after;
  bool on_device = false; ///< The slice's times are the device's.
  Failure failure;
  std::vector<std::shared_ptr<Arrow>> arrows_in;
  std::vector<std::shared_ptr<Arrow>> arrows_out;
};

namespace {

constexpr size_t most_in_flight = 16384;
/// Above every thread's id.
constexpr uint64_t first_stream_track = 10'000'000;
/// Viewers round times. This keeps slices apart, and arrows inside them.
constexpr nanoseconds margin{4};
constexpr nanoseconds shortest = 3 * margin;

struct Recorder {
  std::atomic<bool> on{false};
  std::mutex mutex; // For all of this, and for the tracks' operations. No other lock is taken under it.
  std::optional<TraceFile> file;
  std::list<Track> tracks;
  std::map<const driver::Session *, std::weak_ptr<DeviceClock>> clocks;
  uint64_t streams = 0;
  uint64_t arrows = 0;
  size_t in_flight = 0;
  uint64_t left_out = 0;
};
constinit process::Global<Recorder> recorder;

bool on() noexcept {
  const Recorder *made = recorder.peek();
  return made && made->on.load(std::memory_order_acquire);
}

Time now() noexcept { return std::chrono::steady_clock::now(); }

// These need the lock.

void add(const char *phase, uint64_t track, const Fields &event) {
  recorder->file->add(phase, track, event); // NOLINT(bugprone-unchecked-optional-access): it is on().
}

Fields event_at(Time time, std::string_view name, std::string_view category) {
  return Fields().text("name", name).text("cat", category).time("ts", time.time_since_epoch());
}

void name_track(uint64_t track, std::string_view name) {
  add("M", track, Fields().text("name", "thread_name").object("args", Fields().text("name", name)));
}

uint64_t callers_track() {
  static thread_local constinit uint32_t named_in = 0;
  const auto thread = static_cast<uint64_t>(gettid());
  if (std::exchange(named_in, process::epoch()) != process::epoch())
    name_track(thread, "blocking calls of thread");
  return thread;
}

void write_arrow(const Slice &from, const Slice &to, const char *reason) {
  const uint64_t id = ++recorder->arrows;
  add("s", from.track, event_at(from.end - margin, reason, "wait").number("id", id));
  add("f", to.track, event_at(to.start + margin, reason, "wait").number("id", id).text("bp", "e"));
}

void flush() noexcept {
  if (const uint64_t count = std::exchange(recorder->left_out, 0)) {
    attempt([&] {
      Fields event = event_at(now(), "operations left out", "trace");
      add("i", callers_track(), event.text("s", "p").object("args", Fields().number("count", count)));
    });
  }
  recorder->file->flush(); // NOLINT(bugprone-unchecked-optional-access)
}

// This runs after every exit handler, and so after the library has stopped.
[[gnu::destructor]] void write_the_rest() {
  if (!on())
    return;
  const std::lock_guard lock(recorder->mutex);
  Track::abandon_all();
  flush();
}

} // namespace

void start() {
  const std::string &path = settings().trace_path;
  if (path.empty() || on())
    return;
  const std::lock_guard lock(recorder->mutex);
  if (!recorder->file)
    if (const Failure failure = attempt([&] { recorder->file.emplace(path); }))
      fail(failure.status() == FERRY_ERR_OUT_OF_MEMORY ? failure.status() : FERRY_ERR_INVALID,
           "cannot use FERRY_TRACE=\"", path, "\": ", failure.message(),
           "; give a file that can be written, such as out.json");
  recorder->on.store(true, std::memory_order_release);
}

Track *Track::make() {
  if (!on())
    return nullptr;
  const std::lock_guard lock(recorder->mutex);
  return &recorder->tracks.emplace_back();
}

void Track::open(std::string name, const driver::Session &session, driver::Queue *queue) noexcept {
  if (queue)
    origin_ = DeviceClock::Stamp(*queue);
  const std::lock_guard lock(recorder->mutex);
  id_ = first_stream_track + ++recorder->streams;
  name_ = std::move(name);
  attempt([&] {
    std::erase_if(recorder->clocks, [](const auto &entry) { return entry.second.expired(); });
    std::weak_ptr<DeviceClock> &shared = recorder->clocks[&session];
    clock_ = shared.lock();
    if (!clock_)
      shared = clock_ = std::make_shared<DeviceClock>();
  });
}

void Track::close() noexcept {
  const std::lock_guard writing(writing_);
  origin_ = {};
  clock_.reset();
  id_ = 0;
}

void Track::queued(uint64_t number, Description description) {
  const std::lock_guard lock(recorder->mutex);
  if (recorder->in_flight == most_in_flight) {
    ++recorder->left_out;
    return;
  }
  if (id_ != 0 && !name_.empty())
    name_track(id_, std::exchange(name_, {}));
  const auto operation = std::make_shared<Operation>();
  operation->queued = now();
  operation->slice.track = id_ != 0 ? id_ : callers_track();
  for (const Wait &wait : description.waits) {
    if (const auto first = wait.track->operations_.find(wait.number);
        first != wait.track->operations_.end()) {
      operation->arrows_in.push_back(std::make_shared<Arrow>(Arrow{wait, {}}));
      first->second->arrows_out.push_back(operation->arrows_in.back());
    }
  }
  operation->what = std::move(description);
  operations_.emplace(number, operation);
  ++recorder->in_flight;
}

void Track::update(uint64_t number, const auto &change) noexcept {
  const std::lock_guard lock(recorder->mutex);
  if (const auto entry = operations_.find(number); entry != operations_.end())
    change(*entry->second);
}

void Track::starting(uint64_t number, driver::Queue *queue) noexcept {
  bool traced = false;
  update(number, [&](Operation &operation) {
    operation.slice.start = now();
    traced = true;
  });
  if (traced && queue) {
    DeviceClock::Stamp stamp(*queue);
    update(number, [&](Operation &operation) { operation.before = std::move(stamp); });
  }
}

void Track::submitted(uint64_t number, driver::Queue &queue) noexcept {
  bool stamped = false;
  update(number, [&](Operation &operation) {
    operation.slice.end = now();
    stamped = operation.before.on_device != nullptr;
  });
  if (stamped) {
    DeviceClock::Stamp stamp(queue);
    update(number, [&](Operation &operation) { operation.after = std::move(stamp); });
  }
}

void Track::concluded(uint64_t number, const Failure &outcome) noexcept {
  update(number, [&](Operation &operation) {
    operation.slice.end = now();
    operation.failure = outcome;
  });
}

void Track::read_times(Operation &operation) noexcept {
  DeviceClock::Stamp before = std::move(operation.before);
  DeviceClock::Stamp after = std::move(operation.after);
  if (!clock_ || !before.on_device || !after.on_device)
    return;
  attempt([&] {
    if (origin_.on_device)
      clock_->read(std::move(origin_));
    const Time start = clock_->read(std::move(before));
    operation.slice = {operation.slice.track, start, clock_->read(std::move(after))};
    operation.on_device = true;
  });
}

std::optional<Wait> Track::write_up_to(uint64_t number) noexcept {
  const std::lock_guard writing(writing_);
  std::unique_lock lock(recorder->mutex);
  while (!operations_.empty() && operations_.begin()->first <= number && !process::stopped()) {
    for (const auto &arrow : operations_.begin()->second->arrows_in)
      if (!arrow->from)
        return arrow->wait;
    const auto entry = operations_.extract(operations_.begin());
    --recorder->in_flight;
    lock.unlock();
    read_times(*entry.mapped());
    lock.lock();
    attempt([&] { write(*entry.mapped()); });
  }
  return std::nullopt;
}

// A lane that nobody polls learns of its progress late, after those that waited for it on the device.
void Track::finished(uint64_t number) noexcept {
  attempt([&] {
    SmallVector<Wait, 8> wanted;
    for (wanted.push_back({this, number, nullptr}); !wanted.empty();) {
      if (const std::optional<Wait> earlier = wanted.back().track->write_up_to(wanted.back().number))
        wanted.push_back(*earlier);
      else
        wanted.truncate(&wanted.back());
    }
  });
  const std::lock_guard lock(recorder->mutex);
  flush();
}

void Track::abandon_all() noexcept {
  attempt([] {
    std::multimap<Time, std::pair<Track *, Operation *>> as_queued;
    for (Track &track : recorder->tracks)
      for (const auto &entry : track.operations_) // They stay, since to destroy a stamp calls the vendor.
        as_queued.insert({entry.second->queued, {&track, entry.second.get()}});
    for (const auto &entry : as_queued) {
      const auto [track, operation] = entry.second;
      operation->slice.end = now();
      if (!operation->failure)
        operation->failure = {FERRY_ERR_DEVICE_LOST, "not known to have finished when the process exited"};
      track->write(*operation);
    }
  });
}

void Track::place(Operation &operation) noexcept {
  Slice &slice = operation.slice;
  slice.end = slice.end == Time() ? now() : slice.end;
  slice.start = slice.start == Time() ? slice.end : slice.start;
  slice.start = std::max(slice.start, free_from_);
  for (const auto &arrow : operation.arrows_in)
    if (arrow->from)
      slice.start = std::max(slice.start, arrow->from->end);
  slice.end = std::max(slice.end, slice.start + shortest);
  free_from_ = slice.end + margin;
  for (const auto &arrow : operation.arrows_out)
    arrow->from = slice;
}

void Track::write(Operation &operation) {
  place(operation);
  const Description &what = operation.what;
  const Slice &slice = operation.slice;
  std::string reasons;
  for (const auto &arrow : operation.arrows_in)
    join(reasons, "; ", arrow->wait.reason);

  Fields args;
  if (what.bytes != 0)
    args.number("bytes", what.bytes);
  if (!what.route.empty())
    args.text("route", what.route);
  if (!reasons.empty())
    args.text("waited_for", reasons);
  args.time("delay_us", slice.start - operation.queued).number("held", what.held ? 1 : 0);
  args.text("clock", operation.on_device ? "device" : "host");
  if (operation.failure)
    args.text("failure", operation.failure.message());
  add("X", slice.track,
      event_at(slice.start, what.name, what.category)
          .time("dur", slice.end - slice.start)
          .object("args", args));

  for (const auto &arrow : operation.arrows_in)
    if (arrow->from)
      write_arrow(*arrow->from, slice, arrow->wait.reason);
}

Waiting::Waiting(const char *name) noexcept : name_(on() ? name : nullptr), start_(name_ ? now() : Time()) {}

Waiting::~Waiting() {
  if (!name_)
    return;
  const nanoseconds length = now() - start_;
  const std::lock_guard lock(recorder->mutex);
  attempt([&] { add("X", callers_track(), event_at(start_, name_, "sync").time("dur", length)); });
  flush();
}

} // namespace ferry::trace
