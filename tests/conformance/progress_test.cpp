// Watching work finish: ferry_stream_pending(), syncs and events.
#include "conformance/fixtures.hpp"
#include "support/checks.hpp"

using namespace ferry::test;

namespace {

uint64_t elapsed(ferry_event *start, ferry_event *end) {
  uint64_t ns = UINT64_MAX;
  must(ferry_event_elapsed(start, end, &ns));
  return ns;
}

} // namespace

TEST_CASE("pending rises by one for each call on a held stream, whatever its route", "[pending]") {
  FOR_EACH_PAIR();
  Bytes raw(MiB + 1);
  const Rig a(pair.from, raw.size()), b(pair.to, raw.size());
  CHECK(pending(b.stream) == 0);
  Gate gate(b.stream);
  size_t expected = 1;
  const auto counts_once = [&](ferry_status status) {
    must(status);
    return pending(b.stream) == ++expected;
  };
  const Bytes unit = pattern(16);
  Buffer moved;
  CHECK(counts_once(ferry_buffer_copy_async(b.buffer, 0, a.buffer, 0, a.size, b.stream)));
  CHECK(counts_once(ferry_buffer_copy_async(a.buffer, 0, b.buffer, 0, 1, b.stream)));
  CHECK(counts_once(ferry_buffer_copy_async(b.spare, 0, b.buffer, 0, 64, b.stream)));
  CHECK(counts_once(ferry_buffer_copy_async(b.buffer, 1, b.buffer, 0, MiB, b.stream)));
  CHECK(counts_once(ferry_buffer_write_async(b.buffer, 0, raw.data(), raw.size(), b.stream)));
  CHECK(counts_once(ferry_buffer_read_async(raw.data(), b.buffer, 0, raw.size(), b.stream)));
  CHECK(counts_once(ferry_buffer_fill_async(b.buffer, 1, MiB, unit.data(), unit.size(), b.stream)));
  CHECK(counts_once(ferry_buffer_transfer(b.ctx, a.buffer, 0, a.size, 0, b.stream, moved.out())));
  CHECK(pending(a.stream) == 0);
  CHECK(pending(b.other) == 0);
  gate.open();
  CHECK_OK(ferry_stream_sync(b.stream));
  CHECK(pending(b.stream) == 0);
}

TEST_CASE("pending is 0 after a blocking read of the last copy's bytes", "[pending]") {
  FOR_EACH_PAIR();
  const Rig a(pair.from), b(pair.to);
  upload(a.buffer, pattern(a.size));
  for (ferry_stream *stream : {a.stream.get(), b.stream.get()}) {
    for (int i = 0; i < 5; ++i)
      copy_all(b.buffer, a.buffer, stream);
    CHECK_BYTES(download(b.buffer), pattern(a.size));
    CHECK(pending(stream) == 0);
  }
  copy_all(b.spare, b.buffer, b.stream);
  CHECK_BYTES(download(b.spare, 9, 1), slice(pattern(a.size), 9, 1));
  CHECK(pending(b.stream) == 0);
}

TEST_CASE("polling alone sees work finish, and never too soon", "[pending][events]") {
  FOR_EACH_DEVICE();
  Bytes raw(Rig::default_size);
  const Rig rig(device);
  fill(rig.buffer, 1, rig.stream);
  CHECK(eventually([&] { return pending(rig.stream) == 0; }));

  CHECK_OK(ferry_buffer_read_async(raw.data(), rig.buffer, 0, rig.size, rig.stream));
  REQUIRE(eventually([&] { return pending(rig.stream) == 0; }));
  CHECK_BYTES(raw, rig.all(1));

  fill(rig.buffer, 2, rig.stream);
  CHECK_OK(ferry_buffer_read_async(raw.data(), rig.buffer, 0, rig.size, rig.stream));
  const Event event = record(rig.stream);
  REQUIRE(eventually([&] { return ferry_event_wait(event, 0) == FERRY_OK; }));
  CHECK_BYTES(raw, rig.all(2));
}

