// Late failures: nobody receives stale bytes with FERRY_OK.
#include "conformance/fixtures.hpp"
#include "support/checks.hpp"
#include "support/kernels.hpp"

#include <stdexcept>

using namespace ferry::test;

namespace {

constexpr ferry_status another = FERRY_ERR_UNSUPPORTED;

/// Poisons those bytes, and leaves no stream with a failure to report.
void poison(ferry_buffer *buffer, size_t offset = 0, size_t size = FERRY_WHOLE) {
  const Stream stream = make_stream(ferry_buffer_ctx(buffer));
  queue_failure(stream, {arg(buffer, FERRY_OUT, offset, size)});
  CHECK_STATUS(ferry_stream_sync(stream), planted);
}

ferry_status try_read(ferry_buffer *buffer, size_t offset = 0, size_t size = 1) {
  Bytes bytes(size);
  return ferry_buffer_read(bytes.data(), buffer, offset, size);
}

/// Checks that the poison has exactly these edges.
void check_poisoned(ferry_buffer *buffer, size_t begin, size_t end) {
  CAPTURE(begin, end);
  CHECK_OK(try_read(buffer, 0, begin));
  CHECK_STATUS(try_read(buffer, begin), planted);
  CHECK_STATUS(try_read(buffer, end - 1), planted);
  CHECK_OK(try_read(buffer, end, ferry_buffer_size(buffer) - end));
}

/// Queues a host function that stores the status it is given, and returns FERRY_OK.
void observe(ferry_stream *stream, ferry_status &seen, const std::vector<ferry_arg> &args = {}) {
  const auto store = [&seen](ferry_status status) {
    seen = status;
    return FERRY_OK;
  };
  call(stream, store, args);
}

} // namespace

TEST_CASE("a failed host function poisons exactly the bytes it was to write", "[poison]") {
  FOR_EACH_DEVICE();
  const Rig rig(device);
  for (const Kind kind : all_kinds) {
    CAPTURE(kind);
    const Buffer buffer = make_buffer(rig.ctx, kind, rig.all(0));
    queue_failure(rig.stream, {arg(buffer, FERRY_OUT, 101, 50), arg(buffer, FERRY_INOUT, 151, 50),
                               arg(buffer, FERRY_IN, 1000, 50)});
    check_poisoned(buffer, 101, 201);
    check_poisoned(view(buffer, 100, 200), 1, 101);
    CHECK_STATUS(ferry_buffer_sync(buffer, 0, rig.size, FERRY_IN), planted);
    CHECK_STATUS(ferry_buffer_sync(buffer, 0, rig.size, FERRY_INOUT), planted);
    CHECK_STATUS(ferry_stream_sync(rig.stream), planted);
    check_poisoned(buffer, 101, 201); // Reporting it does not lift it.
  }
}

TEST_CASE("poison spreads through copies, whether they were queued before it or after", "[poison]") {
  FOR_EACH_PAIR();
  const Rig a(pair.from), b(pair.to);
  for (const bool already_failed : {false, true}) {
    CAPTURE(already_failed);
    Gate gate(a.stream, {arg(a.buffer, FERRY_OUT, 50, 1)});
    if (already_failed) {
      gate.open(planted);
      CHECK_STATUS(try_read(a.buffer, 50), planted);
    }
    Buffer moved;
    CHECK_OK(ferry_buffer_copy_async(b.buffer, 1001, a.buffer, 0, 100, b.stream));
    CHECK_OK(ferry_buffer_copy_async(b.spare, 7, b.buffer, 1100, 10, b.other));
    CHECK_OK(ferry_buffer_transfer(a.ctx, b.spare, 0, 8, 0, a.other, moved.out()));
    gate.open(planted);

    check_poisoned(moved, 0, 8);
    check_poisoned(b.spare, 7, 17);
    check_poisoned(b.buffer, 1001, 1101);
    for (const Stream *stream : {&a.stream, &a.other, &b.stream, &b.other})
      CHECK_STATUS(ferry_stream_sync(*stream), planted);
    for (ferry_buffer *buffer : {a.buffer.get(), b.buffer.get(), b.spare.get()})
      upload(buffer, a.all(0));
  }
}

TEST_CASE("a blocking copy returns its source's failure, and poisons its destination", "[poison]") {
  FOR_EACH_PAIR();
  const Rig a(pair.from), b(pair.to);
  poison(a.buffer, 10, 1);
  CHECK_OK(ferry_buffer_copy(b.buffer, 0, a.buffer, 11, 100));
  CHECK_STATUS(ferry_buffer_copy(b.buffer, 33, a.buffer, 0, 100), planted);
  CHECK_LAST_ERROR("ferry_buffer_copy");
  check_poisoned(b.buffer, 33, 133);
  CHECK_OK(ferry_ctx_sync(a.ctx)); // The call has reported it, so no stream does.
  CHECK_OK(ferry_ctx_sync(b.ctx));
}

