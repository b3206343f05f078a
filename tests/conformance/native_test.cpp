// Brackets, buffers' events, and the library's own handles adopted again. tests/native has the vendors' side.
#include "conformance/fixtures.hpp"
#include "support/checks.hpp"
#include "support/native.hpp"

#include <cstring>
#include <future>

using namespace ferry::test;

namespace {

/// Whether the stream's work is unfinished after a glance, as another thread sees it.
bool looks_held(ferry_stream *stream) {
  return std::async(std::launch::async, [&] { return is_held(stream); }).get();
}

} // namespace

TEST_CASE("a bracket follows earlier work on its bytes, and holds back what depends on it", "[native]") {
  FOR_EACH_DEVICE();
  const Rig rig(device);
  const Stream third = make_stream(rig.ctx);
  const Buffer pinned = alloc(rig.ctx, rig.size, FERRY_BUFFER_PINNED);
  uint8_t *const bytes = host_pointer(pinned);
  Gate gate(rig.other, {arg(pinned, FERRY_OUT)});
  fill(pinned, 1, rig.other);
  CHECK(waits_for(gate, [&] {
    Bracket bracket(rig.stream, {arg(pinned, FERRY_INOUT)});
    std::memset(bytes, bytes[0] + 1, rig.size);
    return bracket.end();
  }));
  CHECK_BYTES(download(pinned), rig.all(2));

  Bracket bracket(rig.stream, {arg(pinned, FERRY_OUT)});
  copy_all(rig.buffer, pinned, rig.other);
  fill(rig.spare, 9, third);
  CHECK(eventually([&] { return pending(third) == 0; }));
  fill(rig.spare, 4, rig.stream);
  CHECK(looks_held(rig.other));
  CHECK(pending(rig.stream) == 2);
  std::memset(bytes, 3, rig.size);
  CHECK_OK(bracket.end());
  CHECK_BYTES(download(rig.buffer), rig.all(3));
  CHECK_BYTES(download(rig.spare), rig.all(4));
}

TEST_CASE("brackets of several threads take turns on one stream, and on one buffer", "[native][threads]") {
  FOR_EACH_DEVICE();
  constexpr uint8_t rounds = 60;
  const Rig rig(device);
  const Buffer counter = alloc(rig.ctx, 1, FERRY_BUFFER_PINNED | FERRY_BUFFER_ZERO);
  uint8_t *const count = host_pointer(counter);
  std::atomic<bool> taken = false, overlapped = false;
  const auto work = [&](ferry_stream *stream) {
    for (int round = 0; round < rounds; ++round) {
      const Bracket bracket(stream, {arg(counter, FERRY_INOUT)});
      overlapped = overlapped || taken.exchange(true);
      ++*count;
      fill(rig.buffer, 1, stream);
      taken = false;
    }
  };
  auto first = std::async(std::launch::async, work, rig.stream.get());
  auto second = std::async(std::launch::async, work, rig.stream.get());
  work(rig.other);
  first.get();
  second.get();
  CHECK_FALSE(overlapped);
  CHECK_BYTES(download(counter), Bytes{3 * rounds});
}

TEST_CASE("inside a bracket, only its own thread's blocking calls are invalid", "[native]") {
  FOR_EACH_DEVICE();
  const Rig rig(device);
  const Event event = record(rig.other);
  uint8_t byte = 0;
  CHECK_STATUS(ferry_stream_end_native(rig.stream, FERRY_OK), FERRY_ERR_INVALID);
  Bracket bracket(rig.stream, {arg(rig.buffer, FERRY_OUT)});
  for (const ferry_status status :
       {ferry_stream_sync(rig.other), ferry_ctx_sync(rig.ctx), ferry_event_wait(event, 1),
        ferry_buffer_read(&byte, rig.spare, 0, 1), ferry_buffer_sync(rig.spare, 0, 1, FERRY_IN),
        ferry_stream_begin_native(rig.other, nullptr, 0)})
    CHECK_STATUS(status, FERRY_ERR_INVALID);
  CHECK_LAST_ERROR("ferry_stream_end_native");
  CHECK_STATUS(ferry_stream_end_native(rig.other, FERRY_OK), FERRY_ERR_INVALID);
  const auto elsewhere = [](auto call) { return std::async(std::launch::async, call).get(); };
  CHECK(elsewhere([&] { return ferry_buffer_read(&byte, rig.spare, 0, 1); }) == FERRY_OK);
  CHECK(elsewhere([&] { return ferry_stream_end_native(rig.stream, FERRY_OK); }) == FERRY_ERR_INVALID);
  CHECK_OK(bracket.end());

  call(rig.stream, [&](ferry_status) { return ferry_stream_begin_native(rig.other, nullptr, 0); });
  CHECK_STATUS(ferry_stream_sync(rig.stream), FERRY_ERR_INVALID);
}

