// The promise: work waits for the earlier work on its bytes, and for nothing else.
#include "conformance/fixtures.hpp"
#include "support/checks.hpp"

using namespace ferry::test;

namespace {

constexpr size_t rig_size = Rig::default_size;

Bytes all(uint8_t value) { return repeated({value}, rig_size); }

/// Checks that `stream` cannot finish while `gate` is shut, and can once it is open.
void check_held_by(Gate &gate, ferry_stream *stream) {
  CHECK(is_held(stream));
  gate.open();
  CHECK_OK(ferry_stream_sync(stream));
}

/// In each hazard, held work on `first` and later work on `second` meet in `shared`, a buffer of
/// `first`'s context. `shared` starts as ones and `own`, of `second`'s context, as twos.
struct Hazard {
  Hazard(ferry_stream *first_stream, ferry_stream *second_stream, Kind kind)
      : first(first_stream), second(second_stream),
        shared(make_buffer(ferry_stream_ctx(first), kind, all(1))),
        own(make_buffer(ferry_stream_ctx(second), Kind::device, all(2))),
        copy(alloc(ferry_stream_ctx(first), rig_size)), gate(first) {}

  void read_after_write() {
    fill(shared, 3, first);
    copy_all(own, shared, second);
    check_held_by(gate, second);
    CHECK_BYTES(download(own), all(3));
  }

  void write_after_read() {
    copy_all(copy, shared, first);
    copy_all(shared, own, second);
    check_held_by(gate, second);
    CHECK_BYTES(download(copy), all(1));
    CHECK_BYTES(download(shared), all(2));
  }

  void write_after_write() {
    fill(shared, 3, first);
    copy_all(shared, own, second);
    check_held_by(gate, second);
    CHECK_BYTES(download(shared), all(2));
  }

  void read_after_read() {
    copy_all(copy, shared, first);
    copy_all(own, shared, second);
    CHECK_OK(ferry_stream_sync(second));
    CHECK_BYTES(download(own), all(1));
  }

  ferry_stream *first, *second;
  Buffer shared, own, copy;
  Gate gate;
};

void check_hazards(ferry_stream *first, ferry_stream *second) {
  for (const Kind kind : all_kinds) {
    CAPTURE(kind);
    Hazard(first, second, kind).read_after_write();
    Hazard(first, second, kind).write_after_read();
    Hazard(first, second, kind).write_after_write();
    Hazard(first, second, kind).read_after_read();
  }
}

/// With no gate, the vendor has the work at once, and its own waits must keep the order.
void check_relay(const Rig &writer, ferry_stream *reader) {
  constexpr uint8_t rounds = 24;
  const Buffer log = alloc(ferry_stream_ctx(reader), rounds * writer.size);
  Bytes expected;
  for (uint8_t round = 0; round < rounds; ++round) {
    fill(writer.buffer, round + 1, writer.stream);
    CHECK_OK(ferry_buffer_copy_async(log, round * writer.size, writer.buffer, 0, writer.size, reader));
    expected.resize(expected.size() + writer.size, round + 1);
  }
  CHECK_BYTES(download(log), expected);
}

} // namespace

TEST_CASE("two streams of a context wait for each other unless both only read", "[ordering]") {
  FOR_EACH_DEVICE();
  const Rig rig(device, 64 * KiB);
  check_hazards(rig.stream, rig.other);
  check_relay(rig, rig.other);
}

TEST_CASE("streams of two contexts wait for each other unless both only read", "[ordering]") {
  FOR_EACH_PAIR();
  const Rig a(pair.from, 64 * KiB), b(pair.to);
  check_hazards(a.stream, b.stream);
  check_relay(a, b.stream);
}

