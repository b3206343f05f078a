// A caller that outruns the device: when it is made to wait, and when it must not be.
#include "fixture.hpp"
#include "support/native.hpp"
#include "support/task.hpp"

namespace {

constexpr size_t most_unfinished = 16384;
/// If each call past the bound waited for 100 ms, a gate or a stall would give way, and fail the test.
constexpr size_t far_past_the_bound = most_unfinished + 1000;

/// Runs `step` that many times, on a thread of its own.
class Producer {
public:
  Producer(size_t steps, const std::function<void()> &step)
      : thread_(std::async(std::launch::async, [this, steps, step] {
          for (; done_ < steps; ++done_)
            step();
        })) {}

  /// How many steps it has made, once it has made `least` and has had the time to make more. That is longer
  /// than a call waits for user code. A slow machine can only hide a fault.
  [[nodiscard]] size_t stops_after(size_t least) const {
    eventually([&] { return done_ >= least; });
    thread_.wait_for(std::chrono::milliseconds(250));
    return done_;
  }
  void join() { thread_.get(); }

private:
  std::atomic<size_t> done_ = 0;
  std::future<void> thread_;
};

void queue_fills(const Rig &rig, size_t count) {
  for (size_t index = 0; index < count; ++index)
    fill(rig.buffer, 1, rig.stream, 0, 1);
}

} // namespace

SIM_TEST("a stream has at most 16,384 unfinished operations") {
  const IdleRig rig("cuda:0");
  size_t most = 0;
  Stall stall;
  Producer producer(far_past_the_bound, [&] {
    queue_fills(rig, 1);
    most = std::max(most, pending(rig.stream));
  });
  CHECK(producer.stops_after(most_unfinished) == most_unfinished);
  fill(rig.spare, 1, rig.other);
  stall.end();
  producer.join();
  CHECK(most == most_unfinished);
}

SIM_TEST("a caller goes past the bound behind user code that makes no progress") {
  const IdleRig rig("cuda:0"), far("host");
  Gate gate(far.stream);
  std::future<void> bracketing;
  SECTION("a host function on another device, by way of an event") {
    CHECK_OK(ferry_stream_wait(rig.stream, record(far.stream)));
  }
  const auto wait_for_gate = [&] { return eventually([&] { return pending(far.stream) == 0; }); };
  SECTION("a task") {
    task(rig.other, {ferry_arg_out(rig.buffer)},
         [&](Parts, ferry_status) { return wait_for_gate() ? FERRY_OK : FERRY_ERR_TIMEOUT; });
  }
  SECTION("another thread's bracket") {
    bracketing = std::async(std::launch::async, [&] {
      const Bracket bracket(rig.stream, {});
      wait_for_gate();
    });
    CHECK(eventually([&] { return pending(rig.stream) == 1; }));
  }
  queue_fills(rig, far_past_the_bound);
  CHECK(pending(rig.stream) >= far_past_the_bound);
  gate.open();
  CHECK_OK(ferry_ctx_sync(rig.ctx));
}

SIM_TEST("a caller that has gone past a host function waits again once the stream has moved") {
  const IdleRig rig("cuda:0");
  Gate gate(rig.stream);
  queue_fills(rig, far_past_the_bound);
  Stall stall;
  gate.open();
  CHECK(eventually([&] { return pending(rig.stream) == far_past_the_bound; }));
  Producer producer(1, [&] { queue_fills(rig, 1); });
  CHECK(producer.stops_after(0) == 0);
  stall.end();
  producer.join();
  CHECK(pending(rig.stream) <= most_unfinished);
}

SIM_TEST("a host function, a task and a bracket never wait for a stream to catch up") {
  const IdleRig rig("cuda:0"), far("host");
  const auto outrun = [&](auto...) {
    queue_fills(rig, most_unfinished + 10);
    return FERRY_OK;
  };
  const Stall stall;
  SECTION("a host function") { call(far.stream, outrun); }
  SECTION("a task") { task(far.stream, {}, outrun); }
  SECTION("a bracket") {
    const Bracket bracket(far.stream, {});
    outrun();
  }
  CHECK_OK(ferry_stream_sync(far.stream));
  CHECK(pending(rig.stream) == most_unfinished + 10);
}

// With FERRY_POOL_BYTES=1M.
TEST_CASE_METHOD(Simulated, "the library's scratch memory and pinned tables stay within the pool's bound",
                 "[.small_pool]") {
  constexpr size_t bound = MiB, piece = 256 * KiB, steps = 60;
  const IdleRig rig("cuda:0", 2 * piece);
  std::vector<ferry_copy> pages(2048);
  for (size_t index = 0; index < pages.size(); ++index)
    pages[index] = {rig.spare, 8 * index, rig.buffer, 16 * index, 1};
  const auto batch = [&] { must(ferry_buffer_copy_batch_async(pages.data(), pages.size(), rig.stream)); };
  // One stream would use the same scratch memory each time.
  const auto shift = [&] {
    must(ferry_buffer_copy_async(rig.buffer, 1, rig.buffer, 0, piece, make_stream(rig.ctx)));
  };
  const bool tables = GENERATE(false, true);
  CAPTURE(tables);
  const std::function<void()> step = tables ? std::function(batch) : std::function(shift);
  step(); // Loading a kernel may wait for the device.
  CHECK_OK(ferry_ctx_sync(rig.ctx));

  Stall stall;
  Producer producer(steps, step);
  CHECK(producer.stops_after(4) < steps);
  const ferry_ctx_stats held = stats_of(rig.ctx);
  CHECK((tables ? held.pinned_bytes : held.cached_bytes) >= piece / 2);
  CHECK(held.pinned_bytes <= bound + piece);
  CHECK(held.peak_bytes <= 2 * rig.size + bound + piece);
  stall.end();
  producer.join();
  CHECK_OK(ferry_ctx_sync(rig.ctx));
}
