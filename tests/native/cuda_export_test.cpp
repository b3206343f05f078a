// Memory that has been handed to the application, and is released under its queued work.
//
// The library counts on cuMemFree to wait, which NVIDIA does not promise. On hardware, these cases show
// whether it does.
#include "cuda_application.hpp"

namespace {

/// Memory of each kind in turn, which holds the pattern and has bypassed the pool.
struct Exported {
  explicit Exported(size_t size) {
    ctx = make_ctx("cuda:0", is_private ? FERRY_CTX_PRIVATE : 0);
    buffer = alloc(ctx, size, flags());
    upload(buffer, pattern(size));
    address = pointer_of(buffer);
    must(ferry_buffer_bypass_pool(buffer));
  }

  [[nodiscard]] uint32_t flags() const { return pinned ? FERRY_BUFFER_PINNED : 0; }

  /// As the application's work in the primary context, which is current.
  void copy_to(CUdeviceptr target, CUcontext primary, size_t size, CUstream stream) const {
    if (pinned)
      CU(MemcpyHtoDAsync(target, as_native(address), size, stream));
    else
      CU(MemcpyPeerAsync(target, primary, address, static_cast<CUcontext>(native_of(ctx)), size, stream));
  }

  const bool is_private = GENERATE(false, true);
  const bool pinned = GENERATE(false, true);
  Ctx ctx;
  Buffer buffer;
  CUdeviceptr address = 0;
};

} // namespace

TEST_CASE_METHOD(Application, "exported memory outlasts a consumer's queued work", "[export]") {
  Exported exported(size);
  CAPTURE(exported.is_private, exported.pinned);
  CUstream consumers = nullptr;
  CU(StreamCreateWithPriority(&consumers, CU_STREAM_NON_BLOCKING, 0));
  {
    LongKernel kernel(*this, consumers);
    exported.copy_to(memory, context, size, consumers);
    // While a free waits, a real driver may hold up other threads' calls. So this one waits for none.
    auto next_user = std::async(std::launch::async, [&] {
      exported.buffer.reset();
      upload(alloc(exported.ctx, size, exported.flags()), Bytes(size, 0xEE));
    });
    // A trim returns once the free has.
    auto freed = std::async(std::launch::async, [&] {
      next_user.wait();
      return ferry_ctx_trim(exported.ctx);
    });
    CHECK(freed.wait_for(std::chrono::milliseconds(200)) == std::future_status::timeout);
    kernel.end();
    CHECK_OK(freed.get());
  }
  CHECK_BYTES(read(memory, consumers), pattern(size));
  if (simulated()) // A real driver may give the address out again.
    CHECK_STATUS(ferry_ctx_of_cuda_pointer(as_native(exported.address), Ctx().out()), FERRY_ERR_INVALID);
  CU(StreamDestroy(consumers));
}

TEST_CASE_METHOD(Application, "freeing exported memory leaves another thread's graph capture valid",
                 "[export]") {
  Exported exported(size);
  CAPTURE(exported.is_private, exported.pinned);
  const Capture capture(stream, memory);
  auto freed = std::async(std::launch::async, [&] {
    exported.buffer.reset();
    return ferry_ctx_trim(exported.ctx);
  });
  CHECK_OK(freed.get());
  if (!exported.pinned)
    CHECK(stats_of(exported.ctx).cached_bytes == 0);
}
