// Host memory that no buffer covers: the order of work on it, and how long its poison lasts.
#include "conformance/fixtures.hpp"
#include "support/checks.hpp"

using namespace ferry::test;

namespace {

struct RawMemory {
  Bytes raw = Bytes(Rig::default_size);
};

/// `buffer` is poisoned, so that a copy from it fails. No stream has a failure to report.
struct PoisonRig : RawMemory, Rig {
  explicit PoisonRig(const std::string &device) : Rig(device) {
    queue_failure(stream, {arg(buffer, FERRY_OUT)});
    ferry_stream_sync(stream);
  }

  /// Queues a copy to bytes [100, 200) of `raw`, which fails.
  void queue_failing_read() { must(ferry_buffer_read_async(&raw[100], buffer, 0, 100, stream)); }
  /// The outcome of a blocking copy from those bytes of `raw`.
  ferry_status use(size_t offset = 100, size_t count = 100) {
    return ferry_buffer_write(spare, 0, &raw[offset], count);
  }
};

} // namespace

TEST_CASE("work on the same raw bytes is ordered across streams and contexts", "[raw][ordering]") {
  FOR_EACH_PAIR();
  Bytes raw(Rig::default_size, 9);
  const Rig near(pair.from), far(pair.to);
  fill(near.buffer, 1, near.stream);
  fill(far.spare, 2, far.stream);
  Gate before_write(near.stream), before_read(far.stream);
  CHECK_OK(ferry_buffer_read_async(raw.data(), near.buffer, 0, 100, near.stream));
  SECTION("a read waits for a write, and a write for that read") {
    CHECK_OK(ferry_buffer_write_async(far.buffer, 0, &raw[99], 2, far.other));
    CHECK(is_held(far.other));
    CHECK_OK(ferry_buffer_write_async(far.buffer, 2, &raw[99], 2, far.stream));
    CHECK_OK(ferry_buffer_read_async(&raw[100], near.spare, 0, 1, near.other));
    before_write.open();
    CHECK_OK(ferry_stream_sync(far.other));
    CHECK(is_held(near.other));
    before_read.open();
    CHECK_BYTES(download(far.buffer, 0, 4), (Bytes{1, 9, 1, 9}));
  }
  SECTION("a write waits for a write") {
    CHECK_OK(ferry_buffer_read_async(&raw[99], far.spare, 0, 2, far.other));
    CHECK(is_held(far.other));
    before_write.open();
    CHECK_OK(ferry_stream_sync(far.other));
    CHECK_BYTES(slice(raw, 98, 4), (Bytes{1, 2, 2, 9}));
  }
  SECTION("neighbouring bytes do not wait, and nor do two reads") {
    CHECK_OK(ferry_buffer_write_async(near.spare, 0, &raw[200], 10, near.stream));
    CHECK_OK(ferry_buffer_write_async(far.buffer, 0, &raw[100], 200, far.other));
    CHECK_OK(ferry_stream_sync(far.other));
  }
}

TEST_CASE("a blocking call waits for queued work on its raw bytes", "[raw][ordering][threads]") {
  FOR_EACH_DEVICE();
  Bytes raw(Rig::default_size, 9);
  const Rig rig(device);
  fill(rig.buffer, 1, rig.stream);
  Gate gate(rig.stream);
  SECTION("that writes them") {
    CHECK_OK(ferry_buffer_read_async(raw.data(), rig.buffer, 0, rig.size, rig.stream));
    CHECK(waits_for(gate, [&] { return ferry_buffer_write(rig.spare, 0, raw.data(), rig.size); }));
    CHECK_BYTES(download(rig.spare), rig.all(1));
  }
  SECTION("that reads them") {
    CHECK_OK(ferry_buffer_write_async(rig.buffer, 0, raw.data(), rig.size, rig.stream));
    CHECK(waits_for(gate, [&] { return ferry_buffer_read(raw.data(), rig.spare, 0, rig.size); }));
    CHECK_BYTES(download(rig.buffer), rig.all(9));
  }
}

TEST_CASE("exactly the raw bytes that a failed copy was to write are poisoned, for every stream",
          "[raw][poison]") {
  FOR_EACH_DEVICE();
  PoisonRig rig(device);
  const Rig far("host");
  rig.queue_failing_read();
  CHECK_OK(ferry_stream_wait(rig.other, record(rig.stream)));
  for (ferry_stream *stream : {rig.other.get(), far.stream.get()}) {
    const Buffer copy = alloc(ferry_stream_ctx(stream), 2);
    CHECK_OK(ferry_buffer_write_async(copy, 0, &rig.raw[199], 2, stream));
    CHECK_STATUS(ferry_stream_sync(stream), planted);
    CHECK_STATUS(ferry_buffer_sync(copy, 0, 2, FERRY_IN), planted);
  }
  CHECK_STATUS(rig.use(100, 1), planted);
  CHECK_OK(rig.use(0, 100));
  CHECK_OK(rig.use(200, 100));
}

