// What happens to a thread while it waits in the library: later failures, cancellation, and exit().
#include "process/blocked.hpp"

#include <dlfcn.h>
#include <sys/mman.h>

#include <csignal>

using namespace ferry::test;

namespace {

/// Keeps a copy from ending, until `resume` is called.
struct Obstacle {
  void (*resume)() = nullptr;
  std::atomic<bool> reached = false, removed = false;
} obstacle;

/// Makes the thread that first writes to the page wait there.
void trap_writes_to(uint8_t *page) {
  static uint8_t *trapped;
  static const auto page_size = static_cast<size_t>(getpagesize());
  trapped = page;
  struct sigaction action {};
  action.sa_handler = [](int) {
    for (obstacle.reached = true; !obstacle.removed;)
      usleep(1000);
  };
  sigaction(SIGSEGV, &action, nullptr);
  expect(mprotect(page, page_size, PROT_READ) == 0, "mprotect");
  obstacle.resume = [] { mprotect(trapped, page_size, PROT_READ | PROT_WRITE); };
}

auto simulator_control(const char *name) {
  void *const function = dlsym(dlopen("libcuda.so.1", RTLD_NOW), name);
  expect(function != nullptr, "the CUDA driver is not the simulated one");
  return reinterpret_cast<void (*)()>(function);
}

/// Joins its threads when static objects are destroyed.
struct JoinedAtExit {
  ~JoinedAtExit() {
    for (std::thread &thread : threads)
      thread.join();
  }
  std::vector<std::thread> threads;
};

} // namespace

/// Argument: "stream" or "context".
PROCESS_CASE(sync_leaves_later_failures) {
  const Rig rig("host");
  const bool of_context = arguments.at(0) == "context";
  const auto sync = [&] { return of_context ? ferry_ctx_sync(rig.ctx) : ferry_stream_sync(rig.stream); };
  // On one stream, the failure races with the end of the sync.
  for (int round = 0; round < 20; ++round) {
    Gate gate(rig.stream);
    gate.wait_until_reached();
    std::thread waiter = start_and_let_block([&] { expect_status(sync(), FERRY_OK, "the earlier sync"); });
    call(of_context ? rig.other : rig.stream, [](ferry_status) { return FERRY_ERR_DRIVER; });
    expect(eventually([&] { return pending(rig.other) == 0; }), "the host function did not run");
    gate.open();
    waiter.join();
    expect_status(sync(), FERRY_ERR_DRIVER, "the later sync");
  }
}

PROCESS_CASE(cancellation_waits_for_the_call) {
  const Rig rig("host");
  uint8_t byte = 0;
  const std::function<ferry_status()> waits[] = {
      [&] { return ferry_stream_sync(rig.stream); }, [&] { return ferry_ctx_sync(rig.ctx); },
      [&] { return ferry_event_wait(record(rig.stream), FERRY_FOREVER); },
      [&] { return ferry_buffer_sync(rig.buffer, 0, 1, FERRY_IN); },
      [&] { return ferry_buffer_read(&byte, rig.buffer, 0, 1); }};
  for (const auto &wait : waits) {
    Gate gate(rig.stream, {arg(rig.buffer, FERRY_OUT)});
    gate.wait_until_reached();
    ferry_status status = FERRY_ERR_INTERNAL;
    std::thread waiter = start_and_let_block([&] {
      status = wait();
      pthread_testcancel();
      expect(false, "the cancellation was lost");
    });
    pthread_cancel(waiter.native_handle());
    gate.open();
    waiter.join();
    expect_status(status, FERRY_OK, "the cancelled call");
  }
}

/// Arguments: what copies into the waiting thread's memory ("cpu", or for CUDA "dma" or "staged"); and
/// whether its sync begins "before" or "after" exit() does.
PROCESS_CASE(sync_during_exit_outlasts_its_work) {
  static JoinedAtExit joined; // Made before the library's first use, so destroyed after it has stopped.
  const std::string &route = arguments.at(0);
  const bool begins_before = arguments.at(1) == "before";
  constexpr size_t size = MiB;
  alignas(64 * KiB) static uint8_t memory[size];
  static const Rig *const rig = new Rig(route == "cpu" ? "host" : "cuda:0", size);
  [[maybe_unused]] static const Buffer *volatile pinned =
      route == "dma" ? new Buffer(wrap(rig->ctx, memory, size, FERRY_BUFFER_PINNED)) : nullptr;
  must(ferry_buffer_read(memory, rig->buffer, 0, size)); // Pinning the ring would wait for the device.
  fill(rig->buffer, 1, rig->stream);
  must(ferry_ctx_sync(rig->ctx));

  if (route == "cpu") {
    trap_writes_to(memory + size / 2);
  } else {
    simulator_control("ferry_sim_pause")();
    obstacle.resume = simulator_control("ferry_sim_resume");
    obstacle.reached = true;
  }
  must(ferry_buffer_read_async(memory, rig->buffer, 0, size, rig->stream));
  expect(eventually([] { return obstacle.reached.load(); }), "the copy did not start");

  static constexpr auto wait_for_exit = [] {
    size_t count = 0;
    expect(eventually([&] { return ferry_stream_pending(rig->other, &count) != FERRY_OK; }),
           "the library did not stop");
  };
  joined.threads.push_back(start_and_let_block([begins_before] {
    if (!begins_before)
      wait_for_exit();
    ferry_stream_sync(rig->stream);
    const Bytes seen(memory, memory + size);
    expect(eventually([] { return obstacle.removed.load(); }), "the obstacle was never removed");
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
    expect(difference(memory, seen).empty(), "the copy went on after the sync had returned");
  }));
  joined.threads.emplace_back([begins_before] {
    wait_for_exit();
    // Time for the sync to return too early. One that is under way looks for an exit twice a second.
    std::this_thread::sleep_for(std::chrono::milliseconds(begins_before ? 700 : 50));
    obstacle.resume();
    obstacle.removed = true;
  });
}
