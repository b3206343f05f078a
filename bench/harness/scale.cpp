// How the cost of an operation, the memory and the threads grow with the amount of work in flight.
#include "harness/cases.hpp"
#include "harness/host_memory.hpp"
#include "harness/measure.hpp"
#include "harness/slots.hpp"

#include <algorithm>
#include <atomic>
#include <thread>

namespace cli::bench {
namespace {

constexpr size_t growth = 10;
constexpr Goal growth_goal{Goal::at_most, 1.5};
constexpr Goal flat_mebibytes_goal{Goal::at_most, 16}; // Under two bytes for each of ten million copies.
constexpr Goal threads_goal{Goal::at_most, 100};

/// Holds streams with one host function, so that holding them costs one thread.
class Gate {
public:
  explicit Gate(const Context &context) : stream_(make_stream(context)) {}
  ~Gate() { open(); }

  void hold(const std::vector<Stream> &streams) {
    is_open_ = false;
    require(ferry_stream_call(stream_.get(), wait_until_open, &is_open_, nullptr, 0));
    ferry_event *opened = nullptr;
    require(ferry_stream_record(stream_.get(), 0, &opened));
    const std::unique_ptr<ferry_event, void (*)(ferry_event *)> owner(opened, ferry_event_release);
    for (const Stream &stream : streams)
      require(ferry_stream_wait(stream.get(), opened));
  }

  void open() {
    is_open_ = true;
    is_open_.notify_one();
  }

private:
  static ferry_status wait_until_open(void *is_open, ferry_status) {
    static_cast<std::atomic<bool> *>(is_open)->wait(false);
    return FERRY_OK;
  }

  std::atomic<bool> is_open_ = true; // Before the stream, whose release waits for the host function.
  Stream stream_;
};

// Each slot takes the next one's bytes, round and round. The ranges are few however many copies there are,
// and yet a single lost copy changes the outcome.
SlotCopy rotation(size_t number, size_t slots, size_t buffer = 0) {
  return {.to = {buffer, number % slots}, .from = {buffer, (number + 1) % slots}, .stream = buffer};
}

Workload one_stream(size_t copies) {
  constexpr size_t slots = 64;
  return {.slots_per_buffer = slots, .copies = copies, .copy = [](size_t n) { return rotation(n, slots); }};
}

constexpr size_t copies_per_stream = 64;

Workload streams_with_own_bytes(size_t streams) {
  constexpr size_t slots = 4;
  return {.buffers = streams,
          .slots_per_buffer = slots,
          .streams = streams,
          .copies = streams * copies_per_stream,
          .copy = [=](size_t n) { return rotation(n / streams, slots, n % streams); }};
}

Workload streams_reading_one_buffer(size_t streams) {
  return {.buffers = streams + 1,
          .slots_per_buffer = copies_per_stream,
          .streams = streams,
          .copies = streams * copies_per_stream,
          .copy = [=](size_t n) {
            const size_t stream = n % streams, index = n / streams;
            return SlotCopy{.to = {stream, index}, .from = {streams, index}, .stream = stream};
          }};
}

// In scattered order, and with gaps, so that no two ranges can be merged.
Workload distinct_ranges(size_t ranges) {
  return {.buffers = 2, .slots_per_buffer = 2 * ranges, .copies = ranges, .copy = [=](size_t n) {
            constexpr size_t prime = 7919;
            const size_t index = 2 * (n * prime % ranges);
            return SlotCopy{.to = {1, index}, .from = {0, index}};
          }};
}

Workload slot_by_slot(size_t slots) {
  return {.buffers = 2, .slots_per_buffer = slots, .copies = slots, .copy = [](size_t n) {
            return SlotCopy{.to = {1, n}, .from = {0, n}};
          }};
}

/// Queues all the copies behind a gate, and then lets them run.
class HeldCopies {
public:
  static constexpr const char *phases[] = {"queueing", "draining"};

  HeldCopies(const Device &device, Workload workload)
      : slots(device, std::move(workload)), gate_(slots.context) {}

  void start() {
    gate_.hold(slots.streams);
    slots.queue_all();
  }
  void let_run() { gate_.open(); }
  void finish() {
    let_run();
    slots.sync();
  }

  const Slots slots;

private:
  Gate gate_;
};

/// Sends each copy through a buffer of its own. All are alive at once, and none comes from the cache.
class LiveBuffers {
public:
  static constexpr const char *phases[] = {"alloc + copy in", "copy out + free"};

  LiveBuffers(const Device &device, Workload workload)
      : slots(device, std::move(workload)), live_(slots.workload.copies) {}

  void start() {
    const size_t size = slots.workload.slot_size;
    for (size_t n = 0; n < live_.size(); ++n) {
      const Slot from = slots.workload.copy(n).from;
      live_[n] = make_buffer(slots.context, size);
      require(ferry_buffer_copy_async(live_[n].get(), 0, slots.buffers[from.buffer].get(), from.index * size,
                                      size, slots.streams[0].get()));
    }
    slots.sync();
  }

