// Calls that the driver refuses, and work that fails once it has been accepted.
#include "fixture.hpp"

namespace {

ferry_status try_read(ferry_buffer *buffer) {
  Bytes bytes(ferry_buffer_size(buffer));
  return ferry_buffer_read(bytes.data(), buffer, 0, bytes.size());
}

void lose_device_0(ferry_ctx *ctx) {
  ferry_sim_fail_work(0, CUDA_ERROR_ILLEGAL_ADDRESS);
  fill(alloc(ctx, 64), 1, nullptr);
  CHECK_STATUS(ferry_ctx_sync(ctx), FERRY_ERR_DEVICE_LOST);
}

} // namespace

SIM_TEST("a refusal on the caller's thread is returned, and changes nothing") {
  const IdleRig rig("cuda:0");
  fill(rig.buffer, 1, rig.stream);
  ferry_sim_fail_call("cuMemcpyDtoDAsync", 1, CUDA_ERROR_UNKNOWN);
  CHECK_STATUS(ferry_buffer_copy_async(rig.spare, 0, rig.buffer, 0, rig.size, rig.stream), FERRY_ERR_DRIVER);
  CHECK_LAST_ERROR("cuMemcpyDtoDAsync");
  CHECK_LAST_ERROR("CUDA_ERROR_UNKNOWN");
  CHECK_OK(ferry_stream_sync(rig.stream));
  CHECK_BYTES(download(rig.spare), rig.all(0));
}

SIM_TEST("a refusal of held-back work poisons its output, and the stream stays usable") {
  const IdleRig rig("cuda:0");
  Gate gate(rig.stream);
  copy_all(rig.spare, rig.buffer, rig.stream);
  fill(rig.buffer, 2, rig.stream);
  const Buffer downstream = transfer(rig.ctx, rig.spare, rig.other);
  ferry_sim_fail_call("cuMemcpyDtoDAsync", 1, CUDA_ERROR_UNKNOWN);
  gate.open();

  CHECK_STATUS(ferry_stream_sync(rig.stream), FERRY_ERR_DRIVER);
  CHECK_LAST_ERROR("cuMemcpyDtoDAsync");
  CHECK_OK(ferry_stream_sync(rig.stream));
  CHECK_STATUS(try_read(rig.spare), FERRY_ERR_DRIVER);
  CHECK_STATUS(try_read(downstream), FERRY_ERR_DRIVER);
  copy_all(rig.spare, rig.buffer, rig.stream);
  CHECK_BYTES(download(rig.spare), rig.all(2));
}

SIM_TEST("a refusal in the middle of a staged copy poisons all of it") {
  const Bytes bytes = pattern(30 * MiB);
  const IdleRig rig("cuda:0", bytes.size());
  ferry_sim_fail_call("cuMemcpyHtoDAsync", 2, CUDA_ERROR_UNKNOWN);
  CHECK_OK(ferry_buffer_write_async(rig.buffer, 0, bytes.data(), rig.size, rig.stream));
  CHECK_STATUS(ferry_stream_sync(rig.stream), FERRY_ERR_DRIVER);
  CHECK(stats().queued_transfers == 0);
  CHECK_STATUS(try_read(view(rig.buffer, 0, 1)), FERRY_ERR_DRIVER);
  CHECK_STATUS(try_read(view(rig.buffer, rig.size - 1, 1)), FERRY_ERR_DRIVER);
  upload(rig.buffer, bytes);
  CHECK_BYTES(download(rig.buffer), bytes);
}

SIM_TEST("a sticky error is DEVICE_LOST from every call on the context") {
  const IdleRig rig("cuda:0");
  const Event earlier = record(rig.stream);
  SECTION("from queued work") { lose_device_0(rig.ctx); }
  SECTION("from a call") {
    ferry_sim_fail_call("cuMemcpyDtoDAsync", 1, CUDA_ERROR_ILLEGAL_ADDRESS);
    CHECK_STATUS(ferry_buffer_copy_async(rig.spare, 0, rig.buffer, 0, 1, rig.stream), FERRY_ERR_DEVICE_LOST);
  }

  constexpr ferry_status lost = FERRY_ERR_DEVICE_LOST;
  uint8_t byte = 0;
  size_t count = 0;
  Buffer buffer;
  Stream stream;
  Event event;
  CHECK_STATUS(ferry_stream_sync(rig.other), lost);
  CHECK_LAST_ERROR("CUDA_ERROR_ILLEGAL_ADDRESS");
  CHECK_STATUS(ferry_ctx_sync(rig.ctx), lost);
  CHECK_STATUS(ferry_stream_make(rig.ctx, 0, stream.out()), lost);
  CHECK_STATUS(ferry_stream_record(rig.stream, 0, event.out()), lost);
  CHECK_STATUS(ferry_stream_pending(rig.stream, &count), lost);
  CHECK_STATUS(ferry_event_wait(earlier, FERRY_FOREVER), lost);
  CHECK_STATUS(ferry_buffer_alloc(rig.ctx, 64, 0, buffer.out()), lost);
  CHECK_STATUS(ferry_buffer_transfer(rig.ctx, rig.buffer, 0, 1, 0, nullptr, buffer.out()), lost);
  CHECK_STATUS(ferry_buffer_fill_async(rig.buffer, 0, 1, &byte, 1, rig.stream), lost);
  CHECK_STATUS(ferry_buffer_copy_async(rig.spare, 0, rig.buffer, 0, 1, rig.stream), lost);
  CHECK_STATUS(ferry_buffer_write(rig.buffer, 0, &byte, 1), lost);
  CHECK_STATUS(ferry_buffer_sync(rig.buffer, 0, 1, FERRY_IN), lost);
  CHECK_STATUS(try_read(rig.buffer), lost);
}

