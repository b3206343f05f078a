// ferry_stream_call().
#include "conformance/fixtures.hpp"
#include "support/checks.hpp"

#include <numeric>
#include <thread>

using namespace ferry::test;

namespace {

ferry_status count_call(void *counter, ferry_status) {
  ++*static_cast<std::atomic<int> *>(counter);
  return FERRY_OK;
}

/// Runs `body` as a host function, and waits for it. An exception from it fails the sync.
void inside_host_function(ferry_stream *stream, const std::function<void()> &body) {
  call(stream, [&](ferry_status) {
    body();
    return FERRY_OK;
  });
  CHECK_OK(ferry_stream_sync(stream));
}

} // namespace

TEST_CASE("host functions run once each, in order, on a library thread", "[host-functions]") {
  FOR_EACH_DEVICE();
  std::vector<int> ran, expected(100);
  std::iota(expected.begin(), expected.end(), 0);
  const Rig rig(device);
  for (const int number : expected)
    call(rig.stream, [&ran, number, caller = std::this_thread::get_id()](ferry_status status) {
      ran.push_back(std::this_thread::get_id() == caller ? -1 : number);
      return status;
    });
  CHECK_OK(ferry_stream_sync(rig.stream));
  CHECK(ran == expected);
}

TEST_CASE("a host function sits between the copies of its stream", "[host-functions]") {
  FOR_EACH_DEVICE();
  Bytes raw(MiB), seen;
  const Rig rig(device, raw.size());
  upload(rig.buffer, pattern(rig.size));
  CHECK_OK(ferry_buffer_read_async(raw.data(), rig.buffer, 0, rig.size, rig.stream));
  call(rig.stream, [&](ferry_status) {
    seen = raw;
    std::fill(raw.begin(), raw.end(), 4);
    return FERRY_OK;
  });
  CHECK_OK(ferry_buffer_write_async(rig.spare, 0, raw.data(), rig.size, rig.stream));
  CHECK_BYTES(download(rig.spare), rig.all(4));
  CHECK_BYTES(seen, pattern(rig.size));
}

TEST_CASE("a host function uses another context's buffer with no sync", "[host-functions]") {
  FOR_EACH_PAIR();
  const Rig a(pair.from), b(pair.to);
  for (const Kind kind : addressable_kinds(pair.from)) {
    CAPTURE(kind);
    const Buffer buffer = make_buffer(a.ctx, kind, a.all(0));
    fill(a.buffer, 1, a.stream);
    copy_all(buffer, a.buffer, a.stream);
    queue_increment(b.stream, buffer, 10, 100);
    copy_all(a.spare, buffer, a.other);
    CHECK_BYTES(download(a.spare), patched(a.all(1), 10, Bytes(100, 2)));
  }
}

TEST_CASE("an argument waits, and is waited for, as its access says", "[host-functions]") {
  FOR_EACH_DEVICE();
  const Rig rig(device);
  constexpr std::array<ferry_access, 4> accesses{FERRY_IN, FERRY_OUT, FERRY_INOUT, FERRY_IN | FERRY_OUT};
  for (const ferry_access earlier : accesses)
    for (const ferry_access later : accesses) {
      CAPTURE(earlier, later);
      Gate first(rig.stream, {arg(rig.buffer, earlier, 100)});
      const Gate second(rig.other, {arg(rig.spare, FERRY_IN), arg(rig.buffer, later, rig.size - 1, 1)});
      first.wait_until_reached();
      if (earlier != FERRY_IN || later != FERRY_IN) {
        CHECK(is_held(rig.other)); // Time for `second` to start, if it wrongly can.
        CHECK_FALSE(second.reached());
        first.open();
      }
      CHECK(eventually([&] { return second.reached(); }));
    }
}

TEST_CASE("an argument holds only its own range, and may appear twice", "[host-functions]") {
  FOR_EACH_DEVICE();
  const Rig rig(device);
  const Buffer buffer = make_buffer(rig.ctx, Kind::wrapped, rig.all(1)), empty = alloc(rig.ctx, 0);
  const Gate gate(rig.stream, {arg(buffer, FERRY_IN, 10, 10), arg(buffer, FERRY_OUT, 15, 10),
                               arg(buffer, FERRY_OUT, rig.size, 0), arg(empty, FERRY_INOUT)});
  gate.wait_until_reached();
  CHECK_BYTES(download(buffer, 0, 15), Bytes(15, 1));
  CHECK_OK(ferry_buffer_sync(buffer, 25, rig.size - 25, FERRY_OUT));
  fill(buffer, 2, rig.other, 24, 1);
  CHECK(is_held(rig.other));
}

TEST_CASE("the arguments are copied, and their buffers kept alive", "[host-functions]") {
  FOR_EACH_DEVICE();
  Loan loan(Bytes(100));
  const Rig rig(device);
  Buffer buffer = loan.wrap(rig.ctx);
  std::vector<ferry_arg> args{arg(buffer, FERRY_INOUT)};
  Gate before(rig.stream);
  Gate function(rig.stream, args);
  args[0] = {};
  buffer.reset();
  before.open();
  function.wait_until_reached();
  CHECK(is_held(rig.stream));
  CHECK(loan.releases == 0);
  function.open();
  CHECK(loan.comes_back());
}

