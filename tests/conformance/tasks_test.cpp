// ferry_stream_task().
#include "conformance/fixtures.hpp"
#include "support/checks.hpp"
#include "support/task.hpp"

using namespace ferry::test;

namespace {

void poison(ferry_buffer *buffer, ferry_stream *stream) {
  task(stream, {ferry_arg_out(buffer)},
       [](Parts, ferry_status) { return ferry_set_error(FERRY_ERR_DRIVER, "out of cheese"); });
}

} // namespace

TEST_CASE("a task's work on its parts comes after earlier work and before later work", "[tasks]") {
  FOR_EACH_DEVICE();
  const int kind = GENERATE(0, 1, 2);
  CAPTURE(kind);
  Bytes raw(Rig::default_size), seen;
  const Rig rig(device);
  const Buffer memory = kind == 0   ? alloc(rig.ctx, rig.size)
                        : kind == 1 ? alloc(rig.ctx, rig.size, FERRY_BUFFER_PINNED)
                                    : wrap(rig.ctx, raw.data(), rig.size);
  Gate gate(rig.stream);
  fill(memory, 1, rig.stream);
  task(rig.stream, {arg(memory, FERRY_INOUT, 100, 200)}, [&](Parts parts, ferry_status) {
    const Stream own = make_stream(rig.ctx);
    fill(view(parts[0], 10, 20), 2, own);
    seen = download(parts[0]);
    fill(parts[0], 3, own, 150); // Nothing here waits for it.
    return FERRY_OK;
  });
  copy_all(rig.spare, memory, rig.other);
  fill(memory, 4, rig.other);
  gate.open();
  CHECK_BYTES(download(rig.spare), patched(patched(rig.all(1), 110, Bytes(20, 2)), 250, Bytes(50, 3)));
  CHECK_BYTES(seen, patched(Bytes(200, 1), 10, Bytes(20, 2)));
  CHECK_OK(ferry_ctx_sync(rig.ctx));
}

TEST_CASE("a task ends only when the work on its parts has, and overlapping parts are ordered", "[tasks]") {
  FOR_EACH_DEVICE();
  Bytes seen(4);
  const Rig rig(device);
  Gate gate(rig.other);
  task(rig.stream, {arg(rig.buffer, FERRY_OUT, 0, 8), arg(rig.buffer, FERRY_IN, 4, 8)},
       [&](Parts parts, ferry_status) {
         fill(parts[0], 7, rig.other);
         return ferry_buffer_read_async(seen.data(), parts[1], 0, seen.size(), nullptr);
       });
  CHECK(eventually([&] { return pending(default_stream(rig.ctx)) == 1; }));
  CHECK_STATUS(ferry_event_wait(record(rig.stream), 1'000'000), FERRY_ERR_TIMEOUT);
  gate.open();
  CHECK_OK(ferry_stream_sync(rig.stream));
  CHECK_BYTES(seen, Bytes(4, 7));
}

TEST_CASE("a task fails with its own message, and is told of its inputs' failures alone", "[tasks]") {
  FOR_EACH_DEVICE();
  std::vector<std::string> told;
  const Rig rig(device);
  const auto listen = [&](Parts, ferry_status status) {
    told.push_back(ferry_status_name(status) + std::string(ferry_last_error()));
    return FERRY_OK;
  };
  poison(rig.buffer, rig.stream);
  task(rig.stream, {ferry_arg_in(rig.spare)}, listen);
  task(rig.stream, {ferry_arg_in(rig.buffer), ferry_arg_out(rig.spare)}, listen);
  CHECK_STATUS(ferry_stream_sync(rig.stream), FERRY_ERR_DRIVER);
  CHECK_LAST_ERROR("ferry_stream_sync: out of cheese");
  CHECK(told == std::vector<std::string>{"FERRY_OK", "FERRY_ERR_DRIVERout of cheese"});
  CHECK_STATUS(ferry_buffer_sync(rig.spare, 0, 1, FERRY_IN), FERRY_ERR_DRIVER);

  task(rig.stream, {}, [](Parts, ferry_status) { return FERRY_ERR_RANGE; });
  CHECK_STATUS(ferry_stream_sync(rig.stream), FERRY_ERR_RANGE);
  CHECK_LAST_ERROR("a task returned FERRY_ERR_RANGE");
}

