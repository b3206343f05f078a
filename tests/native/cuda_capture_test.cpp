// The library while the application captures a CUDA graph.
#include "cuda_application.hpp"

APPLICATION_TEST(
    "every call on a stream that is being captured is unsupported, and the capture stays valid") {
  // The legacy stream is out of use while a blocking stream is captured.
  const bool legacy = GENERATE(false, true);
  CUstream captured = nullptr;
  CU(StreamCreateWithPriority(&captured, legacy ? CU_STREAM_DEFAULT : CU_STREAM_NON_BLOCKING, 0));
  void *const native = legacy ? nullptr : captured;
  {
    Releases releases;
    const Stream adopted = adopt_stream(ctx, native, &releases);
    const Event event = record(default_stream(ctx));
    uint8_t byte = 0;
    size_t count = 0;
    const ferry_array first{spare, 0, FERRY_U8, 0, nullptr, nullptr, 0},
        second{spare, 8, FERRY_F32, 0, nullptr, nullptr, 0};
    const ferry_copy copy{spare, 0, spare, 1, 1};
    const auto nothing = [](void *, ferry_status) -> ferry_status { return FERRY_OK; };
    {
      const Capture capture(captured, memory);
      const ferry_status statuses[] = {ferry_buffer_fill_async(spare, 0, 1, &byte, 1, adopted),
                                       ferry_buffer_write_async(spare, 0, &byte, 1, adopted),
                                       ferry_buffer_read_async(&byte, spare, 0, 1, adopted),
                                       ferry_buffer_copy_async(spare, 0, spare, 1, 1, adopted),
                                       ferry_buffer_copy_batch_async(&copy, 1, adopted),
                                       ferry_array_copy_async(&second, &first, adopted),
                                       ferry_buffer_transfer(ctx, spare, 0, 1, 0, adopted, Buffer().out()),
                                       ferry_buffer_alloc_async(ctx, 1, 0, adopted, Buffer().out()),
                                       ferry_stream_call(adopted, nothing, nullptr, nullptr, 0),
                                       ferry_stream_record(adopted, 0, Event().out()),
                                       ferry_stream_wait(adopted, event),
                                       ferry_stream_pending(adopted, &count),
                                       ferry_stream_begin_native(adopted, nullptr, 0),
                                       ferry_stream_adopt(ctx, native, nullptr, nullptr, Stream().out()),
                                       ferry_stream_sync(adopted)};
      for (const ferry_status &status : statuses) {
        CAPTURE(&status - statuses);
        CHECK_STATUS(status, FERRY_ERR_UNSUPPORTED);
      }
      CHECK_LAST_ERROR("captured into a CUDA graph");
    }
    fill(spare, 2, adopted);
    CHECK_OK(ferry_stream_sync(adopted));
    CHECK_BYTES(download(spare), Bytes(size, 2));
  }
  CU(StreamDestroy(captured));
}

APPLICATION_TEST("work that was queued before a capture, and work on other streams, stays out of it") {
  Releases releases;
  Stream adopted = adopt_stream(ctx, stream, &releases);
  const Stream own = make_stream(ctx);
  const Buffer second = alloc(ctx, size);
  fill(second, 1, adopted);
  Gate gate(own, {arg(spare, FERRY_OUT)});
  fill(spare, 3, adopted, 0, 100);
  CHECK_OK(ferry_buffer_copy_async(second, 0, spare, 0, 100, adopted));

  const Capture capture(stream, memory);
  gate.open();
  adopted.reset();
  const Buffer fresh = alloc(ctx, 3 * size), host = alloc(ctx, size, FERRY_BUFFER_PINNED);
  copy_all(fresh, second, own);
  CHECK_OK(ferry_buffer_copy_async(host, 0, fresh, 0, size, own));
  CHECK_OK(ferry_ctx_sync(ctx));
  CHECK_BYTES(download(host), patched(Bytes(size, 1), 0, Bytes(100, 3)));
  CHECK(releases.come());
}

APPLICATION_TEST("a bracket may hold a capture, but cannot end inside one") {
  Releases releases;
  const Stream adopted = adopt_stream(ctx, stream, &releases);
  REQUIRE_OK(ferry_stream_begin_native(adopted, nullptr, 0));
  {
    const Capture capture(stream, memory);
    CHECK_STATUS(ferry_stream_end_native(adopted, FERRY_OK), FERRY_ERR_UNSUPPORTED);
  }
  CHECK_OK(ferry_stream_end_native(adopted, FERRY_OK));
  CHECK_OK(ferry_stream_sync(adopted));
}