TEST_CASE("an allocation never waits for a block that is behind a bracket", "[native]") {
  FOR_EACH_DEVICE();
  const Ctx ctx = make_ctx(device);
  REQUIRE_OK(ferry_ctx_set_memory_limit(ctx, MiB));
  const Stream stream = default_stream(ctx);
  Buffer buffer = alloc(ctx, MiB);
  Bracket bracket(stream, {arg(buffer, FERRY_OUT)});
  buffer.reset();
  const auto allocate = [&] { return ferry_buffer_alloc(ctx, MiB, 0, Buffer().out()); };
  CHECK(allocate() == FERRY_ERR_OUT_OF_MEMORY);
  CHECK(std::async(std::launch::async, allocate).get() == FERRY_ERR_OUT_OF_MEMORY);
  CHECK_OK(bracket.end());
  CHECK_OK(allocate());
}

TEST_CASE("foreign work fails like a kernel: by its result, or by a poisoned input", "[native]") {
  FOR_EACH_DEVICE();
  const Rig rig(device);
  CHECK_OK(Bracket(rig.stream, {arg(rig.buffer, FERRY_OUT, 10, 20)}).end(planted));
  CHECK_STATUS(ferry_buffer_sync(rig.buffer, 29, 1, FERRY_IN), planted);
  CHECK_LAST_ERROR("foreign work failed");
  CHECK_OK(ferry_buffer_sync(rig.buffer, 30, 1, FERRY_IN));
  CHECK_STATUS(ferry_stream_sync(rig.stream), planted);

  const ferry_arg args[] = {arg(rig.buffer, FERRY_IN), arg(rig.spare, FERRY_OUT)};
  CHECK_STATUS(ferry_stream_begin_native(rig.other, args, 2), planted);
  CHECK_STATUS(ferry_buffer_sync(rig.spare, 0, 1, FERRY_IN), planted);
  CHECK_STATUS(ferry_stream_sync(rig.other), planted);

  CHECK_OK(Bracket(rig.stream, {arg(rig.buffer, FERRY_OUT)}).end());
  CHECK_OK(ferry_buffer_sync(rig.buffer, 0, rig.size, FERRY_IN));
}

TEST_CASE("a bracket with a bad argument is refused, and not opened", "[native]") {
  FOR_EACH_DEVICE();
  const Rig rig(device), far("host");
  const Buffer fixed = view(rig.buffer, 0, 8, FERRY_BUFFER_READ_ONLY);
  const std::pair<ferry_arg, ferry_status> cases[] = {
      {arg(far.buffer, FERRY_IN), FERRY_ERR_CONTEXT_MISMATCH},
      {arg(fixed, FERRY_INOUT), FERRY_ERR_READ_ONLY},
      {arg(rig.buffer, FERRY_IN, 1, rig.size), FERRY_ERR_RANGE},
      {arg(nullptr, FERRY_IN), FERRY_ERR_INVALID},
      {ferry_arg_value(&rig.size, sizeof rig.size), FERRY_ERR_INVALID}};
  for (const auto &each : cases) {
    CHECK_STATUS(ferry_stream_begin_native(rig.stream, &each.first, 1), each.second);
    CHECK_LAST_ERROR("args[0]");
  }
  CHECK_STATUS(ferry_stream_begin_native(rig.stream, nullptr, 1), FERRY_ERR_INVALID);
  CHECK(pending(rig.stream) == 0);
  CHECK_OK(ferry_stream_sync(rig.stream));
}

TEST_CASE("a buffer's event waits for what that access would, on every stream", "[native]") {
  FOR_EACH_DEVICE();
  const Rig rig(device);
  const Stream third = make_stream(rig.ctx);
  REQUIRE_OK(ferry_ctx_sync(rig.ctx));
  Gate first(rig.stream, {arg(rig.buffer, FERRY_IN)}), second(rig.other, {arg(rig.buffer, FERRY_IN)});
  CHECK_OK(ferry_event_wait(record(rig.buffer, FERRY_IN, 0, rig.size), 0));
  CHECK_OK(ferry_event_wait(record(rig.buffer, FERRY_OUT, 0, 0), 0));
  const Event writable = record(rig.buffer, FERRY_OUT, 5, 1);
  CHECK_OK(ferry_stream_wait(third, writable));
  const bool first_goes_first = GENERATE(true, false);
  (first_goes_first ? first : second).open();
  CHECK_STATUS(ferry_event_wait(writable, glance.count()), FERRY_ERR_TIMEOUT);
  CHECK(is_held(third));
  (first_goes_first ? second : first).open();
  CHECK_OK(ferry_event_wait(writable, FERRY_FOREVER - 1));
  CHECK_OK(ferry_stream_sync(third));
}