TEST_CASE("an overlapping copy carries poison along", "[poison]") {
  FOR_EACH_DEVICE();
  const Rig rig(device);
  poison(rig.buffer, 100, 1);
  CHECK_OK(ferry_buffer_copy_async(rig.buffer, 60, rig.buffer, 50, 100, rig.stream));
  check_poisoned(rig.buffer, 60, 160);
}

TEST_CASE("work that only follows a failure is not poisoned by it", "[poison]") {
  FOR_EACH_DEVICE();
  const Rig rig(device);
  const Stream third = make_stream(rig.ctx);
  Gate gate(rig.stream, {arg(rig.buffer, FERRY_OUT, 0, 100), arg(rig.spare, FERRY_IN)});
  fill(rig.buffer, 1, rig.stream, 100);
  fill(rig.buffer, 1, rig.other, 0, 100);
  copy_all(rig.spare, rig.buffer, third);
  gate.open(planted);
  CHECK_BYTES(download(rig.spare), rig.all(1));
  CHECK_OK(ferry_stream_sync(rig.other));
  CHECK_OK(ferry_stream_sync(third));
}

TEST_CASE("every kind of overwrite lifts poison from just the bytes it writes", "[poison]") {
  FOR_EACH_DEVICE();
  const Bytes data = pattern(10);
  ferry_status seen = another;
  const Rig rig(device), far(device);
  for (const Kind kind : all_kinds) {
    CAPTURE(kind);
    const Buffer buffer = make_buffer(rig.ctx, kind, rig.all(0));
    poison(buffer);
    size_t lifted = 0;
    const auto check_lifted = [&] { check_poisoned(buffer, lifted += 10, rig.size); };
    upload(buffer, data, lifted);
    check_lifted();
    fill(buffer, 1, rig.stream, lifted, 10);
    check_lifted();
    CHECK_OK(ferry_buffer_write_async(buffer, lifted, data.data(), 10, rig.stream));
    check_lifted();
    CHECK_OK(ferry_buffer_copy(buffer, lifted, rig.spare, 0, 10));
    check_lifted();
    CHECK_OK(ferry_buffer_copy_async(buffer, lifted, far.buffer, 0, 10, far.stream));
    check_lifted();
    observe(rig.stream, seen, {arg(buffer, FERRY_OUT, lifted, 10)});
    check_lifted();
    CHECK(seen == FERRY_OK);

    CHECK_OK(ferry_buffer_sync(buffer, lifted, 10, FERRY_OUT));
    const bool host_can_overwrite = kind != Kind::device || device == "host";
    check_poisoned(buffer, host_can_overwrite ? lifted + 10 : lifted, rig.size);
  }
}

TEST_CASE("a stream reports its first failure once, and stays usable", "[poison]") {
  FOR_EACH_DEVICE();
  const Rig rig(device);
  queue_failure(rig.stream, {arg(rig.buffer, FERRY_OUT, 0, 1)});
  queue_failure(rig.stream, {arg(rig.buffer, FERRY_OUT, 1, 1)}, another);
  CHECK_OK(ferry_stream_sync(rig.other));
  CHECK_STATUS(ferry_stream_sync(rig.stream), planted);
  CHECK_LAST_ERROR("host function");
  CHECK_OK(ferry_stream_sync(rig.stream));
  CHECK_OK(ferry_ctx_sync(rig.ctx));
  CHECK_STATUS(try_read(rig.buffer, 0), planted); // Each byte keeps its own failure.
  CHECK_STATUS(try_read(rig.buffer, 1), another);
  fill(rig.buffer, 1, rig.stream);
  CHECK_OK(ferry_stream_sync(rig.stream));
  CHECK_BYTES(download(rig.buffer), rig.all(1));
}

TEST_CASE("a context's sync reports for all its streams, released ones included", "[poison]") {
  FOR_EACH_DEVICE();
  Rig rig(device);
  queue_failure(rig.stream);
  queue_failure(default_stream(rig.ctx));
  CHECK_STATUS(ferry_ctx_sync(rig.ctx), planted);
  CHECK_OK(ferry_stream_sync(rig.stream));
  CHECK_OK(ferry_stream_sync(default_stream(rig.ctx)));

  Gate gate(rig.other);
  rig.other.reset();
  gate.open(another);
  CHECK_STATUS(ferry_ctx_sync(rig.ctx), another);

  queue_failure(rig.stream); // This one fails first, and is released afterwards.
  CHECK(eventually([&] { return pending(rig.stream) == 0; }));
  rig.stream.reset();
  CHECK_STATUS(ferry_ctx_sync(rig.ctx), planted);
  CHECK_OK(ferry_ctx_sync(rig.ctx));
}