TEST_CASE("a host function with a bad argument is never called", "[host-functions]") {
  FOR_EACH_DEVICE();
  std::atomic<int> calls = 0;
  const Rig rig(device);
  const Buffer guarded = view(rig.buffer, 0, rig.size, FERRY_BUFFER_READ_ONLY);
  const auto with = [&](const ferry_arg &second) {
    const std::array args{arg(rig.spare, FERRY_OUT), second};
    return ferry_stream_call(rig.stream, count_call, &calls, args.data(), args.size());
  };
  Gate gate(rig.stream);
  CHECK_STATUS(with(arg(rig.buffer, FERRY_IN, 1, rig.size)), FERRY_ERR_RANGE);
  CHECK_STATUS(with(arg(rig.buffer, FERRY_IN, rig.size + 1)), FERRY_ERR_RANGE);
  CHECK_STATUS(with(arg(rig.buffer, FERRY_IN, 2, SIZE_MAX - 1)), FERRY_ERR_RANGE);
  CHECK_STATUS(with(arg(guarded, FERRY_OUT)), FERRY_ERR_READ_ONLY);
  CHECK_STATUS(with(arg(guarded, FERRY_INOUT)), FERRY_ERR_READ_ONLY);
  CHECK_STATUS(with(arg(rig.buffer, FERRY_IN, 0, 0)), FERRY_ERR_INVALID);
  CHECK_STATUS(with(arg(rig.buffer, 4)), FERRY_ERR_INVALID);
  CHECK_STATUS(with(arg(nullptr, FERRY_IN)), FERRY_ERR_INVALID);
  CHECK_STATUS(with({0, FERRY_IN, rig.buffer, 0, 1, 0}), FERRY_ERR_INVALID);
  CHECK_STATUS(with({FERRY_ARG_BUFFER, FERRY_IN, rig.stream, 0, 1, 0}), FERRY_ERR_INVALID);
  CHECK_STATUS(with({FERRY_ARG_BUFFER, FERRY_IN, rig.buffer, 0, 1, 1}), FERRY_ERR_INVALID);
  CHECK_BYTES(download(rig.spare), rig.all(0)); // The good argument before the bad one holds nothing.

  CHECK_OK(with(arg(guarded, FERRY_IN)));
  gate.open();
  CHECK_OK(ferry_stream_sync(rig.stream));
  CHECK(calls == 1);
}

TEST_CASE("many host functions block at once, and other streams carry on", "[host-functions]") {
  FOR_EACH_DEVICE();
  const Rig a(device), b(device);
  std::vector<Gate> gates;
  while (gates.size() < 70)
    gates.emplace_back(make_stream(a.ctx));
  for (const Gate &gate : gates)
    gate.wait_until_reached();
  fill(a.buffer, 1, a.stream);
  copy_all(b.buffer, a.buffer, b.stream);
  CHECK_BYTES(download(b.buffer), b.all(1));
}

TEST_CASE("blocking calls are refused inside a host function, and polls are not", "[host-functions]") {
  FOR_EACH_DEVICE();
  const Rig rig(device);
  const Event done = record(rig.other, FERRY_EVENT_TIMING);
  CHECK_OK(ferry_event_wait(done, FERRY_FOREVER));
  std::vector<ferry_status> blocking;
  std::string message;
  size_t seen_pending = 0;
  inside_host_function(rig.stream, [&] {
    uint64_t word = 1;
    blocking = {ferry_buffer_write(rig.buffer, 0, &word, sizeof word),
                ferry_buffer_read(&word, rig.buffer, 0, sizeof word),
                ferry_buffer_copy(rig.spare, 0, rig.buffer, 0, 1),
                ferry_buffer_sync(rig.buffer, 0, 1, FERRY_IN),
                ferry_stream_sync(rig.stream),
                ferry_stream_sync(rig.other),
                ferry_ctx_sync(rig.ctx),
                ferry_event_wait(done, 1),
                ferry_event_elapsed(done, done, &word)};
    message = ferry_last_error();
    must(ferry_event_wait(done, 0));
    seen_pending = pending(rig.stream);
  });
  CHECK(blocking == std::vector<ferry_status>(9, FERRY_ERR_INVALID));
  CHECK_CONTAINS(message, "host function");
  CHECK(seen_pending == 1);
  CHECK_BYTES(download(rig.buffer), rig.all(0));
}

TEST_CASE("a host function can queue work, on its own stream too", "[host-functions]") {
  FOR_EACH_PAIR();
  std::atomic<int> calls = 0;
  const Rig a(pair.from), b(pair.to);
  inside_host_function(a.stream, [&] {
    const Buffer temporary = alloc(a.ctx, a.size, FERRY_BUFFER_ZERO);
    fill(temporary, 1, a.stream, 0, 100);
    copy_all(b.buffer, temporary, make_stream(b.ctx));
    must(ferry_stream_call(a.stream, count_call, &calls, nullptr, 0));
  });
  CHECK_BYTES(download(b.buffer), patched(b.all(0), 0, Bytes(100, 1)));
  CHECK_OK(ferry_stream_sync(a.stream));
  CHECK(calls == 1);
}

TEST_CASE("a host function can release the last handles of its own context", "[host-functions]") {
  FOR_EACH_DEVICE();
  const Rig witness("host");
  Ctx ctx = make_ctx(device);
  Stream stream = make_stream(ctx);
  Buffer buffer = make_buffer(ctx, Kind::device, pattern(witness.size));
  Gate gate(stream);
  call(stream, [&](ferry_status) {
    buffer.reset();
    stream.reset();
    ctx.reset();
    return FERRY_OK;
  });
  copy_all(witness.buffer, buffer, stream);
  gate.open();
  CHECK_BYTES(download(witness.buffer), pattern(witness.size));
}
