// Allocation, on a platform that finds memory only at its first use, and fills that it cannot count.
#include "fixture.hpp"

LAYER_TEST("a shortage that OpenCL reports at first use is reported by the allocation") {
  const int told_by = GENERATE(as<int>(), FERRY_CL_TOLD_BY_CALL, FERRY_CL_TOLD_BY_EVENT);
  const bool on_stream = GENERATE(false, true);
  CAPTURE(told_by, on_stream);
  const Rig rig("opencl:0", MiB);
  ferry_cl_limit_memory(3 * MiB, told_by);

  Buffer refused;
  CHECK_STATUS(on_stream ? ferry_buffer_alloc_async(rig.ctx, 2 * MiB, 0, rig.stream, refused.out())
                         : ferry_buffer_alloc(rig.ctx, 2 * MiB, 0, refused.out()),
               FERRY_ERR_OUT_OF_MEMORY);
  CHECK_LAST_ERROR("2097152 bytes");
  CHECK_LAST_ERROR("2097152 in use");
  CHECK(refused.get() == nullptr);

  // The context is not lost, and what does fit can be used.
  const Buffer fits = alloc(rig.ctx, MiB);
  upload(fits, pattern(MiB));
  CHECK_BYTES(download(fits), pattern(MiB));
  CHECK_OK(ferry_ctx_sync(rig.ctx));
}

LAYER_TEST("cached blocks are given back before an allocation fails") {
  const int told_by = GENERATE(as<int>(), FERRY_CL_TOLD_BY_CALL, FERRY_CL_TOLD_BY_EVENT);
  const bool in_another_context = GENERATE(false, true);
  CAPTURE(told_by, in_another_context);
  const Ctx ctx = make_ctx("opencl:0");
  const Ctx other = make_ctx("opencl:0");
  ferry_cl_limit_memory(4 * MiB, told_by);
  alloc(in_another_context ? other : ctx, 2 * MiB);
  REQUIRE(stats().device_bytes == 2 * MiB);

  const Buffer large = alloc(ctx, 3 * MiB);
  CHECK(stats().device_bytes == 3 * MiB);
  upload(large, pattern(3 * MiB));
  CHECK_BYTES(download(large), pattern(3 * MiB));
}

LAYER_TEST("allocating and releasing a cached size makes no OpenCL call") {
  const uint32_t flags = GENERATE(as<uint32_t>(), 0, FERRY_BUFFER_PINNED);
  CAPTURE(flags);
  const Ctx ctx = make_ctx("opencl:0");
  const Stream stream = make_stream(ctx);
  alloc(ctx, MiB, flags);
  REQUIRE(ferry_cl_calls("clCreateBuffer") == 1);

  ferry_cl_reset_counts();
  for (int round = 0; round < 100; ++round) {
    alloc(ctx, MiB, flags);
    alloc_async(stream, MiB, flags);
  }
  CHECK(stats().calls == 0);
}

LAYER_TEST("the last release of an idle context frees its OpenCL objects before it returns") {
  {
    const Rig rig("opencl:0");
    const Buffer pinned = alloc(rig.ctx, rig.size, FERRY_BUFFER_PINNED);
    upload(rig.buffer, pattern(rig.size));
    copy_all(rig.spare, rig.buffer, rig.stream);
    copy_all(pinned, rig.spare, rig.other);
    record(rig.stream, FERRY_EVENT_TIMING);
    REQUIRE(stats().objects > 0);
  }
  CHECK(stats().objects == 0);
}

LAYER_TEST("a fill of more than 2 GiB is split, and every byte is right", "[.full]") {
  constexpr size_t margin = 3;
  constexpr size_t size = 2 * GiB + 48;
  const size_t pattern_size = GENERATE(1, 16);
  CAPTURE(pattern_size);
  const Ctx ctx = make_ctx("opencl:0");
  if (device_info(ctx).max_alloc_bytes < size + 2 * margin) {
    WARN("skipped: the device cannot allocate more than 2 GiB");
    return;
  }
  const Bytes unit = pattern(pattern_size);
  const Bytes edge = pattern(margin, 2);
  const Buffer buffer = alloc(ctx, size + 2 * margin);
  upload(buffer, edge);
  upload(buffer, edge, margin + size);

  ferry_cl_refuse_long_fills(1);
  REQUIRE_OK(ferry_buffer_fill_async(buffer, margin, size, unit.data(), unit.size(), nullptr));
  REQUIRE_OK(ferry_ctx_sync(ctx));

  CHECK_BYTES(download(buffer, 0, margin), edge);
  CHECK_BYTES(download(buffer, margin + size), edge);
  const Bytes expected = repeated(unit, 16 * MiB);
  for (size_t done = 0; done < size; done += expected.size()) {
    const size_t part = std::min(expected.size(), size - done);
    CAPTURE(done);
    CHECK_BYTES(download(buffer, margin + done, part), std::span(expected).first(part));
  }
}
