// Calls from several threads at once. Workers throw, since Catch2's macros are for one thread.
#include "conformance/fixtures.hpp"
#include "support/checks.hpp"

#include <future>
#include <latch>
#include <stdexcept>

using namespace ferry::test;

namespace {

constexpr size_t thread_count = 4;

/// Starts `work(0)` to `work(thread_count - 1)` together, and rethrows the first failure.
void in_parallel(const std::function<void(size_t)> &work) {
  std::latch start(thread_count);
  std::vector<std::future<void>> threads(thread_count);
  for (size_t index = 0; index < thread_count; ++index)
    threads[index] = std::async(std::launch::async, [&, index] {
      start.arrive_and_wait();
      work(index);
    });
  for (auto &thread : threads)
    thread.get();
}

void must_equal(const Bytes &actual, const Bytes &expected) {
  if (const std::string problem = difference(actual, expected); !problem.empty())
    throw std::runtime_error(problem);
}

} // namespace

TEST_CASE("each thread has its own last error", "[errors][threads]") {
  CHECK_STATUS(ferry_ctx_sync(nullptr), FERRY_ERR_INVALID);
  std::array<std::string, thread_count> at_start, at_end;
  std::latch all_failed(thread_count);
  in_parallel([&](size_t index) {
    at_start[index] = ferry_last_error();
    ferry_ctx_make(("abacus" + std::to_string(index)).c_str(), 0, Ctx().out());
    all_failed.arrive_and_wait();
    at_end[index] = ferry_last_error();
  });
  for (size_t index = 0; index < thread_count; ++index) {
    CHECK(at_start[index].empty());
    CHECK_CONTAINS(at_end[index], "abacus" + std::to_string(index));
  }
  CHECK_LAST_ERROR("ferry_ctx_sync");
}

TEST_CASE("threads that race to open and close a device share one context", "[contexts][threads]") {
  FOR_EACH_DEVICE();
  std::array<Ctx, thread_count> contexts;
  in_parallel([&](size_t index) {
    for (int round = 0; round < 5; ++round)
      must_equal(download(alloc(make_ctx(device, 0), 9, FERRY_BUFFER_ZERO)), Bytes(9));
    contexts[index] = make_ctx(device, 0);
  });
  for (const Ctx &ctx : contexts)
    CHECK(ctx.get() == contexts[0].get());
}

TEST_CASE("threads share two contexts, their pools and their default streams", "[threads]") {
  FOR_EACH_PAIR();
  const Rig a(pair.from), b(pair.to);
  CHECK_NOTHROW(in_parallel([&](size_t index) {
    const Stream own = make_stream(b.ctx);
    for (size_t round = 0; round < 12; ++round) {
      const Bytes data = pattern(round % 3 ? 1001 : 300 * KiB, index * 100 + round);
      ferry_stream *stream = round % 2 ? own.get() : nullptr;
      Buffer moved;
      must(ferry_buffer_transfer(b.ctx, make_buffer(a.ctx, all_kinds[round % all_kinds.size()], data), 0,
                                 data.size(), 0, stream, moved.out()));
      must_equal(download(moved), data);
    }
  }));
}

TEST_CASE("racing calls on one buffer take effect whole, in some order", "[threads]") {
  FOR_EACH_PAIR();
  const Rig a(pair.from, 300 * KiB), b(pair.to, a.size);
  CHECK_NOTHROW(in_parallel([&](size_t index) {
    const Stream here = make_stream(a.ctx), there = make_stream(b.ctx);
    for (size_t round = 0; round < 6; ++round) {
      const auto value = static_cast<uint8_t>(index * 16 + round);
      if (round % 2)
        fill(a.buffer, value, here);
      else
        upload(a.buffer, a.all(value));
      if (index % 2) // Opposite directions, so that taking two locks in call order would deadlock.
        copy_all(b.buffer, a.buffer, there);
      else
        copy_all(a.buffer, b.buffer, here);
      const Bytes seen = download(round % 3 ? a.buffer : b.buffer);
      must_equal(seen, a.all(seen[0]));
    }
  }));
}