TEST_CASE("a write waits for every one of many readers", "[ordering]") {
  FOR_EACH_DEVICE();
  const Rig rig(device);
  std::vector<Stream> readers;
  for (const auto &name : devices()) {
    readers.push_back(make_stream(rig.ctx));
    readers.push_back(make_stream(make_ctx(name)));
  }
  for (size_t slowest = 0; slowest < readers.size(); ++slowest) {
    CAPTURE(slowest);
    upload(rig.buffer, all(1));
    std::vector<Buffer> copies;
    std::vector<Gate> gates;
    for (const Stream &reader : readers) {
      gates.emplace_back(reader);
      copy_all(copies.emplace_back(alloc(ferry_stream_ctx(reader), rig_size)), rig.buffer, reader);
    }
    fill(rig.buffer, 2, rig.stream);
    Gate last = std::move(gates[slowest]);
    gates.clear();
    check_held_by(last, rig.stream);
    for (const Buffer &copy : copies)
      CHECK_BYTES(download(copy), all(1));
  }
}

TEST_CASE("neighbouring bytes do not wait, and one shared byte does", "[ordering]") {
  FOR_EACH_DEVICE();
  const Rig rig(device);
  for (const Kind kind : all_kinds) {
    CAPTURE(kind);
    const bool tracked_whole = driver_of(device) == "opencl" && kind == Kind::device;
    const Buffer buffer = make_buffer(rig.ctx, kind, all(0));
    const Stream left = make_stream(rig.ctx), right = make_stream(rig.ctx);
    Gate gate(rig.stream);
    fill(view(buffer, 1001, 100), 1, rig.stream);
    fill(buffer, 2, rig.other, 0, 1001);
    fill(view(buffer, 1101, rig_size - 1101), 2, rig.other);
    if (!tracked_whole) {
      CHECK_OK(ferry_stream_sync(rig.other));
      CHECK_BYTES(download(buffer, 0, 1001), Bytes(1001, 2));
    }
    fill(buffer, 3, left, 1000, 2);
    fill(view(buffer, 1100, 2), 3, right);
    CHECK(is_held(left));
    check_held_by(gate, right);
    CHECK_BYTES(download(buffer), patched(patched(all(2), 1000, Bytes(102, 3)), 1002, Bytes(98, 1)));
  }
}

TEST_CASE("a read waits for each stream that wrote a part of its bytes", "[ordering]") {
  FOR_EACH_DEVICE();
  const Rig rig(device);
  for (const size_t slowest : {0, 1, 2}) {
    CAPTURE(slowest);
    fill(rig.buffer, 0, rig.stream);
    std::vector<Gate> gates;
    for (size_t part = 0; part < 3; ++part) {
      const Stream writer = make_stream(rig.ctx);
      if (part == slowest)
        gates.emplace_back(writer);
      fill(rig.buffer, 1, writer, part * 1000, 1000);
    }
    copy_all(rig.spare, rig.buffer, rig.stream);
    check_held_by(gates[0], rig.stream);
    CHECK_BYTES(download(rig.spare), patched(all(0), 0, Bytes(3000, 1)));
  }
}

TEST_CASE("overlapping wraps in two contexts are ordered by address", "[ordering]") {
  FOR_EACH_PAIR();
  Loan loan(Bytes(3000));
  const Rig a(pair.from), b(pair.to);
  Buffer low, high;
  REQUIRE_OK(loan.try_wrap(a.ctx, 0, 0, 2000, low.out()));
  Gate gate(a.stream);
  fill(low, 1, a.stream);
  low.reset(); // The work that is queued on it still counts.
  REQUIRE_OK(loan.try_wrap(b.ctx, 0, 1000, 2000, high.out()));

  fill(high, 2, b.stream, 1000);
  CHECK_OK(ferry_stream_sync(b.stream));
  copy_all(b.buffer, high, b.stream);
  check_held_by(gate, b.stream);
  CHECK_BYTES(download(b.buffer, 0, 2000), patched(Bytes(2000, 2), 0, Bytes(1000, 1)));
}