TEST_CASE("pending falls to the work that is still held", "[pending]") {
  FOR_EACH_DEVICE();
  const Rig rig(device);
  Gate first(rig.stream);
  fill(rig.buffer, 1, rig.stream);
  const Gate second(rig.stream);
  fill(rig.buffer, 2, rig.stream);
  CHECK(pending(rig.stream) == 4);
  first.open();
  second.wait_until_reached();
  CHECK(pending(rig.stream) == 2);
}

TEST_CASE("a stream's sync and an event's wait block until the work has run", "[events][threads]") {
  FOR_EACH_DEVICE();
  const Rig rig(device);
  Gate before_sync(rig.stream);
  CHECK(waits_for(before_sync, [&] { return ferry_stream_sync(rig.stream); }));
  // The largest finite timeouts overflow a clock that counts signed nanoseconds.
  for (const uint64_t timeout : {FERRY_FOREVER, FERRY_FOREVER - 1, uint64_t{INT64_MAX}}) {
    CAPTURE(timeout);
    Gate gate(rig.stream);
    const Event event = record(rig.stream);
    CHECK(waits_for(gate, [&] { return ferry_event_wait(event, timeout); }));
  }
}

TEST_CASE("a timeout too long for the clock does not wrap round", "[events][threads]") {
  const Rig rig("host");
  for (const uint64_t timeout : {FERRY_FOREVER - 1, uint64_t{INT64_MAX} + 1, uint64_t{INT64_MAX}}) {
    CAPTURE(timeout);
    Gate gate(rig.stream);
    const Event event = record(rig.stream);
    CHECK(waits_for(gate, [&] { return ferry_event_wait(event, timeout); }));
  }
}

TEST_CASE("an event finishes with the work before it, and ignores what follows", "[events]") {
  FOR_EACH_DEVICE();
  const Rig rig(device);
  const Event idle = record(rig.stream);
  Gate before(rig.stream);
  fill(rig.buffer, 1, rig.stream);
  const Event event = record(rig.stream);
  const Gate after(rig.stream);

  CHECK_OK(ferry_event_wait(idle, FERRY_FOREVER));
  for (const uint64_t timeout : {0, 1, 1'000'000})
    CHECK_STATUS(ferry_event_wait(event, timeout), FERRY_ERR_TIMEOUT);
  before.open();
  CHECK_OK(ferry_event_wait(event, FERRY_FOREVER));
  CHECK_OK(ferry_event_wait(event, 0));
}

TEST_CASE("an event orders a raw pointer between two contexts", "[events]") {
  FOR_EACH_PAIR();
  Bytes raw(Rig::default_size);
  const Rig a(pair.from), b(pair.to);
  upload(a.buffer, pattern(a.size));
  Gate gate(a.stream);
  CHECK_OK(ferry_buffer_read_async(raw.data(), a.buffer, 0, a.size, a.stream));
  fill(b.spare, 1, b.stream);
  CHECK_OK(ferry_stream_wait(b.stream, record(a.stream))); // The wait outlives the event's handle.
  CHECK_OK(ferry_buffer_write_async(b.buffer, 0, raw.data(), b.size, b.stream));
  CHECK(is_held(b.stream));
  CHECK_BYTES(download(b.spare), b.all(1)); // Work from before the wait is not held.
  gate.open();
  CHECK_BYTES(download(b.buffer), pattern(a.size));
}

TEST_CASE("a wait carries through a stream that has no work of its own", "[events]") {
  FOR_EACH_DEVICE();
  const Rig rig(device);
  const Stream third = make_stream(rig.ctx);
  Gate gate(rig.stream);
  CHECK_OK(ferry_stream_wait(rig.stream, record(rig.stream)));
  CHECK_OK(ferry_stream_wait(rig.other, record(rig.stream)));
  CHECK_OK(ferry_stream_wait(third, record(rig.other)));
  CHECK(is_held(third));
  gate.open();
  CHECK_OK(ferry_stream_sync(third));
  CHECK(pending(rig.stream) == 0);
}