  void finish() {
    const size_t size = slots.workload.slot_size;
    for (size_t n = 0; n < live_.size(); ++n) {
      const Slot to = slots.workload.copy(n).to;
      require(ferry_buffer_copy_async(slots.buffers[to.buffer].get(), to.index * size, live_[n].get(), 0,
                                      size, slots.streams[0].get()));
      live_[n].reset();
    }
    slots.sync();
    require(ferry_ctx_trim(slots.context.get()));
  }

  const Slots slots;

private:
  std::vector<Buffer> live_;
};

// Each run starts with a trimmed heap. Otherwise the small one would find its pages in place, and pay for
// sorting the blocks that the large one has freed.
Contender contender(auto &job) {
  return {.prepare = trim_heap,
          .run = [&] { job.start(); },
          .wait = [&] { job.finish(); },
          .wipe = [&] { job.slots.load(); },
          .check = [&] { job.slots.check(); }};
}

/// The time per copy in each phase of a Job, with `count` of `what` and with a tenth as many.
template <class Job>
Results compare_sizes(const Device &device, const Settings &settings, size_t count, const char *what,
                      Workload (*workload)(size_t)) {
  Job large(device, workload(count)), small(device, workload(count / growth));
  const auto [many, few] = compare(contender(large), contender(small), settings.repetitions);
  const auto result = [&](const char *phase, double large_seconds, double small_seconds) {
    return Result{.name = std::to_string(count) + ' ' + what + ", " + phase,
                  .unit = "ns",
                  .value = nanoseconds_each(large.slots.workload.copies, large_seconds),
                  .baseline_name = "with " + std::to_string(count / growth),
                  .baseline = nanoseconds_each(small.slots.workload.copies, small_seconds),
                  .goal = growth_goal};
  };
  return {result(Job::phases[0], many.submitted, few.submitted),
          result(Job::phases[1], many.finished - many.submitted, few.finished - few.submitted)};
}

size_t pending(const Stream &stream) {
  size_t count = 0;
  require(ferry_stream_pending(stream.get(), &count));
  return count;
}

} // namespace

Results queued_copies(const Device &device, const Settings &settings) {
  return compare_sizes<HeldCopies>(device, settings, settings.scale->queued, "queued copies", one_stream);
}

Results live_buffers(const Device &device, const Settings &settings) {
  return compare_sizes<LiveBuffers>(device, settings, settings.scale->buffers, "live buffers", slot_by_slot);
}

Results separate_streams(const Device &device, const Settings &settings) {
  return compare_sizes<HeldCopies>(device, settings, settings.scale->streams, "streams with own bytes",
                                   streams_with_own_bytes);
}

Results reading_streams(const Device &device, const Settings &settings) {
  return compare_sizes<HeldCopies>(device, settings, settings.scale->streams, "streams reading one buffer",
                                   streams_reading_one_buffer);
}

Results ranges_in_flight(const Device &device, const Settings &settings) {
  return compare_sizes<HeldCopies>(device, settings, settings.scale->ranges, "ranges in one buffer",
                                   distinct_ranges);
}

Results memory_without_sync(const Device &device, const Settings &settings) {
  const size_t copies = settings.scale->unsynced;
  const Slots slots(device, one_stream(copies));
  // A caller can queue faster than a device copies, so this one pauses while the stream is a batch behind.
  const auto queue_paced = [&](size_t first, size_t end) {
    constexpr size_t batch = 5'000;
    for (size_t at = first; at < end; at += batch) {
      slots.queue(at, std::min(at + batch, end));
      while (pending(slots.streams[0]) > batch)
        std::this_thread::yield();
    }
  };
  queue_paced(0, copies / growth);
  const ResidentPeak peak;
  queue_paced(copies / growth, copies);
  const auto extra_bytes = peak.growth();
  slots.check();

  if (!extra_bytes)
    return {};
  return {{.name = std::to_string(copies) + " copies with no sync, extra memory",
           .unit = "MiB",
           .value = mebibytes(*extra_bytes),
           .goal = flat_mebibytes_goal}};
}

Results threads_of_busy_streams(const Device &device, const Settings &settings) {
  Workload workload = streams_with_own_bytes(settings.scale->streams);
  workload.slot_size = 16 << 10; // So that no stream is done before the last has started.
  HeldCopies job(device, workload);
  job.start();
  auto most = thread_count();
  job.let_run();
  for (const Stream &stream : job.slots.streams)
    do
      most = std::max(most, thread_count());
    while (pending(stream) > 0);
  job.finish();
  job.slots.check();

  if (!most)
    return {};
  return {{.name = std::to_string(workload.streams) + " busy streams, threads of the process",
           .unit = "threads",
           .value = static_cast<double>(*most),
           .goal = threads_goal}};
}

} // namespace cli::bench