TEST_CASE("raw poison lasts until it is overwritten, or a wait that covers the failure returns",
          "[raw][poison]") {
  FOR_EACH_DEVICE();
  PoisonRig rig(device);
  const Event before = record(rig.stream);
  rig.queue_failing_read();
  CHECK_STATUS(rig.use(), planted);
  CHECK_OK(ferry_event_wait(before, FERRY_FOREVER));
  CHECK_OK(ferry_stream_sync(rig.other));
  CHECK_OK(ferry_ctx_sync(make_ctx("host")));
  CHECK(pending(rig.stream) == 0);
  CHECK_STATUS(rig.use(), planted);

  SECTION("an overwrite") {
    upload(rig.spare, rig.all(1));
    CHECK_OK(ferry_buffer_read_async(&rig.raw[100], rig.spare, 0, 99, rig.other));
    CHECK_OK(rig.use(100, 99));
    CHECK_STATUS(rig.use(199, 1), planted);
    CHECK_OK(ferry_buffer_read(&rig.raw[199], rig.spare, 200, 1));
  }
  SECTION("its stream's sync") { CHECK_STATUS(ferry_stream_sync(rig.stream), planted); }
  SECTION("its context's sync") { CHECK_STATUS(ferry_ctx_sync(rig.ctx), planted); }
  SECTION("its context's sync, after its stream's release") {
    rig.stream.reset();
    CHECK_STATUS(rig.use(), planted);
    CHECK_STATUS(ferry_ctx_sync(rig.ctx), planted);
  }
  SECTION("a later event of its stream") {
    CHECK_STATUS(ferry_event_wait(record(rig.stream), FERRY_FOREVER), planted);
  }
  CHECK_OK(rig.use());
}

TEST_CASE("work that was queued before raw poison ended still finds it", "[raw][poison]") {
  FOR_EACH_DEVICE();
  PoisonRig rig(device);
  const Buffer early = alloc(rig.ctx, 100), late = alloc(rig.ctx, 100);
  rig.queue_failing_read();
  Gate gate(rig.other);
  CHECK_OK(ferry_buffer_write_async(early, 0, &rig.raw[100], 100, rig.other));
  CHECK_STATUS(ferry_stream_sync(rig.stream), planted);
  CHECK_OK(ferry_buffer_write_async(late, 0, &rig.raw[100], 100, rig.other));
  CHECK_OK(rig.use());
  gate.open();
  CHECK_STATUS(ferry_buffer_sync(early, 0, 100, FERRY_IN), planted);
  CHECK_OK(ferry_buffer_sync(late, 0, 100, FERRY_IN));
}

TEST_CASE("a blocking call that fails leaves poison only in a live wrap", "[raw][poison]") {
  FOR_EACH_DEVICE();
  PoisonRig rig(device);
  Buffer wrapped = wrap(rig.ctx, &rig.raw[150], 100);
  CHECK_STATUS(ferry_buffer_read(&rig.raw[100], rig.buffer, 0, 100), planted);
  CHECK_OK(rig.use(100, 50));
  CHECK_OK(ferry_ctx_sync(rig.ctx));
  CHECK_STATUS(rig.use(150, 1), planted);
  wrapped.reset();
  CHECK_OK(rig.use());
}

TEST_CASE("poison outlives a wrap, until a sync or a release function", "[raw][poison]") {
  FOR_EACH_DEVICE();
  Loan loan(pattern(100));
  const Rig rig(device);
  const auto use = [&] { return ferry_buffer_write(rig.spare, 0, loan.bytes.data(), 100); };
  queue_failure(rig.stream, {arg(wrap(rig.ctx, loan.bytes.data(), 100), FERRY_OUT)});
  CHECK(eventually([&] { return pending(rig.stream) == 0; }));
  CHECK_STATUS(use(), planted);
  CHECK_STATUS(ferry_buffer_sync(wrap(rig.ctx, loan.bytes.data(), 100), 0, 1, FERRY_IN), planted);
  CHECK_STATUS(use(), planted);
  ferry_event *written = nullptr; // A buffer's event only looks.
  CHECK_OK(ferry_buffer_record(wrap(rig.ctx, loan.bytes.data(), 100), 0, 100, FERRY_IN, &written));
  CHECK_STATUS(ferry_event_wait(written, FERRY_FOREVER), planted);
  ferry_event_release(written);
  CHECK_STATUS(use(), planted);
  SECTION("a sync") { CHECK_STATUS(ferry_stream_sync(rig.stream), planted); }
  SECTION("a sync of a wrap") {
    const auto again = wrap(rig.ctx, loan.bytes.data(), 100);
    CHECK_STATUS(ferry_buffer_sync(again, 0, 100, FERRY_IN), planted);
    CHECK_STATUS(use(), planted);
  }
  SECTION("a release function") {
    loan.wrap(rig.ctx);
    CHECK(loan.comes_back());
  }
  CHECK_OK(use());
}

TEST_CASE("raw poison ends when the context of the failed work closes", "[raw][poison]") {
  FOR_EACH_DEVICE();
  Bytes raw(100);
  const Rig observer("host");
  const auto use = [&] { return ferry_buffer_write(observer.buffer, 0, raw.data(), raw.size()); };
  {
    const Ctx ctx = make_ctx(device);
    const Buffer source = alloc(ctx, raw.size());
    queue_failure(default_stream(ctx), {arg(source, FERRY_OUT)});
    CHECK_OK(ferry_buffer_read_async(raw.data(), source, 0, raw.size(), nullptr));
    CHECK_STATUS(use(), planted);
  }
  CHECK(eventually([&] { return use() == FERRY_OK; }));
}