TEST_CASE("an event reports, every time, the failure that was unreported before it", "[events]") {
  FOR_EACH_DEVICE();
  const Rig rig(device);
  const Event early = record(rig.stream);
  queue_failure(rig.stream);
  fill(rig.buffer, 1, rig.stream);
  const Event event = record(rig.stream);
  CHECK_OK(ferry_stream_wait(rig.other, event));

  CHECK_STATUS(ferry_event_wait(event, FERRY_FOREVER), planted);
  CHECK_OK(ferry_event_wait(early, FERRY_FOREVER));
  CHECK_STATUS(ferry_event_wait(record(rig.stream), FERRY_FOREVER), planted);
  CHECK_STATUS(ferry_stream_sync(rig.stream), planted);
  CHECK_STATUS(ferry_event_wait(event, 0), planted);
  CHECK_OK(ferry_event_wait(record(rig.stream), FERRY_FOREVER));
  CHECK_OK(ferry_event_wait(record(rig.other), FERRY_FOREVER));
  CHECK_OK(ferry_stream_sync(rig.other));
}

TEST_CASE("an event keeps a failure that a sync reports before anyone waits for it", "[events]") {
  FOR_EACH_DEVICE();
  const Rig rig(device);
  Gate gate(rig.stream);
  const Event event = record(rig.stream);
  gate.open(planted);
  CHECK_STATUS(ferry_stream_sync(rig.stream), planted);
  queue_failure(rig.stream, {}, FERRY_ERR_UNSUPPORTED);
  CHECK_STATUS(ferry_stream_sync(rig.stream), FERRY_ERR_UNSUPPORTED);
  CHECK_STATUS(ferry_event_wait(event, 0), planted);
}

TEST_CASE("timed events are in order, and 0 apart when reversed", "[events]") {
  FOR_EACH_DEVICE();
  const Rig rig(device, 4 * MiB);
  const Event start = record(rig.stream, FERRY_EVENT_TIMING);
  copy_all(rig.spare, rig.buffer, rig.stream);
  const Event middle = record(rig.stream, FERRY_EVENT_TIMING);
  CHECK_OK(ferry_stream_wait(rig.other, middle));
  copy_all(rig.buffer, rig.spare, rig.other);
  const Event end = record(rig.other, FERRY_EVENT_TIMING);
  CHECK(elapsed(start, end) > elapsed(start, middle));
  CHECK(elapsed(start, middle) > 0);
  CHECK(elapsed(end, start) == 0);
  CHECK(elapsed(start, start) == 0);
}

TEST_CASE("an event takes the time when its stream reaches it", "[events][threads]") {
  FOR_EACH_DEVICE();
  const Rig rig(device);
  Gate gate(rig.stream);
  const Event held = record(rig.stream, FERRY_EVENT_TIMING), later = record(rig.other, FERRY_EVENT_TIMING);
  CHECK_OK(ferry_event_wait(later, FERRY_FOREVER));
  uint64_t ns = 0;
  CHECK(waits_for(gate, [&] { return ferry_event_elapsed(later, held, &ns); }));
  CHECK(ns > 0);
}

TEST_CASE("only timed events of one context can be compared", "[events]") {
  FOR_EACH_DEVICE();
  const Rig a(device), b(device);
  const Event timed = record(a.stream, FERRY_EVENT_TIMING), untimed = record(a.stream);
  uint64_t ns = 0;
  CHECK_STATUS(ferry_event_elapsed(timed, untimed, &ns), FERRY_ERR_INVALID);
  CHECK_STATUS(ferry_event_elapsed(untimed, timed, &ns), FERRY_ERR_INVALID);
  CHECK_STATUS(ferry_event_elapsed(timed, record(b.stream, FERRY_EVENT_TIMING), &ns),
               FERRY_ERR_CONTEXT_MISMATCH);
}