TEST_CASE("a buffer's event reports poison to a reader, and outlives the buffer", "[native]") {
  FOR_EACH_DEVICE();
  Rig rig(device);
  Gate gate(rig.stream, {arg(rig.buffer, FERRY_OUT, 0, 10)});
  const Event reader = record(rig.buffer, FERRY_IN, 9, 2), writer = record(rig.buffer, FERRY_OUT, 9, 2),
              beside = record(rig.buffer, FERRY_IN, 10, 2);
  CHECK_STATUS(ferry_buffer_record(rig.buffer, 1, rig.size, FERRY_IN, Event().out()), FERRY_ERR_RANGE);
  CHECK_STATUS(
      ferry_buffer_record(view(rig.buffer, 0, 1, FERRY_BUFFER_READ_ONLY), 0, 1, FERRY_OUT, Event().out()),
      FERRY_ERR_READ_ONLY);
  rig.buffer.reset();
  gate.open(planted);
  CHECK_STATUS(ferry_event_wait(reader, FERRY_FOREVER), planted);
  CHECK_OK(ferry_event_wait(writer, FERRY_FOREVER));
  CHECK_OK(ferry_event_wait(beside, FERRY_FOREVER));
}

TEST_CASE("memory that was handed out and is adopted again is the same bytes", "[native]") {
  FOR_EACH_DEVICE();
  Releases releases;
  Rig rig(device);
  Buffer again = adopt(rig.ctx, native_of(rig.buffer), rig.size, 0, &releases);
  CHECK(native_of(again) == native_of(rig.buffer));
  Gate gate(rig.stream, {arg(rig.buffer, FERRY_OUT)});
  const Bytes sent = pattern(rig.size);
  CHECK_OK(ferry_buffer_write_async(rig.buffer, 0, sent.data(), rig.size, rig.stream));
  CHECK_OK(ferry_buffer_copy_async(again, 100, rig.buffer, 0, 1000, rig.other)); // The ranges overlap.
  copy_all(rig.spare, again, rig.other);
  CHECK(is_held(rig.other));
  again.reset();
  CHECK(releases.count == 0);
  gate.open();
  CHECK(releases.come());
  CHECK_BYTES(download(rig.spare), patched(sent, 100, slice(sent, 0, 1000)));

  queue_failure(rig.stream, {arg(rig.buffer, FERRY_OUT, 7, 1)});
  again = adopt(rig.ctx, native_of(rig.buffer), rig.size, FERRY_BUFFER_READ_ONLY);
  CHECK_STATUS(ferry_buffer_sync(again, 7, 1, FERRY_IN), planted);
  CHECK_STATUS(ferry_buffer_write(again, 0, sent.data(), 1), FERRY_ERR_READ_ONLY);
  if (device == "host") // There it is a wrap, which keeps nothing alive.
    return;
  CHECK_STATUS(ferry_buffer_adopt(rig.ctx, native_of(again), 64 * MiB, 0, nullptr, nullptr, Buffer().out()),
               FERRY_ERR_RANGE);
  CHECK_STATUS(ferry_buffer_adopt(make_ctx(device), native_of(again), 1, 0, nullptr, nullptr, Buffer().out()),
               FERRY_ERR_CONTEXT_MISMATCH);
  rig.buffer.reset();
  CHECK(native_of(alloc(rig.ctx, rig.size)) != native_of(again));
  CHECK_BYTES(download(again, 0, 7), slice(sent, 0, 7));
}