TEST_CASE("a task lifts the poison from just the bytes that it writes", "[tasks]") {
  FOR_EACH_DEVICE();
  const Rig rig(device);
  poison(rig.buffer, rig.other);
  task(rig.stream, {ferry_arg_out(rig.buffer)},
       [](Parts parts, ferry_status) { return ferry_buffer_write(parts[0], 0, "abc", 3); });
  CHECK_BYTES(download(rig.buffer, 0, 3), (Bytes{'a', 'b', 'c'}));
  CHECK_STATUS(ferry_buffer_sync(rig.buffer, 3, 1, FERRY_IN), FERRY_ERR_DRIVER);
}

TEST_CASE("a part is read-only for FERRY_IN, and a view once its task has ended", "[tasks]") {
  FOR_EACH_DEVICE();
  const Rig rig(device);
  Buffer kept;
  task(rig.stream, {arg(rig.buffer, FERRY_IN, 5, 10)}, [&](Parts parts, ferry_status) {
    kept = view(parts[0], 2, 3);
    return ferry_buffer_write(parts[0], 0, "a", 1);
  });
  CHECK_STATUS(ferry_stream_sync(rig.stream), FERRY_ERR_READ_ONLY);
  Gate gate(rig.stream, {arg(rig.buffer, FERRY_OUT, 7, 1)});
  Event readable;
  CHECK_OK(ferry_buffer_record(kept, 0, 1, FERRY_IN, readable.out()));
  CHECK_STATUS(ferry_event_wait(readable, 0), FERRY_ERR_TIMEOUT);
}

TEST_CASE("inside a task, a pointer into a part means that part", "[tasks]") {
  FOR_EACH_DEVICE();
  const Rig rig(device);
  upload(rig.spare, pattern(rig.size));
  for (const Kind kind : addressable_kinds(device)) {
    CAPTURE(kind);
    const Buffer memory = make_buffer(rig.ctx, kind, rig.all(1));
    Bytes seen;
    Gate gate(rig.stream);
    task(rig.stream, {arg(memory, FERRY_INOUT, 100, 200)}, [&](Parts parts, ferry_status) {
      const Stream own = make_stream(rig.ctx);
      Gate late(own);
      must(ferry_buffer_read_async(host_pointer(parts[0]) + 10, rig.spare, 0, 20, own));
      must(ferry_buffer_read(host_pointer(parts[0]) + 150, rig.spare, 0, 50));
      late.open();
      seen = download(parts[0]);
      return FERRY_OK;
    });
    copy_all(rig.buffer, memory, rig.other);
    fill(memory, 4, rig.other);
    gate.open();
    CHECK_OK(ferry_ctx_sync(rig.ctx));
    const Bytes data = pattern(rig.size);
    CHECK_BYTES(seen, patched(patched(Bytes(200, 1), 10, slice(data, 0, 20)), 150, slice(data, 0, 50)));
    CHECK_BYTES(download(rig.buffer), patched(rig.all(1), 100, seen));
    CHECK_BYTES(download(memory), rig.all(4));
  }
}

TEST_CASE("a pointer into a FERRY_IN part can be read, and not written", "[tasks]") {
  FOR_EACH_DEVICE();
  const Rig rig(device);
  for (const Kind kind : addressable_kinds(device)) {
    CAPTURE(kind);
    const Buffer memory = make_buffer(rig.ctx, kind, rig.all(1));
    uint8_t *const bytes = host_pointer(memory);
    task(rig.stream, {arg(memory, FERRY_IN, 100, 200)}, [&](Parts, ferry_status) {
      must(ferry_buffer_write(rig.buffer, 0, bytes + 100, 200));
      must(ferry_buffer_read(bytes + 90, rig.spare, 0, 10));
      return ferry_buffer_read(bytes + 80, rig.spare, 0, 21);
    });
    CHECK_STATUS(ferry_stream_sync(rig.stream), FERRY_ERR_READ_ONLY);
    CHECK_LAST_ERROR("byte 20 of dst is in a part that the task has declared FERRY_IN");
    CHECK_BYTES(download(rig.buffer, 0, 200), Bytes(200, 1));
    CHECK_BYTES(download(memory), patched(rig.all(1), 90, Bytes(10, 0)));
  }
}

