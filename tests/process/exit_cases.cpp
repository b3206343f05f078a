// The end of a process, and of a thread.
#include "process/case.hpp"
#include "support/native.hpp"

#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <deque>
#include <thread>

using namespace ferry::test;

namespace {

/// Rigs that are never released. A global points to them, so that a leak checker lets them be.
std::deque<Rig> *abandoned = nullptr;

std::deque<Rig> &abandon_a_rig_on_every_device() {
  abandoned = new std::deque<Rig>;
  for (const auto &device : devices())
    abandoned->emplace_back(device, 4 * MiB);
  return *abandoned;
}

/// Queues far more copies, within each rig and on to the next, than can finish before the process ends.
void queue_work(const std::deque<Rig> &rigs) {
  for (int lap = 0; lap < 50; ++lap)
    for (size_t i = 0; i < rigs.size(); ++i) {
      const Rig &rig = rigs[i], &next = rigs[(i + 1) % rigs.size()];
      copy_all(rig.spare, rig.buffer, rig.stream);
      copy_all(next.buffer, rig.spare, next.other);
    }
}

[[noreturn]] void sleep_for_ever() {
  for (;;)
    pause();
}

/// Returns once a host function on `stream` has blocked for good. A Gate would open when it is destroyed.
void block_for_ever(ferry_stream *stream) {
  std::atomic<bool> started = false;
  call(stream, [&started](ferry_status) -> ferry_status {
    started = true;
    sleep_for_ever();
  });
  expect(eventually([&] { return started.load(); }), "the host function did not start");
}

/// Holds handles until static destructors run, and then checks what a call returns.
struct Holder {
  void acquire() {
    for (const auto &device : devices()) {
      const Rig &rig = rigs.emplace_back(device, MiB);
      copy_all(rig.spare, rig.buffer, rig.stream);
      events.push_back(record(rig.stream));
    }
    const auto count = [](void *user) { ++static_cast<Holder *>(user)->releases; };
    must(ferry_buffer_wrap(rigs[0].ctx, &releases, 1, 0, count, this, wrapped.out()));
  }

  ~Holder() {
    for (const Rig &rig : rigs)
      expect_status(ferry_stream_sync(rig.stream), expected, "a sync in a static destructor");
    expect_status(ferry_ctx_make("host", 0, Ctx().out()), expected, "a context in a static destructor");
    wrapped.reset();
    if (expected == FERRY_OK)
      expect(eventually([this] { return releases == 1; }), "the release function was not called");
    else
      expect(releases == 0, "a release function was called after the library had stopped");
  }

  ferry_status expected = FERRY_OK;
  std::atomic<int> releases = 0;
  std::deque<Rig> rigs;
  std::vector<Event> events;
  Buffer wrapped;
};

std::atomic<int> farewells = 0;

void last_calls_of_a_thread(void * = nullptr) {
  for (const auto &device : devices())
    use_device(device);
  expect_status(ferry_ctx_make("abacus", 0, Ctx().out()), FERRY_ERR_INVALID, "a bad name");
  expect_contains(ferry_last_error(), "abacus");
  ++farewells;
}

} // namespace

/// Arguments: how the process ends, and the state that its work is in.
PROCESS_CASE(leave) {
  const std::string &how = arguments.at(0), &state = arguments.at(1);
  auto &rigs = abandon_a_rig_on_every_device();
  if (state == "adopted") {
    for (Rig &rig : rigs) {
      if (has_native_streams(device_info(rig.ctx).name))
        rig.stream = adopt_stream(rig.ctx, native_of(rig.other));
      if (&rig != &rigs.back()) // That is the host, where this would not keep the memory.
        rig.spare = adopt(rig.ctx, native_of(rig.spare), rig.size);
    }
    must(ferry_stream_begin_native(rigs.back().stream, nullptr, 0)); // It is never ended.
  }
  if (state == "held")
    for (const Rig &rig : rigs)
      block_for_ever(rig.stream);
  if (state != "idle")
    queue_work(rigs);

  if (how == "exit")
    std::exit(0);
  if (how == "exit_in_host_function") {
    call(abandoned->emplace_back("host").stream, [](ferry_status) -> ferry_status { std::exit(0); });
    sleep_for_ever();
  }
  expect(how == "return", "no such way to leave: " + how);
}

/// The contexts are closing on library threads while the process ends.
PROCESS_CASE(leave_after_release) {
  std::vector<Buffer> buffers;
  for (const auto &device : devices())
    buffers.push_back(alloc(make_ctx(device), 4 * MiB, FERRY_BUFFER_ZERO));
  for (const Buffer &dst : buffers)
    for (const Buffer &src : buffers)
      copy_all(dst, src, nullptr);
}

PROCESS_CASE(leave_while_a_thread_waits) {
  const auto &rigs = abandon_a_rig_on_every_device();
  static std::atomic<size_t> waiting = 0;
  for (const Rig &rig : rigs) {
    block_for_ever(rig.stream);
    std::thread([stream = rig.stream.get()] {
      ++waiting;
      expect(ferry_stream_sync(stream) != FERRY_OK, "a sync succeeded although its work never ran");
    }).detach();
  }
  expect(eventually([&] { return waiting == rigs.size(); }), "the threads did not start");
}

/// Made before the library's first use, so destroyed after it has stopped.
PROCESS_CASE(static_destructor_after_stop) {
  static Holder holder;
  holder.expected = FERRY_ERR_DEVICE_LOST;
  holder.acquire();
}

/// Made once every driver is in use, so destroyed while the library still runs.
PROCESS_CASE(static_destructor_before_stop) {
  for (const auto &device : devices())
    use_device(device);
  static Holder holder;
  holder.acquire();
}

PROCESS_CASE(thread_local_destructor) {
  struct Farewell {
    ~Farewell() { last_calls_of_a_thread(); }
  };
  // PoCL's LLVM replaces the signal stack of the thread that loads it, which ASan cannot free at its end.
  devices();
  pthread_key_t key{};
  std::thread([&] {
    // Made before any thread-local state of the library's, so destroyed after it.
    thread_local const Farewell farewell;
    last_calls_of_a_thread();
    // Keys are destroyed later still, and this one after any of the library's.
    expect(pthread_key_create(&key, last_calls_of_a_thread) == 0, "pthread_key_create");
    pthread_setspecific(key, &key);
  }).join();
  expect(farewells == 3, "a destructor did not run");
}
