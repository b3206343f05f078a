// An application's CUDA contexts, streams and memory, adopted.
#include "adopted_poison.hpp"
#include "cuda_application.hpp"
#include "shaped_copies.hpp"

#include <algorithm>

namespace {

Ctx context_of(CUdeviceptr pointer) {
  Ctx ctx;
  must(ferry_ctx_of_cuda_pointer(as_native(pointer), ctx.out()));
  return ctx;
}

ferry_status try_adopt(ferry_ctx *ctx, void *native, size_t size) {
  static Releases unowed; // A refused call must not use it.
  const ferry_status status =
      ferry_buffer_adopt(ctx, native, size, 0, Releases::function, &unowed, Buffer().out());
  CHECK(unowed.count == 0);
  return status;
}

/// Copies, a fill and a kernel, on `size` bytes that start inside an allocation.
void exercise(ferry_ctx *ctx, CUdeviceptr start, size_t size) {
  Releases releases;
  const Buffer buffer = adopt(ctx, as_native(start), size, 0, &releases);
  CHECK(pointer_of(view(buffer, 3, 1)) == start + 3);
  const Bytes unit = pattern(16, 2);
  upload(buffer, pattern(size));
  CHECK_OK(ferry_buffer_fill_async(buffer, 5, 160, unit.data(), unit.size(), nullptr));
  Buffer far;
  REQUIRE_OK(ferry_buffer_transfer(make_ctx("cuda:0"), buffer, 0, size, 0, nullptr, far.out()));
  CHECK_BYTES(download(far), patched(pattern(size), 5, repeated(unit, 160)));

  check_shaped_copies(buffer, nullptr);

  if (std::ranges::count(kernel_devices(), "cuda:0") == 0)
    return;
  const Buffer numbers = view(buffer, 4 - start % 4, 400);
  upload(numbers, bytes_of(counting(100)));
  launch(make_kernel(ctx, add1_source, "add1"), 100,
         {ferry_arg_inout(numbers), ferry_arg_in(numbers), value(uint64_t{100})}, nullptr);
  CHECK(download_as<int32_t>(numbers) == counting(100, 1));
}

} // namespace

APPLICATION_TEST("the primary context is the device's shared one") {
  CHECK(ctx.get() == make_ctx("cuda:0", 0).get());
  CHECK(native_of(ctx) == context);
  CHECK(ferry_ctx_is_cuda_primary(ctx) == 1);
  CHECK(closed.count == 0);
}

APPLICATION_TEST("an application's own context is used, and outlives the library's use of it") {
  CUcontext own = nullptr, popped = nullptr;
  CUdeviceptr block = 0;
  CUstream own_stream = nullptr;
  CU(CtxCreate(&own, 0, 0));
  CU(MemAlloc(&block, size));
  CU(StreamCreate(&own_stream, CU_STREAM_NON_BLOCKING));
  CU(CtxPopCurrent(&popped));
  {
    Releases releases;
    Ctx first, second;
    REQUIRE_OK(ferry_ctx_adopt_cuda(own, Releases::function, releases.owe(), first.out()));
    REQUIRE_OK(ferry_ctx_adopt_cuda(own, Releases::function, releases.owe(), second.out()));
    CHECK(first.get() == second.get());
    CHECK(context_of(block + 9).get() == first.get());
    CHECK(ferry_ctx_is_cuda_primary(first) == 0);
    CHECK_STATUS(try_adopt(ctx, as_native(block), size), FERRY_ERR_CONTEXT_MISMATCH);
    CHECK_STATUS(ferry_stream_adopt(ctx, own_stream, nullptr, nullptr, Stream().out()),
                 FERRY_ERR_CONTEXT_MISMATCH);
    exercise(first, block + 1, size - 1);
    // The legacy stream is that context's, though another is current here.
    fill(adopt(first, as_native(block), size), 6, adopt_stream(first, nullptr));
    first.reset();
    CHECK(releases.count == 0);
    second.reset();
    CHECK(releases.come());
  }
  CU(CtxPushCurrent(own));
  CHECK_BYTES(read(block, own_stream), Bytes(size, 6));
  CU(CtxDestroy(own));
}

