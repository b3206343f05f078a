// The pinned ring that pageable memory goes through.
#include "fixture.hpp"

#include <sched.h>

namespace {

constexpr size_t ring_bound = 64 * MiB;

Bytes round_trip(const IdleRig &rig, const Bytes &bytes) {
  upload(rig.buffer, bytes);
  return download(rig.buffer);
}

} // namespace

SIM_TEST("staging stays within its bound, however much is copied at once") {
  const Bytes sent = pattern(2 * ring_bound + 5);
  Bytes got(sent.size());
  const IdleRig a("cuda:0", sent.size()), b("cuda:1", sent.size());
  ferry_sim_set_peer(FERRY_SIM_PEER_OFF);
  CHECK_OK(ferry_buffer_write_async(a.spare, 0, sent.data(), a.size, a.other));
  CHECK_OK(ferry_buffer_write_async(a.buffer, 0, sent.data(), a.size, a.stream));
  copy_all(b.buffer, a.buffer, b.stream);
  CHECK_OK(ferry_buffer_read(got.data(), b.buffer, 0, b.size));
  CHECK_BYTES(got, sent);
  CHECK(stats().peak_pinned_bytes > 0);
  CHECK(stats().peak_pinned_bytes <= ring_bound);
  CHECK(stats().pageable_copies == 0);
}

SIM_TEST("the ring is pipelined: a chunk is queued before the one before it has finished") {
  Bytes host = pattern(ring_bound);
  const IdleRig rig("cuda:0", host.size());
  round_trip(rig, host); // Registers the slabs, which may wait for the device.
  Stall stall;
  SECTION("to the device") {
    CHECK_OK(ferry_buffer_write_async(rig.spare, 0, host.data(), rig.size, rig.stream));
  }
  SECTION("from the device") {
    CHECK_OK(ferry_buffer_read_async(host.data(), rig.buffer, 0, rig.size, rig.stream));
  }
  CHECK(eventually([] { return stats().queued_transfers >= 2; }));
}

SIM_TEST("a large copy of pageable memory runs on several threads, and a failure on any is reported") {
  cpu_set_t cores;
  if (sched_getaffinity(0, sizeof cores, &cores) != 0 || CPU_COUNT(&cores) < 2) {
    WARN("skipped: there is only one core");
    return;
  }
  const Bytes sent = pattern(ring_bound + 5);
  const IdleRig rig("cuda:0", sent.size());
  {
    // Registering a slab may wait for the device, so this goes on until there are two.
    for (int round = 0; round < 20 && stats().pinned_blocks < 2; ++round)
      CHECK_BYTES(round_trip(rig, sent), sent);
    const Stall stall;
    CHECK_OK(ferry_buffer_write_async(rig.spare, 0, sent.data(), rig.size, rig.stream));
    CHECK(eventually([] { return stats().queued_transfers > 4; })); // One ring has four slots.
  }
  CHECK_BYTES(download(rig.spare), sent);
  ferry_sim_fail_call("cuMemcpyHtoDAsync", GENERATE(2, 9, 20, 33), CUDA_ERROR_INVALID_VALUE);
  CHECK(ferry_buffer_write(rig.buffer, 0, sent.data(), rig.size) != FERRY_OK);
  CHECK_BYTES(round_trip(rig, sent), sent);
}

SIM_TEST("the ring is registered once, not for each copy") {
  const IdleRig rig("cuda:0", MiB);
  for (uint64_t round = 0; round < 50; ++round)
    CHECK_BYTES(round_trip(rig, pattern(rig.size, round)), pattern(rig.size, round));
  CHECK(ferry_sim_calls("cuMemHostRegister") == stats().pinned_blocks);
  CHECK(ferry_sim_calls("cuMemHostUnregister") == 0);
}

SIM_TEST("the ring outlives the context that registered it") {
  const Bytes bytes = pattern(20 * MiB);
  const IdleRig survivor("cuda:1", bytes.size());
  const bool lost = GENERATE(false, true);
  CAPTURE(lost);
  {
    const IdleRig first("cuda:0", bytes.size());
    CHECK_BYTES(round_trip(first, bytes), bytes);
    CHECK(stats().pinned_blocks > 0);
    if (lost) {
      ferry_sim_fail_work(0, CUDA_ERROR_ILLEGAL_ADDRESS);
      CHECK_STATUS(ferry_buffer_copy(first.spare, 0, first.buffer, 0, 1), FERRY_ERR_DEVICE_LOST);
    }
    // In flight as the first context goes.
    CHECK_OK(ferry_buffer_write_async(survivor.spare, 0, bytes.data(), bytes.size(), survivor.stream));
  }
  CHECK_BYTES(download(survivor.spare), bytes);
  CHECK(eventually([] { return stats().contexts == 1; }));
  ferry_sim_reset_counts();
  CHECK_BYTES(round_trip(survivor, bytes), bytes);
  CHECK(stats().pageable_copies == 0);
}
