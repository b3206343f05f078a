// The caching pool, seen from the driver's side.
#include "fixture.hpp"

SIM_TEST("allocating and releasing a cached size makes no vendor call") {
  const uint32_t flags = GENERATE(as<uint32_t>(), 0, FERRY_BUFFER_PINNED);
  const size_t size = GENERATE(as<size_t>(), 1, 100 * KiB, 33 * MiB);
  const Ctx ctx = make_ctx("cuda:0");
  const Stream stream = make_stream(ctx);
  alloc(ctx, size, flags);
  ferry_sim_reset_counts();
  for (int round = 0; round < 100; ++round) {
    alloc(ctx, size, flags);
    alloc_async(stream, size, flags);
  }
  CHECK(stats().calls == 0);
}

SIM_TEST("rounding wastes at most an eighth of a block above 1 MiB") {
  const uint32_t flags = GENERATE(as<uint32_t>(), 0, FERRY_BUFFER_PINNED);
  const Ctx ctx = make_ctx("cuda:0");
  const auto held = [&] { return flags == 0 ? stats().device_bytes : stats().pinned_bytes; };
  const uint64_t before = held();
  for (const size_t size : {MiB + 1, 3 * MiB - 1, 9 * MiB + 1, 4 * GiB, 4 * GiB + 1}) {
    CAPTURE(size);
    Buffer buffer = alloc(ctx, size, flags);
    const uint64_t block = held() - before;
    CHECK(block >= size);
    CHECK(block - size <= block / 8);
    buffer.reset();
    CHECK_OK(ferry_ctx_trim(ctx));
    CHECK(held() == before);
  }
}

SIM_TEST("a pinned block of 129.5 MiB takes at most nine eighths of that") {
  constexpr size_t size = 129 * MiB + MiB / 2;
  const Ctx ctx = make_ctx("cuda:0");
  const uint64_t before = stats().pinned_bytes;
  ferry_sim_reset_counts();
  const Buffer buffer = alloc(ctx, size, FERRY_BUFFER_PINNED);
  CHECK(stats().pinned_bytes - before >= size);
  CHECK(stats().peak_pinned_bytes - before <= size / 8 * 9);
}

SIM_TEST("a block of exactly 4 GiB is allocated once, and reaches its last byte each time") {
  constexpr size_t size = 4 * GiB;
  const Ctx ctx = make_ctx("cuda:0");
  ferry_sim_reset_counts();
  for (const uint8_t value : {1, 2}) {
    const Buffer buffer = alloc(ctx, size);
    upload(buffer, {value}, size - 1);
    CHECK_BYTES(download(buffer, size - 1), Bytes{value});
  }
  CHECK(ferry_sim_calls("cuMemAlloc") == 1);
  CHECK(stats().peak_device_bytes == size);
}

SIM_TEST("alloc_async reuses a busy block of its own stream, and nobody else does") {
  const IdleRig rig("cuda:0");
  Buffer block = alloc(rig.ctx, MiB);
  Stall stall;
  fill(block, 1, rig.stream);
  block.reset();
  ferry_sim_reset_counts();

  const Buffer idle = alloc(rig.ctx, MiB), elsewhere = alloc_async(rig.other, MiB);
  CHECK(ferry_sim_calls("cuMemAlloc") == 2);
  const Buffer reused = alloc_async(rig.stream, MiB);
  CHECK(ferry_sim_calls("cuMemAlloc") == 2);

  fill(reused, 2, rig.other); // It has inherited the first fill, and so must wait for it.
  CHECK(ferry_sim_calls("cuStreamWaitEvent") == 1);
  stall.end();
  CHECK_BYTES(download(reused), repeated({2}, MiB));
}

SIM_TEST("out of memory gives back the cache, and only then fails, with the sizes") {
  const Ctx ctx = make_ctx("cuda:0");
  const Stream stream = make_stream(ctx);
  ferry_sim_set_device_bytes(100 * MiB);
  Buffer buffer = alloc(ctx, 64 * MiB);
  SECTION("an idle block") {}
  SECTION("a block with work queued") { fill(buffer, 1, stream); }
  buffer.reset();
  CHECK_OK(ferry_buffer_alloc(ctx, 80 * MiB, 0, buffer.out()));
  CHECK(ferry_sim_calls("cuMemFree") == 1);

  Buffer refused;
  CHECK_STATUS(ferry_buffer_alloc(ctx, 32 * MiB, 0, refused.out()), FERRY_ERR_OUT_OF_MEMORY);
  CHECK_LAST_ERROR(std::to_string(32 * MiB));
  CHECK_LAST_ERROR(std::to_string(80 * MiB));
  CHECK_LAST_ERROR("cached");
  CHECK_OK(ferry_buffer_alloc(ctx, 16 * MiB, 0, refused.out()));
}

SIM_TEST("the cache holds at most a quarter of the device") {
  const Ctx ctx = make_ctx("cuda:0");
  const uint64_t bound = device_info(ctx).memory_bytes / 4;
  const size_t size = bound / 4;
  const Stream stream = make_stream(ctx);

  SECTION("of idle blocks") {
    std::vector<Buffer> buffers(12);
    for (Buffer &buffer : buffers)
      buffer = alloc(ctx, size);
    buffers.clear();
    CHECK(eventually([&] { return stats().device_bytes <= bound; }));
    CHECK(stats().device_bytes >= size);
  }
  SECTION("of busy blocks, in a loop that runs ahead of the device") {
    Stall stall;
    auto loop = std::async(std::launch::async, [&] {
      for (int round = 0; round < 14; ++round)
        fill(alloc(ctx, size), 1, stream, 0, 64);
    });
    CHECK(eventually([&] { return stats().device_bytes >= bound; }));
    stall.end();
    loop.get();
    CHECK(stats().peak_device_bytes <= bound + 2 * size); // The block that passed the bound, and a live one.
  }
}