TEST_CASE("a raw pointer into a live buffer, or a wrap of it, is tracked as that buffer", "[ordering]") {
  FOR_EACH_PAIR();
  const Rig a(pair.from), b(pair.to);
  upload(b.spare, all(2));
  for (const Kind kind : addressable_kinds(pair.from)) {
    CAPTURE(kind);
    const Buffer buffer = make_buffer(a.ctx, kind, all(0));
    uint8_t *inside = host_pointer(buffer) + 101;

    Gate before_write(a.stream);
    fill(buffer, 1, a.stream);
    CHECK_OK(ferry_buffer_write_async(b.buffer, 0, inside, 100, b.stream));
    copy_all(view(b.buffer, 100, 100), wrap(b.ctx, inside, 100), b.other);
    CHECK(is_held(b.other));
    check_held_by(before_write, b.stream);
    CHECK_BYTES(download(b.buffer, 0, 200), Bytes(200, 1));

    Gate before_raw_write(b.stream);
    CHECK_OK(ferry_buffer_read_async(inside, b.spare, 0, 100, b.stream));
    copy_all(a.buffer, buffer, a.stream);
    check_held_by(before_raw_write, a.stream);
    CHECK_BYTES(download(a.buffer), patched(all(1), 101, Bytes(100, 2)));
  }
}

TEST_CASE("a plain raw pointer is read and written in the order of its stream", "[ordering]") {
  FOR_EACH_DEVICE();
  const size_t length = GENERATE(as<size_t>{}, 100, 3 * MiB);
  const bool held = GENERATE(false, true);
  CAPTURE(length, held);
  Bytes raw(length);
  const Rig rig(device, length);
  upload(rig.buffer, pattern(length));
  Gate gate(held ? rig.stream : rig.other);
  CHECK_OK(ferry_buffer_read_async(raw.data(), rig.buffer, 0, length, rig.stream));
  CHECK_OK(ferry_buffer_write_async(rig.spare, 0, raw.data(), length, rig.stream));
  fill(rig.buffer, 7, rig.stream);
  CHECK_OK(ferry_buffer_read_async(raw.data(), rig.buffer, 0, length, rig.stream));
  gate.open();
  CHECK_OK(ferry_stream_sync(rig.stream));
  CHECK_BYTES(download(rig.spare), pattern(length));
  CHECK_BYTES(raw, rig.all(7));
}

TEST_CASE("blocking calls wait neither for the default stream nor for unrelated work", "[ordering]") {
  FOR_EACH_PAIR();
  const Rig a(pair.from), b(pair.to);
  const Gate a_default(default_stream(a.ctx)), b_default(default_stream(b.ctx));
  const Gate a_stream(a.stream), b_stream(b.stream);
  copy_all(b.spare, a.spare, b.stream);

  upload(a.buffer, pattern(rig_size));
  CHECK_OK(ferry_buffer_copy(b.buffer, 0, a.buffer, 0, rig_size));
  CHECK_OK(ferry_buffer_sync(b.buffer, 0, rig_size, FERRY_INOUT));
  CHECK_BYTES(download(b.buffer), pattern(rig_size));
  CHECK_OK(ferry_buffer_sync(a.spare, 0, rig_size, FERRY_IN)); // The held copy only reads it.
  CHECK_BYTES(download(a.spare), all(0));
}

TEST_CASE("blocking calls wait for the earlier work on their bytes", "[ordering][threads]") {
  FOR_EACH_DEVICE();
  Bytes raw(rig_size);
  const Rig rig(device), far("host");
  const Buffer pinned = alloc(rig.ctx, rig_size, FERRY_BUFFER_PINNED);
  const auto waits = [&](const ferry_arg &earlier, const std::function<ferry_status()> &blocking_call) {
    Gate gate(rig.stream, {earlier});
    return waits_for(gate, blocking_call);
  };
  const ferry_arg writer = arg(rig.buffer, FERRY_OUT), reader = arg(rig.buffer, FERRY_IN);
  CHECK(waits(writer, [&] { return ferry_buffer_read(raw.data(), rig.buffer, 0, rig_size); }));
  CHECK(waits(writer, [&] { return ferry_buffer_copy(far.buffer, 0, rig.buffer, 0, rig_size); }));
  CHECK(waits(writer, [&] { return ferry_buffer_sync(rig.buffer, 0, rig_size, FERRY_IN); }));
  for (const ferry_arg &earlier : {writer, reader}) {
    CAPTURE(earlier.access);
    CHECK(waits(earlier, [&] { return ferry_buffer_write(rig.buffer, 0, raw.data(), rig_size); }));
    CHECK(waits(earlier, [&] { return ferry_buffer_copy(rig.buffer, 0, rig.spare, 0, rig_size); }));
    for (const ferry_access access : {0U + FERRY_OUT, 0U + FERRY_INOUT, 0U + (FERRY_IN | FERRY_OUT)})
      CHECK(waits(earlier, [&] { return ferry_buffer_sync(rig.buffer, 0, rig_size, access); }));
  }
  uint8_t *inside = host_pointer(pinned) + 1;
  CHECK(waits(arg(pinned, FERRY_OUT), [&] { return ferry_buffer_write(far.buffer, 0, inside, 9); }));
  CHECK(waits(arg(pinned, FERRY_IN), [&] { return ferry_buffer_read(inside, far.buffer, 0, 9); }));
}

