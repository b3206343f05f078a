// What a child of fork() may and may not do.
#include "process/case.hpp"
#include "support/kernels.hpp"
#include "support/native.hpp"

#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <deque>
#include <thread>

using namespace ferry::test;

namespace {

void expect_forked(const Rig &rig, ferry_event *event) {
  const Rig own("host");
  uint8_t byte = 0;
  size_t count = 0;
  void *native = nullptr;
  const std::vector<ferry_status> statuses{
      ferry_ctx_sync(rig.ctx),
      ferry_ctx_trim(rig.ctx),
      ferry_stream_make(rig.ctx, 0, Stream().out()),
      ferry_buffer_alloc(rig.ctx, 1, 0, Buffer().out()),
      ferry_stream_sync(rig.stream),
      ferry_stream_pending(rig.stream, &count),
      ferry_stream_record(rig.stream, 0, Event().out()),
      ferry_event_wait(event, FERRY_FOREVER),
      ferry_stream_wait(own.stream, event),
      ferry_buffer_read(&byte, rig.buffer, 0, 1),
      ferry_buffer_write_async(rig.buffer, 0, &byte, 1, nullptr),
      ferry_buffer_view(rig.buffer, 0, 1, 0, Buffer().out()),
      ferry_buffer_copy_async(own.buffer, 0, rig.buffer, 0, 1, own.stream),
      ferry_ctx_native(rig.ctx, &native),
      ferry_stream_native(rig.stream, &native),
      ferry_buffer_native(rig.buffer, &native, &count),
      ferry_stream_adopt(rig.ctx, nullptr, nullptr, nullptr, Stream().out()),
      ferry_buffer_adopt(rig.ctx, &byte, 1, 0, nullptr, nullptr, Buffer().out()),
      ferry_buffer_record(rig.buffer, 0, 1, FERRY_IN, Event().out()),
      ferry_buffer_bypass_pool(rig.buffer),
      ferry_stream_begin_native(rig.stream, nullptr, 0),
      ferry_stream_end_native(rig.stream, FERRY_OK),
  };
  for (size_t i = 0; i < statuses.size(); ++i)
    expect_status(statuses[i], FERRY_ERR_FORKED, "call " + std::to_string(i) + " on a parent's handle");
}

} // namespace

/// The child leaves by _exit(), since a vendor's own exit handlers need not survive a fork.
PROCESS_CASE(fork_with_every_driver) {
  std::deque<Rig> rigs;
  std::vector<Event> events;
  std::vector<Gate> gates;
  for (const auto &device : devices()) {
    const Rig &rig = rigs.emplace_back(device);
    gates.emplace_back(rig.stream).wait_until_reached();
    fill(rig.buffer, 1, rig.stream);
    events.push_back(record(rig.stream));
  }
  Bracket bracket(rigs[0].other, {}); // The child is not inside it.
  in_child(_exit, [&] {
    for (size_t i = 0; i < rigs.size(); ++i)
      expect_forked(rigs[i], events[i]);
    for (const auto &device : devices()) {
      Ctx ctx;
      const std::string driver = driver_of(device);
      if (driver != "host")
        expect_status(driver == "cuda"  ? ferry_ctx_adopt_cuda(&ctx, nullptr, nullptr, ctx.out())
                      : driver == "hsa" ? ferry_ctx_adopt_hsa(1, ctx.out())
                                        : ferry_ctx_adopt_opencl(&ctx, nullptr, ctx.out()),
                      FERRY_ERR_FORKED, "adopting a context of " + driver);
    }
    for (const auto &device : devices())
      for (const uint32_t flags : {0U, uint32_t{FERRY_CTX_PRIVATE}})
        expect_status(ferry_ctx_make(device.c_str(), flags, Ctx().out()),
                      device == "host" ? FERRY_OK : FERRY_ERR_FORKED, "opening " + device);
    events.clear();
    rigs.clear();
    use_device("host");
  });
  must(bracket.end());
  gates.clear();
  for (const Rig &rig : rigs)
    expect(download(rig.buffer) == rig.all(1), "the parent's work was lost");
}

/// The child's exit() must not wait for threads that only the parent has.
PROCESS_CASE(fork_with_host_only) {
  static std::atomic<int> releases = 0;
  Bytes memory = pattern(100);
  const Ctx shared = make_ctx("host", 0);
  round_trip(shared, make_ctx("host"));
  Buffer held, idle;
  must(ferry_buffer_wrap(shared, memory.data(), memory.size(), 0, nullptr, nullptr, held.out()));
  const auto count = [](void *) { ++releases; };
  must(ferry_buffer_wrap(shared, &releases, 1, 0, count, nullptr, idle.out()));
  const Gate gate(default_stream(shared), {arg(held, FERRY_OUT)});
  gate.wait_until_reached();
  const Kernel kernel = make_kernel(shared, add1_source, "add1");
  use_kernel("host");

  in_child(std::exit, [&] {
    expect_status(try_launch(kernel, 1, {}, nullptr), FERRY_ERR_FORKED, "a launch of the parent's kernel");
    use_kernel("host");
    idle.reset();
    const Ctx own = make_ctx("host", 0);
    expect(own.get() != shared.get(), "the child was given the parent's shared context");
    expect(download(wrap(own, memory.data(), memory.size())) == memory, "the parent's wrap still counts");
    for (const auto &device : devices()) // The parent loaded no vendor's driver.
      round_trip(own, make_ctx(device));
    expect(releases == 0, "the child called the parent's release function");
  });
}

PROCESS_CASE(fork_before_first_use) {
  const auto use_every_device = [] {
    for (const auto &device : devices())
      use_device(device);
  };
  in_child(std::exit, use_every_device);
  use_every_device();
}

/// The child must not inherit a lock that another thread of the parent held.
PROCESS_CASE(fork_while_busy) {
  const auto work = [] { round_trip(make_ctx("host", 0), make_ctx("host")); };
  work();
  const std::jthread busy([&](const std::stop_token &stop) {
    while (!stop.stop_requested())
      work();
  });
  for (int i = 0; i < 100; ++i)
    in_child(_exit, work);
}

/// Nor the stack of a thread that runs kernels: glibc would free its thread-local blocks, perhaps again.
PROCESS_CASE(fork_reuses_no_stack_of_a_kernel) {
  const Ctx ctx = make_ctx("host");
  const uintptr_t on_stack = kernels_stack_address(ctx);
  in_child(_exit, [&] {
    std::vector<std::jthread> threads; // Each keeps its stack until it is joined.
    while (threads.size() < 16)        // A pthread_t is an address near the top of the stack.
      expect(threads.emplace_back([] {}).native_handle() - on_stack > MiB, "a stack was reused");
  });
}

/// Nor a dynamic loader that was half way through loading or unloading a kernel.
PROCESS_CASE(fork_while_kernels_come_and_go) {
  const auto work = [] { use_kernel("host"); };
  work();
  const std::jthread busy([&](const std::stop_token &stop) {
    while (!stop.stop_requested())
      work();
  });
  for (int i = 0; i < 200; ++i)
    in_child(_exit, work);
}
