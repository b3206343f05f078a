// ferry_stream_task().
#include "support/checks.hpp"
#include "support/gate.hpp"
#include "support/rig.hpp"

using namespace ferry::test;

namespace {

using Parts = ferry_buffer *const *;
using Body = std::function<ferry_status(Parts, ferry_status)>;

ferry_status run(void *user, Parts parts, ferry_status status) {
  return (*std::unique_ptr<Body>(static_cast<Body *>(user)))(parts, status);
}

void task(ferry_stream *stream, const std::vector<ferry_arg> &args, Body body) {
  must(ferry_stream_task(stream, run, new Body(std::move(body)), args.data(), args.size()));
}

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

TEST_CASE("a task with a bad argument is refused, and any message can be set", "[tasks]") {
  const Rig rig("host");
  const ferry_arg beyond = arg(rig.buffer, FERRY_IN, rig.size, 1);
  CHECK_STATUS(ferry_stream_task(nullptr, run, nullptr, nullptr, 0), FERRY_ERR_INVALID);
  CHECK_STATUS(ferry_stream_task(rig.stream, nullptr, nullptr, nullptr, 0), FERRY_ERR_INVALID);
  CHECK_STATUS(ferry_stream_task(rig.stream, run, nullptr, nullptr, 1), FERRY_ERR_INVALID);
  CHECK_STATUS(ferry_stream_task(rig.stream, run, nullptr, &beyond, 1), FERRY_ERR_RANGE);

  CHECK_STATUS(ferry_set_error(FERRY_ERR_RANGE, "abc"), FERRY_ERR_RANGE);
  ferry_set_error(FERRY_ERR_RANGE, ferry_last_error() + 1);
  CHECK(std::string(ferry_last_error()) == "bc");
  ferry_set_error(FERRY_ERR_RANGE, std::string(MiB, 'x').c_str());
  CHECK(std::string(ferry_last_error()) == std::string(2047, 'x'));
  ferry_set_error(FERRY_ERR_RANGE, nullptr);
  CHECK(std::string(ferry_last_error()).empty());
}
