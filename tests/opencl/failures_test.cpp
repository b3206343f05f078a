// Commands that fail after OpenCL has accepted them. Only the command's own event says so.
#include "fixture.hpp"

namespace {

ferry_status read_all(ferry_buffer *buffer) {
  Bytes bytes(ferry_buffer_size(buffer));
  return ferry_buffer_read(bytes.data(), buffer, 0, bytes.size());
}

/// A rig whose own commands have ended, so that the next transfer is the test's.
struct IdleRig : Rig {
  explicit IdleRig(const std::string &device) : Rig(device) { must(ferry_ctx_sync(ctx)); }
};

} // namespace

LAYER_TEST("a failed command loses the context, however its end is awaited") {
  const std::string way = GENERATE("stream", "other stream", "context", "event", "timeout", "poll", "read");
  CAPTURE(way);
  const IdleRig rig("opencl:0");
  ferry_cl_fail_transfer(1);
  fill(rig.buffer, 1, rig.stream);
  fill(rig.spare, 2, rig.stream); // It succeeds, and must not hide the failure before it.

  ferry_status status = FERRY_OK;
  if (way == "stream") {
    status = ferry_stream_sync(rig.stream);
  } else if (way == "other stream") {
    ferry_buffer_copy_async(rig.spare, 0, rig.buffer, 0, rig.size, rig.other);
    status = ferry_stream_sync(rig.other);
  } else if (way == "context") {
    status = ferry_ctx_sync(rig.ctx);
  } else if (way == "read") {
    status = read_all(rig.buffer);
  } else if (const Event event = record(rig.stream); way == "poll") {
    eventually([&] { return (status = ferry_event_wait(event, 0)) != FERRY_ERR_TIMEOUT; });
  } else {
    status =
        ferry_event_wait(event, way == "event" ? FERRY_FOREVER : std::chrono::nanoseconds(patience).count());
  }
  CHECK_STATUS(status, FERRY_ERR_DEVICE_LOST);
  CHECK_LAST_ERROR("opencl:0");
  CHECK_STATUS(read_all(rig.spare), FERRY_ERR_DEVICE_LOST);
  CHECK_STATUS(ferry_buffer_alloc(rig.ctx, 1, 0, Buffer().out()), FERRY_ERR_DEVICE_LOST);
}

LAYER_TEST("a lost context is replaced, while the caller still holds it") {
  const Ctx lost = make_ctx("opencl:0", 0);
  ferry_cl_fail_transfer(1);
  CHECK_STATUS(read_all(alloc(lost, KiB)), FERRY_ERR_DEVICE_LOST);

  const Ctx fresh = make_ctx("opencl:0", 0);
  CHECK(fresh.get() != lost.get());
  const Buffer buffer = alloc(fresh, KiB);
  upload(buffer, pattern(KiB));
  CHECK_BYTES(download(buffer), pattern(KiB));
}

LAYER_TEST("what another context was to receive from a failed command is poisoned, and it carries on") {
  FOR_EACH_DEVICE();
  const uint32_t flags = GENERATE(as<uint32_t>(), 0, FERRY_BUFFER_PINNED);
  const bool on_senders_stream = GENERATE(false, true);
  CAPTURE(flags, on_senders_stream);
  const IdleRig sender("opencl:0"), receiver(device);
  const Buffer target = alloc(receiver.ctx, sender.size, flags);

  Gate gate(sender.stream); // So that everything is queued before the failure is known.
  ferry_cl_fail_transfer(1);
  fill(sender.buffer, 1, sender.stream);
  copy_all(target, sender.buffer, on_senders_stream ? sender.stream : receiver.stream);
  copy_all(receiver.spare, target, receiver.other);
  gate.open();

  CHECK_STATUS(read_all(target), FERRY_ERR_DEVICE_LOST);
  CHECK_STATUS(read_all(receiver.spare), FERRY_ERR_DEVICE_LOST);
  CHECK_STATUS(ferry_ctx_sync(receiver.ctx), FERRY_ERR_DEVICE_LOST);
  CHECK_OK(ferry_ctx_sync(receiver.ctx));
  CHECK_BYTES(download(receiver.buffer), receiver.all(0));
  upload(target, pattern(sender.size));
  CHECK_BYTES(download(target), pattern(sender.size));
}

LAYER_TEST("host functions behind a failed command still run, and are told") {
  const IdleRig rig("opencl:0");
  auto told = std::make_shared<ferry_status>(FERRY_OK);
  ferry_cl_fail_transfer(1);
  fill(rig.buffer, 1, rig.stream);
  call(rig.other, [told](ferry_status status) { return *told = status; }, {arg(rig.buffer, FERRY_IN)});
  CHECK_STATUS(ferry_stream_sync(rig.other), FERRY_ERR_DEVICE_LOST);
  CHECK(*told == FERRY_ERR_DEVICE_LOST);
}

LAYER_TEST("a stream still waits for an event when its fence is refused") {
  const IdleRig rig("opencl:0");
  constexpr size_t size = 64 * MiB; // Enough to be still on its way, if the sync returns too early.
  const Buffer source = alloc(rig.ctx, size);
  const Buffer landing = alloc(rig.ctx, size, FERRY_BUFFER_PINNED);
  host_pointer(landing)[size - 1] = 0;
  fill(source, 7, rig.stream);
  copy_all(landing, source, rig.stream);
  REQUIRE_OK(ferry_stream_wait(rig.other, record(rig.stream)));

  ferry_cl_fail_call("clEnqueueMarkerWithWaitList", 1, CL_OUT_OF_RESOURCES);
  CHECK_OK(ferry_stream_sync(rig.other));
  CHECK(host_pointer(landing)[size - 1] == 7);
  ferry_cl_fail_call(nullptr, 0, 0); // A wait that had ended already needs no fence.
}