TEST_CASE("no update is lost when threads queue host functions on the same bytes", "[threads]") {
  FOR_EACH_DEVICE();
  constexpr size_t rounds = 50;
  const Rig rig(device);
  const Buffer counter = make_buffer(rig.ctx, Kind::pinned, rig.all(0));
  in_parallel([&](size_t) {
    const Stream own = make_stream(rig.ctx);
    for (size_t round = 0; round < rounds; ++round) {
      queue_increment(round % 2 ? own : rig.stream, counter, 0, rig.size);
      copy_all(rig.buffer, counter, own);
    }
  });
  CHECK_BYTES(download(rig.buffer), rig.all(thread_count * rounds));
}

TEST_CASE("every waiter wakes, and only one sync reports a failure", "[threads]") {
  FOR_EACH_DEVICE();
  const Rig rig(device);
  Gate gate(rig.stream);
  fill(rig.buffer, 1, rig.stream);
  const Event event = record(rig.stream);
  std::atomic<size_t> from_event = 0, from_sync = 0;
  in_parallel([&](size_t index) {
    if (index == 0 && is_held(rig.stream))
      gate.open(planted);
    if (index % 2)
      from_event += ferry_event_wait(event, FERRY_FOREVER) == planted;
    from_sync += ferry_stream_sync(rig.stream) == planted;
  });
  CHECK(from_event == thread_count / 2);
  CHECK(from_sync == 1);
}

TEST_CASE("a context's sync on another thread does not take a failure from the thread that queued the work",
          "[threads]") {
  FOR_EACH_DEVICE();
  const Rig rig(device);
  const auto sync_elsewhere = [&] {
    return std::async(std::launch::async, ferry_ctx_sync, rig.ctx.get()).get();
  };
  queue_failure(rig.stream);
  CHECK_STATUS(sync_elsewhere(), planted);
  CHECK_OK(sync_elsewhere());
  CHECK_STATUS(ferry_event_wait(record(rig.stream), FERRY_FOREVER), planted);
  CHECK_OK(ferry_event_wait(record(rig.stream), FERRY_FOREVER));
  CHECK_STATUS(ferry_stream_sync(rig.stream), planted);
  CHECK_OK(ferry_stream_sync(rig.stream));

  queue_failure(rig.stream);
  CHECK_STATUS(ferry_ctx_sync(rig.ctx), planted);
  CHECK_OK(ferry_event_wait(record(rig.stream), FERRY_FOREVER));
  CHECK_OK(ferry_stream_sync(rig.stream));

  INFO("after another thread's failure on the stream");
  std::async(std::launch::async, [&] { queue_failure(rig.stream, {}, FERRY_ERR_KERNEL); }).get();
  queue_failure(rig.stream);
  CHECK_STATUS(sync_elsewhere(), FERRY_ERR_KERNEL);
  CHECK_OK(sync_elsewhere()); // A new thread does not inherit the failure of one that has ended.
  CHECK_STATUS(ferry_stream_sync(rig.stream), planted);

  INFO("after a third thread's sync of the stream");
  queue_failure(rig.stream);
  CHECK_STATUS(sync_elsewhere(), planted);
  CHECK_OK(std::async(std::launch::async, ferry_stream_sync, rig.stream.get()).get());
  CHECK_STATUS(ferry_stream_sync(rig.stream), planted);

  INFO("by its own sync of the context, even if the stream has been released");
  for (const bool released : {false, true}) {
    released ? queue_failure(make_stream(rig.ctx)) : queue_failure(rig.stream);
    CHECK_STATUS(sync_elsewhere(), planted);
    CHECK_STATUS(ferry_ctx_sync(rig.ctx), planted);
    CHECK_OK(ferry_ctx_sync(rig.ctx));
  }
}