TEST_CASE("a consumer does not wait for what its producer queued afterwards", "[ordering]") {
  FOR_EACH_PAIR();
  const Rig a(pair.from), b(pair.to);
  const Gate elsewhere(b.other, {arg(b.spare, FERRY_OUT)});
  const auto check_consumer = [&](ferry_stream *producer, uint8_t value) {
    copy_all(b.buffer, a.buffer, b.stream);
    CHECK_BYTES(download(b.buffer), all(value));
    CHECK(pending(producer) >= 1);
  };
  fill(a.buffer, 1, a.stream);
  const Gate later_function(a.stream);
  check_consumer(a.stream, 1);

  fill(a.buffer, 2, a.other);
  copy_all(a.spare, b.spare, a.other);
  check_consumer(a.other, 2);

  const Stream third = make_stream(a.ctx);
  fill(a.buffer, 3, third);
  CHECK_OK(ferry_stream_wait(third, record(a.stream)));
  fill(alloc(a.ctx, 1), 0, third);
  check_consumer(third, 3);
}

TEST_CASE("work queues behind an operation that waits for another context", "[ordering]") {
  FOR_EACH_PAIR();
  const Rig a(pair.from), b(pair.to);
  Gate gate(a.stream);
  fill(a.buffer, 1, a.stream);
  copy_all(b.buffer, a.buffer, b.stream);
  fill(b.spare, 2, b.stream); // Only its stream holds this one.
  copy_all(a.spare, b.spare, a.other);
  check_held_by(gate, a.other);
  CHECK_BYTES(download(b.buffer), all(1));
  CHECK_BYTES(download(a.spare), all(2));
}

TEST_CASE("held copies that would fill the staging ring do not starve others", "[ordering]") {
  FOR_EACH_PAIR();
  const Rig a(pair.from, 4 * MiB), b(pair.to, 4 * MiB);
  const Gate gate(a.stream, {arg(a.buffer, FERRY_OUT)});
  for (int i = 0; i < 17; ++i) // 68 MiB, each copy at the head of a stream.
    copy_all(b.buffer, a.buffer, make_stream(b.ctx));
  const Bytes data = pattern(a.size);
  upload(a.spare, data);
  copy_all(b.spare, a.spare, b.stream);
  CHECK_BYTES(download(b.spare), data);
}

TEST_CASE("a NULL stream is the default stream of the destination, or of a read's source", "[ordering]") {
  FOR_EACH_PAIR();
  Bytes raw(rig_size);
  const Rig a(pair.from), b(pair.to);
  const Stream standard = default_stream(b.ctx);
  const Gate gate(standard);
  Buffer moved, zeroed;
  fill(b.buffer, 1, nullptr);
  copy_all(b.buffer, a.buffer, nullptr);
  CHECK_OK(ferry_buffer_write_async(b.buffer, 0, raw.data(), rig_size, nullptr));
  CHECK_OK(ferry_buffer_read_async(raw.data(), b.buffer, 0, rig_size, nullptr));
  CHECK_OK(ferry_buffer_transfer(b.ctx, a.buffer, 0, rig_size, 0, nullptr, moved.out()));
  CHECK_OK(ferry_buffer_alloc_async(b.ctx, rig_size, FERRY_BUFFER_ZERO, nullptr, zeroed.out()));
  CHECK(pending(standard) == 7);
  CHECK(pending(default_stream(a.ctx)) == 0);
}
