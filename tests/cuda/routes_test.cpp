// Which vendor calls a copy or a transfer turns into.
#include "fixture.hpp"

SIM_TEST("a transfer that may share asks nothing of the driver") {
  const IdleRig rig("cuda:0");
  const size_t offset = GENERATE(0, 3);
  Buffer shared;
  ferry_sim_reset_counts();
  CHECK_OK(ferry_buffer_transfer(rig.ctx, rig.buffer, offset, rig.size - offset, FERRY_TRANSFER_MAY_SHARE,
                                 rig.stream, shared.out()));
  CHECK(stats().calls == 0);
  upload(rig.buffer, pattern(rig.size));
  CHECK_BYTES(download(shared), slice(pattern(rig.size), offset, rig.size - offset));
}

SIM_TEST("a transfer within a context is one device copy") {
  const IdleRig rig("cuda:0", 20 * MiB);
  upload(rig.buffer, pattern(rig.size));
  ferry_sim_reset_counts();
  const Buffer result = transfer(rig.ctx, rig.buffer, rig.stream);
  CHECK_OK(ferry_stream_sync(rig.stream));
  CHECK(ferry_sim_calls("cuMemcpyDtoDAsync") == 1);
  CHECK(vendor_copies() == 1);
  CHECK(route(result, rig.buffer) == "device");
  CHECK_BYTES(download(result), pattern(rig.size));
}

SIM_TEST("a transfer between two devices is one peer copy, after one probe") {
  const IdleRig from("cuda:0", 20 * MiB), to("cuda:1");
  ferry_stream *stream = GENERATE(true, false) ? from.stream : to.stream;
  upload(from.buffer, pattern(from.size));
  CHECK(route(to.buffer, from.buffer) == "peer");
  CHECK(ferry_sim_calls("cuCtxEnablePeerAccess") >= 1);
  CHECK(ferry_sim_calls("cuMemcpyPeerAsync") >= 1);

  for (int round = 0; round < 3; ++round) {
    ferry_sim_reset_counts();
    const Buffer result = transfer(to.ctx, from.buffer, stream);
    CHECK_OK(ferry_stream_sync(stream));
    CHECK(ferry_sim_calls("cuMemcpyPeerAsync") == 1);
    CHECK(vendor_copies() == 1);
    CHECK(ferry_sim_calls("cuCtxEnablePeerAccess") == 0);
    CHECK_BYTES(download(result), pattern(from.size));
  }
}

SIM_TEST("a peer copy that is absent, loses data or cannot be switched on gives way to staging") {
  const IdleRig from("cuda:0", 9 * MiB + 1), to("cuda:1");
  SECTION("absent") { ferry_sim_set_peer(FERRY_SIM_PEER_OFF); }
  SECTION("lossy") { ferry_sim_set_peer(FERRY_SIM_PEER_LOSSY); }
  SECTION("too many peers") { ferry_sim_fail_call("cuCtxEnablePeerAccess", 1, CUDA_ERROR_TOO_MANY_PEERS); }
  upload(from.buffer, pattern(from.size));
  CHECK_BYTES(download(transfer(to.ctx, from.buffer)), pattern(from.size));
  CHECK(route(to.buffer, from.buffer) == "staged");

  ferry_sim_reset_counts();
  CHECK_BYTES(download(transfer(to.ctx, from.buffer)), pattern(from.size));
  CHECK(ferry_sim_calls("cuMemcpyPeerAsync") == 0);
  CHECK(stats().pageable_copies == 0);
}

SIM_TEST("a copy to or from pinned memory is one DMA") {
  const IdleRig rig("cuda:0", 20 * MiB);
  const Buffer in = alloc(rig.ctx, rig.size, FERRY_BUFFER_PINNED),
               out = alloc(rig.ctx, rig.size, FERRY_BUFFER_PINNED);
  upload(in, pattern(rig.size));
  ferry_sim_reset_counts();
  SECTION("given as buffers") {
    copy_all(rig.buffer, in, rig.stream);
    copy_all(out, rig.buffer, rig.other);
  }
  SECTION("given as raw pointers") {
    CHECK_OK(ferry_buffer_write_async(rig.buffer, 0, host_pointer(in), rig.size, rig.stream));
    CHECK_OK(ferry_buffer_read(host_pointer(out), rig.buffer, 0, rig.size));
  }
  CHECK_BYTES(download(out), pattern(rig.size));
  CHECK(ferry_sim_calls("cuMemcpyHtoDAsync") == 1);
  CHECK(ferry_sim_calls("cuMemcpyDtoHAsync") == 1);
  CHECK(stats().pageable_copies == 0);
  CHECK(route(rig.buffer, in) == "dma");
}

SIM_TEST("memory pinned for one device is pinned for the other") {
  const IdleRig owner("cuda:0"), user("cuda:1");
  const Buffer pinned = alloc(owner.ctx, user.size, FERRY_BUFFER_PINNED);
  upload(pinned, pattern(user.size));
  ferry_sim_reset_counts();
  CHECK_OK(ferry_buffer_copy(user.buffer, 0, pinned, 0, user.size));
  CHECK(vendor_copies() == 1);
  CHECK(stats().pageable_copies == 0);
  CHECK(route(user.buffer, pinned) == "dma");
  CHECK_BYTES(download(user.buffer), pattern(user.size));
}

SIM_TEST("an aligned fill is one memset") {
  const IdleRig rig("cuda:0", 2 * MiB);
  const Bytes unit = pattern(GENERATE(1, 2, 4));
  ferry_sim_reset_counts();
  CHECK_OK(ferry_buffer_fill_async(rig.buffer, 0, rig.size, unit.data(), unit.size(), rig.stream));
  CHECK_OK(ferry_stream_sync(rig.stream));
  CHECK(ferry_sim_calls("cuMemsetD8Async") + ferry_sim_calls("cuMemsetD16Async") +
            ferry_sim_calls("cuMemsetD32Async") ==
        1);
  CHECK(vendor_copies() == 0);
  CHECK_BYTES(download(rig.buffer), repeated(unit, rig.size));
}