TEST_CASE("a sync that reports a failure has still waited for the work after it", "[poison][threads]") {
  FOR_EACH_DEVICE();
  const Rig rig(device);
  queue_failure(rig.stream);
  Gate gate(rig.stream);
  gate.wait_until_reached();
  ferry_status reported = FERRY_OK;
  CHECK(waits_for(gate, [&] {
    reported = ferry_stream_sync(rig.stream);
    return FERRY_OK;
  }));
  CHECK(reported == planted);
}

TEST_CASE("a host function is told its input's failure, else its stream's", "[poison]") {
  FOR_EACH_DEVICE();
  ferry_status with_input = FERRY_OK, without_input = FERRY_OK, after_sync = another;
  const Rig rig(device);
  poison(rig.buffer);
  queue_failure(rig.stream, {}, another);
  observe(rig.stream, with_input, {arg(rig.buffer, FERRY_IN), arg(rig.spare, FERRY_OUT, 10, 10)});
  observe(rig.stream, without_input, {arg(rig.spare, FERRY_INOUT, 20, 10)});
  CHECK_STATUS(ferry_stream_sync(rig.stream), another);
  observe(rig.stream, after_sync);
  CHECK_OK(ferry_stream_sync(rig.stream));
  CHECK(with_input == planted);
  CHECK(without_input == another);
  CHECK(after_sync == FERRY_OK);
  check_poisoned(rig.spare, 10, 20); // Returning FERRY_OK did not save the one with a failed input.
}

TEST_CASE("a host function's own message is kept, and is not that of an earlier one", "[poison]") {
  const Rig rig("host");
  const auto complain = [](ferry_status) { return ferry_set_error(planted, "the disk is full"); };
  call(rig.stream, complain, {arg(rig.buffer, FERRY_OUT)});
  CHECK_STATUS(ferry_stream_sync(rig.stream), planted);
  CHECK_LAST_ERROR("the disk is full");
  ferry_set_error(planted, "");
  CHECK_STATUS(try_read(rig.buffer), planted);
  CHECK_LAST_ERROR("the disk is full");
  queue_failure(rig.stream);
  CHECK_STATUS(ferry_stream_sync(rig.stream), planted);
  CHECK(std::string(ferry_last_error()).find("disk") == std::string::npos);
}

TEST_CASE("a host function that throws fails with FERRY_ERR_INTERNAL", "[poison]") {
  FOR_EACH_DEVICE();
  const Rig rig(device);
  const auto thrower = [](ferry_status) -> ferry_status { throw std::runtime_error("thrown by a test"); };
  call(rig.stream, thrower, {arg(rig.buffer, FERRY_OUT)});
  CHECK_STATUS(ferry_stream_sync(rig.stream), FERRY_ERR_INTERNAL);
  CHECK_STATUS(try_read(rig.buffer), FERRY_ERR_INTERNAL);
}

TEST_CASE("poison passes through a raw pointer into a live buffer", "[poison]") {
  FOR_EACH_DEVICE();
  const Rig rig(device), far("host");
  poison(far.buffer);
  for (const Kind kind : addressable_kinds(device)) {
    CAPTURE(kind);
    const Buffer buffer = make_buffer(rig.ctx, kind, rig.all(0));
    uint8_t *memory = host_pointer(buffer);
    CHECK_OK(ferry_buffer_read_async(memory + 10, far.buffer, 0, 10, far.stream));
    CHECK_STATUS(ferry_buffer_read(memory + 20, far.buffer, 0, 10), planted);
    check_poisoned(buffer, 10, 30);
    check_poisoned(wrap(far.ctx, memory + 5, 100), 5, 25);

    CHECK_OK(ferry_buffer_write_async(rig.buffer, 100, memory + 29, 10, rig.stream));
    CHECK_STATUS(ferry_buffer_write(rig.buffer, 110, memory + 1, 10), planted);
    check_poisoned(rig.buffer, 100, 120);
    upload(rig.buffer, rig.all(0));

    CHECK_OK(ferry_buffer_read(memory + 10, far.spare, 0, 15));
    check_poisoned(buffer, 25, 30);
  }
}