#if CUDA_VERSION >= 12050
APPLICATION_TEST("a green context and its streams belong to the primary context") {
  const auto set_version = reinterpret_cast<int (*)(int)>(driver_symbol("ferry_sim_set_driver_version"));
  const int version_before = set_version ? set_version(12050) : 0;
  const auto create_stream = DRIVER_FUNCTION(GreenCtxStreamCreate, 12050);
  if (!create_stream) {
    WARN("skipped: green contexts' streams need a driver for CUDA 12.5");
    return;
  }
  CUdevResource processors{};
  CUdevResourceDesc description = nullptr;
  CUgreenCtx green = nullptr;
  CUcontext handle = nullptr;
  CUstream green_stream = nullptr;
  REQUIRE(DRIVER_FUNCTION(DeviceGetDevResource, 12040)(0, &processors, CU_DEV_RESOURCE_TYPE_SM) == 0);
  REQUIRE(DRIVER_FUNCTION(DevResourceGenerateDesc, 12040)(&description, &processors, 1) == 0);
  REQUIRE(DRIVER_FUNCTION(GreenCtxCreate, 12040)(&green, description, 0, CU_GREEN_CTX_DEFAULT_STREAM) == 0);
  REQUIRE(DRIVER_FUNCTION(CtxFromGreenCtx, 12040)(&handle, green) == 0);
  REQUIRE(create_stream(&green_stream, green, CU_STREAM_NON_BLOCKING, 0) == 0);
  {
    Ctx adopted;
    CHECK_OK(ferry_ctx_adopt_cuda(handle, nullptr, nullptr, adopted.out()));
    CHECK(adopted.get() == ctx.get());
    CHECK_STATUS(ferry_stream_adopt(make_ctx("cuda:0"), green_stream, nullptr, nullptr, Stream().out()),
                 FERRY_ERR_CONTEXT_MISMATCH);

    Releases releases;
    const Buffer buffer = adopt(ctx, as_native(memory), size, 0, &releases);
    const Stream on_green = adopt_stream(ctx, green_stream, &releases);
    CU(MemsetD8Async(memory, 3, size, green_stream));
    copy_all(spare, buffer, on_green);
    CHECK_BYTES(download(spare), Bytes(size, 3));
    check_shaped_copies(buffer, on_green);
  }
  CU(StreamDestroy(green_stream));
  CHECK(DRIVER_FUNCTION(GreenCtxDestroy, 12040)(green) == 0);
  if (set_version)
    set_version(version_before);
}
#endif

APPLICATION_TEST("device, managed and stream-ordered memory give their context, and can be adopted") {
  CUdeviceptr managed = 0, pooled = 0;
  CU(MemAllocManaged(&managed, size, CU_MEM_ATTACH_GLOBAL));
  CU(MemAllocAsync(&pooled, size, stream));
  CU(StreamSynchronize(stream));
  for (const CUdeviceptr block : {memory, managed, pooled}) {
    CAPTURE(block == managed, block == pooled);
    // On a thread that has no current context.
    CHECK(std::async(std::launch::async, context_of, block + 777).get().get() == ctx.get());
    exercise(ctx, block + 777, size - 777);
    CHECK_STATUS(try_adopt(ctx, as_native(block + 777), 1024 * GiB), FERRY_ERR_RANGE);
  }
  CU(MemFree(managed));
  CU(MemFreeAsync(pooled, stream));
}