APPLICATION_TEST("a capture of the library's own stream, outside a bracket, takes none of its calls") {
  const bool is_default = GENERATE(false, true);
  CAPTURE(is_default);
  const Stream own = is_default ? default_stream(ctx) : make_stream(ctx);
  ferry_stream *const given = is_default ? nullptr : own.get();
  const Event event = record(own);
  uint8_t byte = 1;
  const ferry_array first{spare, 0, FERRY_U8, 0, nullptr, nullptr, 0},
      second{spare, 8, FERRY_F32, 0, nullptr, nullptr, 0};
  const ferry_copy copy{spare, 0, spare, 1, 1};
  const auto nothing = [](void *, ferry_status) -> ferry_status { return FERRY_OK; };
  {
    const Capture capture(static_cast<CUstream>(native_of(own)), memory);
    const ferry_status statuses[] = {
        ferry_buffer_fill_async(spare, 0, 1, &byte, 1, given),
        ferry_buffer_write_async(spare, 0, &byte, 1, given),
        ferry_buffer_read_async(&byte, spare, 0, 1, given),
        ferry_buffer_copy_async(spare, 0, spare, 1, 1, given),
        ferry_buffer_copy_batch_async(&copy, 1, given),
        ferry_array_copy_async(&second, &first, given),
        ferry_buffer_transfer(ctx, spare, 0, 1, 0, given, Buffer().out()),
        ferry_buffer_alloc_async(ctx, 1, FERRY_BUFFER_ZERO, given, Buffer().out()),
        ferry_stream_call(own, nothing, nullptr, nullptr, 0),
        ferry_stream_record(own, FERRY_EVENT_TIMING, Event().out()),
        ferry_stream_wait(own, event),
        ferry_stream_begin_native(own, nullptr, 0),
        ferry_stream_sync(own)};
    for (const ferry_status &status : statuses) {
      CAPTURE(&status - statuses);
      CHECK_STATUS(status, FERRY_ERR_UNSUPPORTED);
    }
    CHECK_LAST_ERROR("captured into a CUDA graph");
  }
  fill(spare, 2, given, 1);
  CHECK_OK(ferry_stream_sync(own));
  CHECK_BYTES(download(spare), patched(Bytes(size, 2), 0, {0}));
}

APPLICATION_TEST("earlier work on the library's own stream runs, and can be waited for, during its capture") {
  const bool exported_first = GENERATE(false, true);
  CAPTURE(exported_first);
  const Stream own = make_stream(ctx), other = make_stream(ctx);
  const Buffer second = alloc(ctx, size), third = alloc(ctx, size);
  if (exported_first)
    native_of(own);
  fill(second, 1, own);
  const Event submitted = record(own);
  Gate gate(other, {arg(spare, FERRY_OUT)});
  fill(spare, 3, own, 0, 100);
  CHECK_OK(ferry_buffer_copy_async(second, 0, spare, 0, 100, own));
  const Event held = record(own);

  const Capture capture(static_cast<CUstream>(native_of(own)), memory);
  CHECK_OK(ferry_event_wait(submitted, FERRY_FOREVER));
  copy_all(third, second, other);
  gate.open();
  CHECK_OK(ferry_event_wait(held, FERRY_FOREVER));
  CHECK_OK(ferry_ctx_sync(ctx));
  CHECK_BYTES(download(third), patched(Bytes(size, 1), 0, Bytes(100, 3)));
}

APPLICATION_TEST("a bracket on the library's own stream may hold a capture, and its calls stay out of it") {
  const Stream own = make_stream(ctx);
  REQUIRE_OK(ferry_stream_begin_native(own, nullptr, 0));
  {
    const Capture capture(static_cast<CUstream>(native_of(own)), memory);
    fill(spare, 5, own);
    CHECK_STATUS(ferry_stream_end_native(own, FERRY_OK), FERRY_ERR_UNSUPPORTED);
  }
  CHECK_OK(ferry_stream_end_native(own, FERRY_OK));
  CHECK_BYTES(download(spare), Bytes(size, 5));
}