TEST_CASE("a task's work on other raw memory follows earlier work, and precedes what follows the task",
          "[tasks]") {
  FOR_EACH_DEVICE();
  const std::string follower = GENERATE("on its stream", "by an event", "by its part");
  const bool nested = GENERATE(false, true);
  CAPTURE(follower, nested);
  constexpr size_t size = 100;
  Bytes input(size), output(size);
  const Rig rig(device, size);
  const Stream earlier = make_stream(rig.ctx), inner = make_stream(rig.ctx);
  const Buffer ones = make_buffer(rig.ctx, Kind::device, rig.all(1));
  const Buffer twos = make_buffer(rig.ctx, Kind::device, rig.all(2));
  std::atomic<bool> started = false;
  const auto relay = [&](Parts parts, ferry_status) {
    started = true;
    must(ferry_buffer_write(parts[0], 0, input.data(), size));
    return ferry_buffer_read_async(output.data(), parts[0], 0, size, make_stream(rig.ctx));
  };
  const auto delegate = [&](Parts parts, ferry_status) {
    task(inner, {ferry_arg_out(parts[0])}, relay);
    return FERRY_OK;
  };

  Gate before_input(earlier), before_task(rig.stream);
  CHECK_OK(ferry_buffer_read_async(input.data(), ones, 0, size, earlier));
  task(rig.stream, {ferry_arg_out(rig.buffer)}, nested ? TaskBody(delegate) : TaskBody(relay));
  ferry_stream *const later = follower == "on its stream" ? rig.stream : rig.other;
  if (follower == "by an event")
    CHECK_OK(ferry_stream_wait(later, record(rig.stream)));
  if (follower == "by its part")
    copy_all(rig.spare, rig.buffer, later);
  CHECK_OK(ferry_buffer_read_async(input.data(), twos, 0, size, later));
  CHECK_OK(ferry_buffer_write_async(rig.spare, 0, output.data(), size, later));
  before_task.open();
  CHECK(eventually([&] { return started.load(); }));
  CHECK(is_held(rig.stream));
  before_input.open();

  CHECK_OK(ferry_ctx_sync(rig.ctx));
  CHECK_BYTES(download(rig.spare), rig.all(1));
  CHECK_BYTES(input, rig.all(2));
}

TEST_CASE("later work on a task's raw memory that is still held, by anything, comes after the task's",
          "[tasks]") {
  FOR_EACH_DEVICE();
  Bytes raw(Rig::default_size, 1);
  const Rig rig(device);
  Gate before_task(rig.stream), before_later(rig.other);
  task(rig.stream, {ferry_arg_out(rig.buffer)},
       [&](Parts parts, ferry_status) { return ferry_buffer_write(parts[0], 0, raw.data(), raw.size()); });
  CHECK_OK(ferry_buffer_read_async(raw.data(), rig.spare, 0, raw.size(), rig.other));
  before_task.open();
  CHECK_BYTES(download(rig.buffer), rig.all(1));
  before_later.open();
  CHECK_OK(ferry_stream_sync(rig.other));
  CHECK_BYTES(raw, rig.all(0));
}

TEST_CASE("a task's raw write that overtakes held work is also waited for by later calls", "[tasks]") {
  FOR_EACH_DEVICE();
  Bytes raw(Rig::default_size, 1);
  const Rig rig(device);
  const Stream own = make_stream(rig.ctx);
  const Buffer nines = alloc(rig.ctx, raw.size());
  upload(nines, rig.all(9));
  std::atomic<bool> queued{false};
  Gate before_task(rig.stream), before_write(own);
  task(rig.stream, {}, [&](Parts, ferry_status) {
    const ferry_status status = ferry_buffer_read_async(raw.data(), nines, 0, raw.size(), own);
    queued = true;
    return status;
  });
  CHECK_OK(ferry_buffer_write_async(rig.spare, 0, raw.data(), 1, rig.stream));
  before_task.open();
  CHECK(eventually([&] { return queued.load(); }));
  CHECK_OK(ferry_buffer_write_async(rig.buffer, 0, raw.data(), raw.size(), rig.other));
  CHECK(pending(rig.other) == 1);
  before_write.open();
  CHECK_BYTES(download(rig.buffer), rig.all(9));
  CHECK_OK(ferry_ctx_sync(rig.ctx));
}