APPLICATION_TEST("memory that is mapped piece by piece can be adopted across its pieces") {
  if (simulated()) {
    WARN("skipped: the simulator has no virtual memory management");
    return;
  }
  CUmemAllocationProp kind{};
  kind.type = CU_MEM_ALLOCATION_TYPE_PINNED;
  kind.location = {CU_MEM_LOCATION_TYPE_DEVICE, 0};
  size_t piece = 0;
  CUdeviceptr start = 0;
  REQUIRE(DRIVER_FUNCTION(MemGetAllocationGranularity, 10020)(&piece, &kind,
                                                              CU_MEM_ALLOC_GRANULARITY_MINIMUM) == 0);
  REQUIRE(DRIVER_FUNCTION(MemAddressReserve, 10020)(&start, 4 * piece, 0, 0, 0) == 0);
  for (const CUdeviceptr at : {start, start + piece}) {
    CUmemGenericAllocationHandle handle = 0;
    REQUIRE(DRIVER_FUNCTION(MemCreate, 10020)(&handle, piece, &kind, 0) == 0);
    REQUIRE(DRIVER_FUNCTION(MemMap, 10020)(at, piece, 0, handle, 0) == 0);
    REQUIRE(DRIVER_FUNCTION(MemRelease, 10020)(handle) == 0);
  }
  const CUmemAccessDesc access{kind.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  REQUIRE(DRIVER_FUNCTION(MemSetAccess, 10020)(start, 2 * piece, &access, 1) == 0);
  CHECK(context_of(start + piece + 1).get() == ctx.get());
  exercise(ctx, start + piece - 100, size);
  CHECK(DRIVER_FUNCTION(MemUnmap, 10020)(start, 2 * piece) == 0);
  CHECK(DRIVER_FUNCTION(MemAddressFree, 10020)(start, 4 * piece) == 0);
}

APPLICATION_TEST("pinned memory is adopted as pinned memory, and stays pinned") {
  CHECK(context_of(reinterpret_cast<CUdeviceptr>(pinned + 5)).get() == ctx.get());
  Releases releases;
  const Buffer buffer = adopt(ctx, pinned + 5, 100, 0, &releases);
  CHECK(ferry_buffer_flags(buffer) == FERRY_BUFFER_PINNED);
  CHECK(host_pointer(buffer) == pinned + 5);
  CHECK(route(spare, buffer) == "dma");
  upload(spare, pattern(100));
  CHECK_OK(ferry_buffer_copy(buffer, 0, spare, 0, 100));
  CHECK_BYTES(Bytes(pinned + 5, pinned + 105), pattern(100));
}

APPLICATION_TEST("what cannot be adopted is refused, with the way out") {
  Bytes plain(100);
  CHECK_STATUS(try_adopt(ctx, plain.data(), plain.size()), FERRY_ERR_INVALID);
  CHECK_LAST_ERROR("ferry_buffer_wrap");
  CHECK_STATUS(ferry_ctx_of_cuda_pointer(plain.data(), Ctx().out()), FERRY_ERR_INVALID);
  CHECK_STATUS(ferry_stream_adopt(ctx, CU_STREAM_PER_THREAD, nullptr, nullptr, Stream().out()),
               FERRY_ERR_UNSUPPORTED);
  CHECK_LAST_ERROR("per-thread");
}

APPLICATION_TEST("overlapping adoptions are ordered by their bytes, and copied between as by memmove") {
  Releases releases;
  const Stream first = make_stream(ctx), second = make_stream(ctx);
  Buffer low = adopt(ctx, as_native(memory), 2000, 0, &releases);
  const Buffer high = adopt(ctx, as_native(memory + 1000), 2000, 0, &releases);
  const Bytes sent = pattern(2000);
  Gate gate(first, {arg(low, FERRY_OUT)});
  CHECK_OK(ferry_buffer_write_async(low, 0, sent.data(), sent.size(), first));
  CHECK_BYTES(download(high, 1000, 1000), Bytes(1000)); // Those bytes are not held.
  copy_all(high, low, second);
  low.reset();
  // As when a tensor is imported again before the work on its last import has run.
  const Buffer again = adopt(ctx, as_native(memory + 500), 2500, 0, &releases);
  CHECK(is_waiting(record(again, FERRY_IN, 0, 1)));
  CHECK(releases.count == 0);
  gate.open();
  CHECK_BYTES(download(again), slice(patched(patched(Bytes(3000), 0, sent), 1000, sent), 500, 2500));
}

APPLICATION_TEST("adoptions overlap where their addresses do") {
  const Buffer first = adopt(ctx, as_native(memory), 100);
  CHECK(overlaps(first, adopt(ctx, as_native(memory + 99), 100)));
  CHECK_FALSE(overlaps(first, adopt(ctx, as_native(memory + 100), 100)));
  CHECK_FALSE(overlaps(first, spare));
  CHECK(overlaps(adopt(ctx, pinned, 100), wrap(make_ctx("host"), pinned + 99, 1)));
}

APPLICATION_TEST("poison does not pass to the next user of an allocator's bytes") {
  const Stream own = make_stream(ctx);
  const Buffer neighbour = adopt(ctx, as_native(memory + 100), 100);
  call(own, [](ferry_status) { return FERRY_ERR_DRIVER; },
       {arg(adopt(ctx, as_native(memory), 150), FERRY_OUT)});
  CHECK_STATUS(ferry_stream_sync(own), FERRY_ERR_DRIVER);
  CHECK_BYTES(download(adopt(ctx, as_native(memory), 100)), Bytes(100));
  CHECK_STATUS(ferry_buffer_sync(neighbour, 0, 1, FERRY_IN), FERRY_ERR_DRIVER);
}

APPLICATION_TEST("device memory's poison outlives its adoption") {
  check_poison_outlives_adoption(ctx, as_native(memory), size);
}

APPLICATION_TEST("a caller that outruns an adopted stream's owner goes ahead") {
  // If each call past the bound waited for 100 ms, the kernel would give way, and fail the test.
  constexpr size_t calls = 16384 + 1000;
  const bool directly = GENERATE(true, false);
  CAPTURE(directly);
  Releases releases;
  const Stream adopted = adopt_stream(ctx, stream, &releases), own = make_stream(ctx);
  ferry_stream *const busy = directly ? adopted : own;
  LongKernel kernel(*this, stream);
  fill(spare, 1, adopted);
  for (size_t index = 0; index < calls; ++index)
    fill(spare, 2, busy, index, 1);
  CHECK(pending(busy) >= calls);
  kernel.end();
  CHECK_BYTES(download(spare), patched(Bytes(size, 1), 0, Bytes(calls, 2)));
}

APPLICATION_TEST("the owner's earlier work comes before every kind of call on its stream") {
  CUstream owners = GENERATE(true, false) ? stream : nullptr;
  Releases releases;
  const Stream adopted = adopt_stream(ctx, owners, &releases), own = make_stream(ctx);
  CHECK(native_of(adopted) == owners);
  const Buffer buffer = adopt(ctx, as_native(memory), size, 0, &releases);
  const Buffer host = alloc(ctx, size, FERRY_BUFFER_PINNED),
               second_host = alloc(ctx, size, FERRY_BUFFER_PINNED);
  const Buffer owners_pinned = adopt(ctx, pinned, size, 0, &releases);
  Bytes pageable(size);
  std::atomic<int> seen = -1;
  const std::function<Bytes()> results[] = {
      [&] { return download(host); },  [&] { return download(second_host); },
      [&] { return pageable; },        [&] { return Bytes(size, seen); },
      [&] { return download(spare); }, [&] { return download(spare); }};
  for (uint8_t kind = 0; kind < uint8_t{std::size(results)}; ++kind) {
    CAPTURE(int{kind});
    LongKernel kernel(*this, owners);
    CU(MemsetD8Async(memory, kind + 1, size, owners));
    CU(MemcpyDtoHAsync(pinned, memory, size, owners));
    if (kind == 0) { // On the vendor's stream.
      copy_all(host, buffer, adopted);
    } else if (kind == 1) { // By the CPU, small enough for the caller's thread.
      for (size_t at = 0; at < size; at += 16 * KiB)
        CHECK_OK(ferry_buffer_copy_async(second_host, at, owners_pinned, at, 16 * KiB, adopted));
    } else if (kind == 2) { // Staged.
      CHECK_OK(ferry_buffer_read_async(pageable.data(), buffer, 0, size, adopted));
    } else if (kind == 3) {
      call(adopted, [&](ferry_status) { return seen = *pinned, FERRY_OK; });
    } else if (kind == 4) {
      CHECK_OK(ferry_stream_wait(own, record(adopted)));
      copy_all(spare, buffer, own);
    } else { // An empty bracket says that the owner's work wrote the buffer.
      CHECK_OK(Bracket(adopted, {arg(buffer, FERRY_INOUT)}).end());
      copy_all(spare, buffer, own);
    }
    ferry_stream *last = kind < 4 ? adopted.get() : own.get();
    CHECK(is_waiting(record(last)));
    CHECK(pending(last) > 0);
    kernel.end();
    CHECK_OK(ferry_stream_sync(last));
    CHECK_BYTES(results[kind](), Bytes(size, kind + 1));
  }

  LongKernel kernel(*this, owners);
  auto synced = std::async(std::launch::async, ferry_stream_sync, adopted.get());
  CHECK(synced.wait_for(std::chrono::milliseconds(5)) == std::future_status::timeout);
  kernel.end();
  CHECK(synced.get() == FERRY_OK);
}

APPLICATION_TEST("strided and batched copies run on an adopted stream") {
  Releases releases;
  check_shaped_copies(adopt(ctx, as_native(memory), size, 0, &releases),
                      adopt_stream(ctx, GENERATE(true, false) ? stream : nullptr, &releases));
}

APPLICATION_TEST("the library's work does not wait for the owner's later work, even if it was held back") {
  Releases releases;
  const Stream adopted = adopt_stream(ctx, stream, &releases), own = make_stream(ctx);
  const Buffer second = alloc(ctx, size), host = alloc(ctx, size, FERRY_BUFFER_PINNED);
  const bool held = GENERATE(false, true);
  Gate gate(own, {arg(held ? spare : host, FERRY_OUT)});
  fill(spare, 5, adopted);
  copy_all(second, spare, adopted);
  LongKernel later(*this, stream);
  gate.open();
  CHECK_OK(ferry_buffer_copy(host, 0, second, 0, size));
  later.end();
  CHECK_BYTES(download(host), Bytes(size, 5));
}

APPLICATION_TEST("foreign work in a bracket runs between two asynchronous copies") {
  Releases releases;
  const Stream in = make_stream(ctx), out = make_stream(ctx);
  const int which = GENERATE(0, 1, 2, 3);
  CAPTURE(which);
  const std::array<CUstream, 3> owners{stream, nullptr, CU_STREAM_LEGACY};
  const Stream middle = which == 3 ? make_stream(ctx) : adopt_stream(ctx, owners.at(which), &releases);
  auto *const native = static_cast<CUstream>(native_of(middle));
  const Buffer result = alloc(ctx, size, FERRY_BUFFER_ZERO);
  const Buffer sent = alloc(ctx, size, FERRY_BUFFER_PINNED), got = alloc(ctx, size, FERRY_BUFFER_PINNED);
  upload(sent, pattern(size));

  Bracket stall(in, {});
  LongKernel before(*this, static_cast<CUstream>(native_of(in)));
  CHECK_OK(stall.end());
  copy_all(spare, sent, in);
  Bracket bracket(middle, {arg(spare, FERRY_IN), arg(result, FERRY_OUT)}); // It does not wait for the device.
  CU(MemcpyDtoDAsync(pointer_of(result), pointer_of(spare), size, native));
  CHECK_OK(bracket.end());
  copy_all(got, result, out);
  fill(spare, 0, in); // It must wait until the foreign work has read those bytes.
  CHECK(is_waiting(record(out)));
  before.end();
  CHECK_BYTES(download(got), pattern(size));
}

APPLICATION_TEST("a bracket's context is current until it ends, on its own thread alone") {
  const auto current = [] {
    CUcontext found = nullptr;
    return cu.CtxGetCurrent(&found) == CUDA_SUCCESS ? static_cast<void *>(found) : nullptr;
  };
  const auto elsewhere = [](auto call) { return std::async(std::launch::async, call).get(); };
  const Stream first = make_stream(ctx);
  for (const std::string &device : all_devices()) {
    if (driver_of(device) != "cuda")
      continue;
    for (const uint32_t flags : {0U, uint32_t{FERRY_CTX_PRIVATE}}) {
      CAPTURE(device, flags);
      const Ctx other = make_ctx(device, flags);
      const Stream own = make_stream(other);
      const Buffer output = alloc(other, 4);
      Bracket bracket(own, {arg(output, FERRY_OUT)});
      CHECK(current() == native_of(other));
      fill(spare, 1, first);
      CHECK_STATUS(ferry_stream_begin_native(first, nullptr, 0), FERRY_ERR_INVALID);
      CHECK_STATUS(ferry_stream_end_native(first, FERRY_OK), FERRY_ERR_INVALID);
      CHECK(elsewhere(
          [&] { return ferry_stream_end_native(own, FERRY_OK) == FERRY_ERR_INVALID && !current(); }));
      CHECK(current() == native_of(other));
      CHECK_OK(bracket.end(FERRY_ERR_DRIVER));
      CHECK(current() == context);

      const ferry_arg poisoned = arg(output, FERRY_IN);
      CHECK_STATUS(ferry_stream_begin_native(own, &poisoned, 1), FERRY_ERR_DRIVER);
      CHECK(current() == context);
      CHECK(elsewhere([&] {
        Bracket without_context(own, {});
        const bool was_current = current() == native_of(other);
        return without_context.end() == FERRY_OK && was_current && !current();
      }));

      Bracket changing(first, {});
      CU(CtxSetCurrent(static_cast<CUcontext>(native_of(other)))); // As cudaSetDevice() does.
      CHECK_OK(changing.end());
      CHECK(current() == context);
    }
  }
}