SIM_TEST("a lost context wakes those who wait for it, and runs its host functions") {
  const IdleRig rig("cuda:0");
  std::promise<ferry_status> seen;
  std::vector<std::future<ferry_status>> waiters;
  Stall stall;
  fill(rig.buffer, 1, rig.stream);
  copy_all(rig.spare, rig.buffer, rig.other);
  const Event event = record(rig.other);
  call(rig.other, [&](ferry_status status) { return seen.set_value(status), status; });
  waiters.push_back(seen.get_future());
  waiters.push_back(std::async(std::launch::async, ferry_stream_sync, rig.other.get()));
  waiters.push_back(std::async(std::launch::async, ferry_ctx_sync, rig.ctx.get()));
  waiters.push_back(std::async(std::launch::async, ferry_event_wait, event.get(), FERRY_FOREVER));
  waiters.push_back(std::async(std::launch::async, try_read, rig.spare.get()));
  ferry_sim_fail_work(0, CUDA_ERROR_LAUNCH_FAILED);
  stall.end();
  for (auto &waiter : waiters)
    CHECK_STATUS(waiter.get(), FERRY_ERR_DEVICE_LOST);
}

SIM_TEST("what another context was to receive from a lost one is poisoned, and it carries on") {
  const std::string device = GENERATE(as<std::string>(), "cuda:1", "host");
  const bool on_lost_stream = GENERATE(false, true);
  CAPTURE(device, on_lost_stream);
  const IdleRig doomed("cuda:0"), survivor(device);
  route(survivor.buffer, doomed.buffer); // Any probe runs now, and does not meet the failure.
  Stall stall;
  fill(doomed.buffer, 1, doomed.stream);
  copy_all(survivor.buffer, doomed.buffer, on_lost_stream ? doomed.stream : survivor.stream);
  ferry_sim_fail_work(0, CUDA_ERROR_ILLEGAL_ADDRESS);
  stall.end();

  CHECK_STATUS(try_read(survivor.buffer), FERRY_ERR_DEVICE_LOST);
  CHECK_STATUS(ferry_stream_sync(survivor.stream), on_lost_stream ? FERRY_OK : FERRY_ERR_DEVICE_LOST);
  CHECK_BYTES(download(survivor.spare), survivor.all(0));
  fill(survivor.buffer, 3, survivor.stream);
  CHECK_OK(ferry_stream_sync(survivor.stream));
  CHECK_BYTES(download(survivor.buffer), survivor.all(3));
}

SIM_TEST("a DMA that a lost context had accepted poisons another context's pinned memory") {
  const IdleRig doomed("cuda:0"), survivor("cuda:1");
  const Buffer pinned = alloc(survivor.ctx, doomed.size, FERRY_BUFFER_PINNED);
  ferry_sim_fail_work(0, CUDA_ERROR_ILLEGAL_ADDRESS);
  copy_all(pinned, doomed.buffer, doomed.stream);
  CHECK_STATUS(ferry_buffer_sync(pinned, 0, doomed.size, FERRY_IN), FERRY_ERR_DEVICE_LOST);
  CHECK_STATUS(try_read(pinned), FERRY_ERR_DEVICE_LOST);
}

SIM_TEST("after a sticky error the advice is a new process, and no new context is promised") {
  Ctx lost = make_ctx("cuda:0", 0);
  lose_device_0(lost);
  CHECK_LAST_ERROR("only a new process");
  SECTION("once it is released") { lost.reset(); }
  SECTION("while it is still held") {}
  for (const uint32_t flags : {0U, uint32_t{FERRY_CTX_PRIVATE}}) {
    CHECK_STATUS(ferry_ctx_make("cuda:0", flags, Ctx().out()), FERRY_ERR_DEVICE_LOST);
    CHECK_LAST_ERROR("only a new process");
  }
}

SIM_TEST("after a failed assertion, which a new context does cure, ctx_make does not hand out the lost one") {
  Ctx lost = make_ctx("cuda:0", 0);
  ferry_sim_fail_work(0, CUDA_ERROR_ASSERT);
  fill(alloc(lost, 64), 1, nullptr);
  CHECK_STATUS(ferry_ctx_sync(lost), FERRY_ERR_DEVICE_LOST);
  CHECK_LAST_ERROR("make another");
  SECTION("once it is released") { lost.reset(); }
  SECTION("while it is still held") {}
  const Ctx fresh = make_ctx("cuda:0", 0);
  CHECK(fresh.get() != lost.get());
  CHECK_BYTES(download(alloc(fresh, 64, FERRY_BUFFER_ZERO)), repeated({0}, 64));
}

SIM_TEST("a context that fails half way through being made leaves nothing behind") {
  const uint32_t flags = GENERATE(as<uint32_t>(), 0, FERRY_CTX_PRIVATE);
  ferry_sim_fail_call(GENERATE(true, false) ? "cuStreamCreate"
                      : flags               ? "cuCtxCreate"
                                            : "cuDevicePrimaryCtxRetain",
                      1, CUDA_ERROR_OUT_OF_MEMORY);
  Ctx ctx;
  Stream stream;
  ferry_status status = ferry_ctx_make("cuda:0", flags, ctx.out());
  if (status == FERRY_OK) // The first stream may be made on demand.
    status = ferry_stream_make(ctx, 0, stream.out());
  CHECK_STATUS(status, FERRY_ERR_OUT_OF_MEMORY);
  ctx.reset();
  CHECK(leaks() == nothing);
}