TEST_CASE("raw poison that was made and ended after a task was queued is not the task's", "[tasks][poison]") {
  FOR_EACH_DEVICE();
  Bytes raw(Rig::default_size, 1);
  const Rig rig(device);
  poison(rig.spare, rig.other);
  CHECK_STATUS(ferry_stream_sync(rig.other), FERRY_ERR_DRIVER);
  ferry_status reported = FERRY_OK;
  const auto fail_and_sync = [&] {
    ferry_buffer_read_async(raw.data(), rig.spare, 0, raw.size(), rig.other);
    reported = ferry_stream_sync(rig.other);
  };
  const bool by_the_task = GENERATE(false, true);
  Gate gate(rig.stream);
  task(rig.stream, {ferry_arg_out(rig.buffer)}, [&](Parts parts, ferry_status) {
    if (by_the_task)
      fail_and_sync();
    return ferry_buffer_write(parts[0], 0, raw.data(), raw.size());
  });
  if (!by_the_task)
    fail_and_sync();
  gate.open();
  CHECK_OK(ferry_stream_sync(rig.stream));
  CHECK_STATUS(reported, FERRY_ERR_DRIVER);
}

TEST_CASE("a task that a task queues is ordered with its other work, by part and by pointer", "[tasks]") {
  FOR_EACH_DEVICE();
  Bytes memory(Rig::default_size);
  const Rig rig(device);
  const Buffer wrapped = wrap(rig.ctx, memory.data(), rig.size);
  const Stream inner = make_stream(rig.ctx);
  Gate gate(rig.stream);
  task(rig.stream, {ferry_arg_inout(wrapped)}, [&](Parts parts, ferry_status) {
    const Stream own = make_stream(rig.ctx);
    const Gate late(own);
    fill(parts[0], 1, own);
    // It declares the first half, and reaches the rest by its address.
    task(inner, {arg(parts[0], FERRY_INOUT, 0, rig.size / 2)}, [&](Parts half, ferry_status) {
      fill(half[0], 2, nullptr, 0, 10);
      return ferry_buffer_write(rig.buffer, 0, memory.data(), rig.size);
    });
    fill(parts[0], 3, own);
    return FERRY_OK;
  });
  copy_all(rig.spare, wrapped, rig.other);
  gate.open();
  CHECK_BYTES(download(rig.spare), rig.all(3));
  CHECK_BYTES(download(rig.buffer), patched(rig.all(1), 0, Bytes(10, 2)));
  CHECK_OK(ferry_ctx_sync(rig.ctx));
}

TEST_CASE("an inner task that has queued a third still precedes the outer one's later work", "[tasks]") {
  Bytes raw(Rig::default_size, 1);
  const Rig rig("host");
  const auto inner = [&](Parts, ferry_status) {
    task(make_stream(rig.ctx), {}, [](Parts, ferry_status) { return FERRY_OK; });
    return ferry_buffer_write(rig.buffer, 0, raw.data(), rig.size);
  };
  task(rig.stream, {}, [&](Parts, ferry_status) {
    const Gate gate(rig.other);
    task(rig.other, {}, inner);
    return ferry_buffer_read_async(raw.data(), rig.spare, 0, rig.size, rig.other);
  });
  CHECK_OK(ferry_stream_sync(rig.stream));
  CHECK_BYTES(download(rig.buffer), rig.all(1));
  CHECK_BYTES(raw, rig.all(0));
}

TEST_CASE("a task with a bad argument is refused, and any message can be set", "[tasks]") {
  const Rig rig("host");
  const ferry_arg beyond = arg(rig.buffer, FERRY_IN, rig.size, 1);
  CHECK_STATUS(ferry_stream_task(nullptr, run_task, nullptr, nullptr, 0), FERRY_ERR_INVALID);
  CHECK_STATUS(ferry_stream_task(rig.stream, nullptr, nullptr, nullptr, 0), FERRY_ERR_INVALID);
  CHECK_STATUS(ferry_stream_task(rig.stream, run_task, nullptr, nullptr, 1), FERRY_ERR_INVALID);
  CHECK_STATUS(ferry_stream_task(rig.stream, run_task, nullptr, &beyond, 1), FERRY_ERR_RANGE);

  CHECK_STATUS(ferry_set_error(FERRY_ERR_RANGE, "abc"), FERRY_ERR_RANGE);
  ferry_set_error(FERRY_ERR_RANGE, ferry_last_error() + 1);
  CHECK(std::string(ferry_last_error()) == "bc");
  ferry_set_error(FERRY_ERR_RANGE, std::string(MiB, 'x').c_str());
  CHECK(std::string(ferry_last_error()) == std::string(2047, 'x'));
  ferry_set_error(FERRY_ERR_RANGE, nullptr);
  CHECK(std::string(ferry_last_error()).empty());
}