TEST_CASE("a view's native handle says where it starts, and host memory may have none", "[native]") {
  FOR_EACH_DEVICE();
  const Rig rig(device);
  const bool objects = driver_of(device) == "opencl";
  size_t offset = 1;
  void *native = native_of(view(rig.buffer, 100, 10), &offset);
  CHECK(offset == (objects ? 100 : 0));
  CHECK(native == static_cast<char *>(native_of(rig.buffer)) + (objects ? 0 : 100));
  CHECK(native_of(adopt(rig.ctx, nullptr, 0)) == nullptr);

  CHECK_STATUS(ferry_buffer_native(make_buffer(rig.ctx, Kind::wrapped, Bytes(9)), &native, &offset),
               device == "host" ? FERRY_OK : FERRY_ERR_UNSUPPORTED);
  const Buffer pinned = make_buffer(rig.ctx, Kind::pinned, pattern(9));
  CHECK_STATUS(ferry_buffer_native(pinned, &native, &offset), objects ? FERRY_ERR_UNSUPPORTED : FERRY_OK);
  if (!objects)
    CHECK(host_pointer(adopt(rig.ctx, native, 9)) == host_pointer(pinned));
}

TEST_CASE("a context's native handle gives the same context", "[native]") {
  FOR_EACH_DEVICE();
  const Ctx ctx =
      make_ctx(device, driver_of(device) == "hsa" ? 0 : GENERATE(0U, uint32_t{FERRY_CTX_PRIVATE}));
  void *native = nullptr;
  CHECK_STATUS(ferry_ctx_native(ctx, &native), device == "host" ? FERRY_ERR_UNSUPPORTED : FERRY_OK);
  CHECK(ferry_ctx_is_cuda_primary(ctx) ==
        (driver_of(device) == "cuda" && make_ctx(device, 0).get() == ctx.get()));
  if (device == "host")
    return;
  Ctx again;
  CHECK_OK(driver_of(device) == "cuda" ? ferry_ctx_adopt_cuda(native, nullptr, nullptr, again.out())
           : driver_of(device) == "hsa"
               ? ferry_ctx_adopt_hsa(reinterpret_cast<uintptr_t>(native), again.out())
               : ferry_ctx_adopt_opencl(native, nullptr, again.out()));
  CHECK(again.get() == ctx.get());
}

TEST_CASE("an adopted stream keeps the promise, whether its work is held back or not", "[native]") {
  FOR_EACH_PAIR();
  Releases releases;
  const Rig rig(pair.from), far(pair.to);
  void *native = nullptr;
  if (!has_native_streams(pair.from)) {
    CHECK_STATUS(ferry_stream_native(rig.stream, &native), FERRY_ERR_UNSUPPORTED);
    CHECK_STATUS(ferry_stream_adopt(rig.ctx, &native, nullptr, nullptr, Stream().out()),
                 FERRY_ERR_UNSUPPORTED);
    return;
  }
  Stream adopted = adopt_stream(rig.ctx, native_of(rig.other), &releases);
  CHECK(native_of(adopted) == native_of(rig.other));
  const Bytes sent = pattern(rig.size);
  Gate gate(rig.stream, {arg(GENERATE(true, false) ? rig.buffer : far.spare, FERRY_OUT)});
  const Event start = record(adopted, FERRY_EVENT_TIMING);
  fill(rig.spare, 1, adopted);
  CHECK_OK(ferry_buffer_write_async(rig.buffer, 0, sent.data(), rig.size, adopted));
  CHECK_OK(ferry_buffer_copy_async(rig.spare, 1, rig.buffer, 0, 99, adopted));
  copy_all(far.spare, rig.spare, adopted);
  const Event end = record(adopted, FERRY_EVENT_TIMING);
  CHECK(is_held(adopted));
  adopted.reset();
  CHECK(releases.count == 0);
  gate.open();
  CHECK_BYTES(download(far.spare), patched(rig.all(1), 1, slice(sent, 0, 99)));
  uint64_t nanoseconds = 0;
  CHECK_OK(ferry_event_elapsed(start, end, &nanoseconds));
  CHECK(nanoseconds > 0);
  CHECK(releases.come());
}

TEST_CASE("a block that bypasses the pool is not reused, and its memory comes back", "[native]") {
  FOR_EACH_DEVICE();
  const Ctx ctx = make_ctx(device);
  const Stream stream = default_stream(ctx);
  REQUIRE_OK(ferry_ctx_set_memory_limit(ctx, 2 * MiB));
  Buffer buffer = alloc(ctx, MiB);
  void *const exported = native_of(buffer);
  CHECK_OK(ferry_buffer_bypass_pool(view(buffer, 1, 1)));
  Gate gate(stream, {arg(buffer, FERRY_IN)});
  buffer.reset();
  const Buffer next = alloc_async(stream, MiB);
  CHECK(native_of(next) != exported);
  gate.open();
  CHECK_OK(ferry_stream_sync(stream));
  CHECK_OK(ferry_buffer_alloc(ctx, MiB, 0, buffer.out()));
}