TEST_CASE("plain memory keeps no poison once its stream has reported the failure", "[poison]") {
  FOR_EACH_DEVICE();
  Bytes raw(100);
  const Rig rig(device);
  poison(rig.buffer);
  CHECK_OK(ferry_buffer_read_async(raw.data(), rig.buffer, 0, raw.size(), rig.stream));
  CHECK_STATUS(ferry_stream_sync(rig.stream), planted);
  std::fill(raw.begin(), raw.end(), 1);
  CHECK_OK(ferry_buffer_write_async(rig.spare, 0, raw.data(), raw.size(), rig.stream));
  CHECK_BYTES(download(rig.spare, 0, raw.size()), raw);
}

TEST_CASE("another stream's write lifts the poison that a stream knows of in host memory",
          "[poison][kernels]") {
  FOR_EACH_KERNEL_DEVICE();
  const bool by_kernel = GENERATE(false, true);
  CAPTURE(by_kernel);
  Bytes memory(100);
  const Rig rig(device);
  const Stream other = make_stream(rig.ctx);
  const Kernel kernel = make_kernel(rig.ctx, copy_bytes_source, "copy_bytes");
  const auto copy = [&](ferry_arg dst, ferry_arg src, int32_t code, ferry_stream *stream) {
    launch(kernel, src.size, {dst, src, value(uint64_t{src.size}), value(code)}, stream);
    CHECK(eventually([&] { return pending(stream) == 0; })); // Unlike a wait, it leaves the poison.
  };
  upload(rig.buffer, pattern(100));
  copy(host(memory, FERRY_OUT), arg(rig.buffer, FERRY_IN, 0, 100), 7, rig.stream);
  if (by_kernel)
    copy(ferry_arg_host(memory.data(), 60, FERRY_OUT), arg(rig.buffer, FERRY_IN, 0, 60), 0, other);
  else
    CHECK_OK(ferry_buffer_read_async(memory.data(), rig.buffer, 0, 60, other));
  CHECK_OK(ferry_stream_sync(other));

  copy(arg(rig.spare, FERRY_OUT, 0, 60), ferry_arg_host(memory.data(), 60, FERRY_IN), 0, rig.stream);
  copy(arg(rig.spare, FERRY_OUT, 60, 1), ferry_arg_host(&memory[60], 1, FERRY_IN), 0, rig.stream);
  CHECK_BYTES(download(rig.spare, 0, 60), slice(pattern(100), 0, 60));
  CHECK_STATUS(try_read(rig.spare, 60), FERRY_ERR_KERNEL);
  CHECK_STATUS(ferry_stream_sync(rig.stream), FERRY_ERR_KERNEL);
}

TEST_CASE("poison ends with the wrap that held it", "[poison]") {
  FOR_EACH_DEVICE();
  Loan loan(pattern(100));
  const Rig rig(device);
  poison(loan.wrap(rig.ctx));
  REQUIRE(loan.comes_back());
  CHECK_OK(ferry_buffer_write(rig.buffer, 0, loan.bytes.data(), 100));
  CHECK_BYTES(download(loan.wrap(rig.ctx)), pattern(100));
}

TEST_CASE("a released wrap's poison has ended once its work has, whether or not it has come back",
          "[poison]") {
  Bytes bytes = pattern(100);
  const Rig rig("host");
  for (int round = 0; round < 500; ++round) {
    queue_failure(rig.stream, {arg(wrap(rig.ctx, bytes.data(), 100), FERRY_OUT)});
    CHECK_STATUS(ferry_stream_sync(rig.stream), planted);
    REQUIRE_OK(ferry_buffer_write(rig.buffer, 0, bytes.data(), 100));
  }
}

TEST_CASE("a new buffer does not inherit its block's poison", "[poison][pool]") {
  FOR_EACH_DEVICE();
  const Ctx ctx = make_ctx(device);
  const Stream stream = make_stream(ctx);
  const Buffer source = alloc(ctx, MiB, FERRY_BUFFER_PINNED);
  poison(source);
  REQUIRE_OK(ferry_ctx_set_memory_limit(ctx, MiB)); // Every buffer below gets the same block.

  poison(alloc(ctx, MiB));
  CHECK_OK(ferry_ctx_sync(ctx));
  CHECK_OK(try_read(alloc(ctx, MiB)));

  Gate gate(stream);
  copy_all(alloc_async(stream, MiB), source, stream);
  const Buffer heir = alloc_async(stream, MiB);
  gate.open();
  CHECK_OK(try_read(heir));
  CHECK_STATUS(ferry_stream_sync(stream), planted);
  CHECK_OK(try_read(heir));
}
