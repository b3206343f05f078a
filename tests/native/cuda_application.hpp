// An application's own use of CUDA, through whichever libcuda.so.1 the loader finds: simulated or real.
#pragma once

#include "sim_cuda/functions.hpp"
#include "support/checks.hpp"
#include "support/native.hpp"

#include <dlfcn.h>

#include <future>

using namespace ferry::test;

#define CU(call) REQUIRE(cu.call == CUDA_SUCCESS)
#define APPLICATION_TEST(name) TEST_CASE_METHOD(Application, name)

inline void *driver_symbol(const char *name) {
  static void *const library = dlopen("libcuda.so.1", RTLD_NOW);
  return library ? dlsym(library, name) : nullptr;
}

/// Null if the driver lacks it.
template <class Pointer>
Pointer driver_function(const char *name, int version) {
  const auto look_up = reinterpret_cast<PFN_cuGetProcAddress_v11030>(driver_symbol("cuGetProcAddress"));
  void *address = nullptr;
  if (look_up)
    look_up(name, &address, version, CU_GET_PROC_ADDRESS_DEFAULT);
  return reinterpret_cast<Pointer>(address);
}
#define DRIVER_FUNCTION(name, version) driver_function<PFN_cu##name##_v##version>("cu" #name, version)

inline bool simulated() { return driver_symbol("ferry_sim_calls") != nullptr; }

/// cu.MemAlloc is cuMemAlloc, and so on.
inline const struct {
#define FERRY_MEMBER(name, since, until) PFN_cu##name##_v##since name = DRIVER_FUNCTION(name, since);
  FERRY_SIM_FUNCTIONS(FERRY_MEMBER)
#undef FERRY_MEMBER
} cu;

inline void *as_native(CUdeviceptr pointer) { return reinterpret_cast<void *>(pointer); }
inline CUdeviceptr pointer_of(ferry_buffer *buffer) {
  return reinterpret_cast<CUdeviceptr>(native_of(buffer));
}

/// As a program on the CUDA runtime has them: device 0's primary context, a stream, and a block of zeros.
struct Application {
  static constexpr size_t size = 64 * KiB, word_count = 64;

  Application() {
    REQUIRE(cu.Init != nullptr);
    CU(Init(0));
    CU(DevicePrimaryCtxRetain(&context, 0));
    CU(CtxPushCurrent(context));
    CU(StreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    CU(MemAlloc(&memory, size));
    CU(MemHostAlloc(reinterpret_cast<void **>(&pinned), size, CU_MEMHOSTALLOC_PORTABLE));
    CU(MemHostAlloc(reinterpret_cast<void **>(&words), word_count * sizeof *words, CU_MEMHOSTALLOC_PORTABLE));
    std::fill_n(words, word_count, 0);
    CU(MemsetD8Async(memory, 0, size, stream));
    CU(StreamSynchronize(stream));
    must(ferry_ctx_adopt_cuda(context, Releases::function, closed.owe(), ctx.out()));
    // On hardware, a first use can wait for the device: it pins memory, or loads code. Tests hold streams.
    upload(spare = alloc(ctx, size), Bytes(size));
    fill(spare, 0, nullptr, 1, 7);
    must(ferry_ctx_sync(ctx));
  }

  /// All that the library was given must still be there, and none of the library's own.
  ~Application() {
    spare.reset();
    ctx.reset();
    CHECK(closed.come());
    CUcontext current = nullptr;
    CHECK(cu.StreamSynchronize(stream) == CUDA_SUCCESS);
    CHECK(cu.StreamDestroy(stream) == CUDA_SUCCESS);
    CHECK(cu.MemFree(memory) == CUDA_SUCCESS);
    CHECK(cu.MemFreeHost(pinned) == CUDA_SUCCESS);
    CHECK(cu.MemFreeHost(words) == CUDA_SUCCESS);
    if (const auto leaks = reinterpret_cast<size_t (*)(char *, size_t)>(driver_symbol("ferry_sim_leaks")))
      CHECK(eventually([&] { return leaks(nullptr, 0) == 1; })); // The context. Busy ones close later.
    CHECK(cu.CtxPopCurrent(&current) == CUDA_SUCCESS);
    CHECK(current == context);
    CHECK(cu.DevicePrimaryCtxRelease(0) == CUDA_SUCCESS);
  }

  Bytes read(CUdeviceptr from, CUstream on) const {
    CU(MemcpyDtoHAsync(pinned, from, size, on));
    CU(StreamSynchronize(on));
    return {pinned, pinned + size};
  }

  CUcontext context = nullptr;
  CUstream stream = nullptr;
  CUdeviceptr memory = 0;
  uint8_t *pinned = nullptr;
  uint32_t *words = nullptr; ///< Pinned, and one for each LongKernel.
  size_t words_used = 0;
  Releases closed;
  Ctx ctx;
  Buffer spare;
};

/// The application's work that lasts until it is let go. If the test waits for it, it gives way and fails.
/// The stream waits for a word of pinned memory, since a host function must not wait for other streams' work.
class LongKernel {
public:
  LongKernel(Application &application, CUstream stream) : word_(application.words[application.words_used++]) {
    REQUIRE(application.words_used <= Application::word_count);
    const auto address = reinterpret_cast<CUdeviceptr>(&application.words[application.words_used - 1]);
    // Drivers before 11.7 have only the first form, which later ones refuse unless the kernel's module allows
    // it.
    const auto newer =
        driver_function<PFN_cuStreamWaitValue32_v8000>("cuStreamWaitValue32", simulated() ? 8000 : 11070);
    const auto wait_for_value = newer ? newer : cu.StreamWaitValue32;
    REQUIRE(wait_for_value(stream, address, 1, CU_STREAM_WAIT_VALUE_EQ) == CUDA_SUCCESS);
    let_go_ = std::async(std::launch::async, [this, ended = end_.get_future()] {
      const bool in_time = ended.wait_for(patience / 4) == std::future_status::ready;
      word_ = 1;
      return in_time;
    });
  }
  ~LongKernel() { end(); }

  void end() {
    if (!let_go_.valid())
      return;
    end_.set_value();
    CHECK(let_go_.get());
  }

private:
  std::atomic_ref<uint32_t> word_;
  std::promise<void> end_;
  std::future<bool> let_go_;
};

/// Whether the event's work is unfinished after a glance. A slow machine can only hide a fault.
inline bool is_waiting(ferry_event *event) { return ferry_event_wait(event, 5'000'000) == FERRY_ERR_TIMEOUT; }

/// Captures one memset in CUDA's strictest mode. Ending it checks that the graph is valid, and holds no more.
class Capture {
public:
  Capture(CUstream stream, CUdeviceptr memory) : stream_(stream) {
    CU(StreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    CU(MemsetD8Async(memory, 1, 1, stream));
  }
  Capture(const Capture &) = delete;
  ~Capture() {
    CUgraph graph = nullptr;
    size_t nodes = 0;
    CHECK(cu.StreamEndCapture(stream_, &graph) == CUDA_SUCCESS);
    if (!graph)
      return;
    CHECK(cu.GraphGetNodes(graph, nullptr, &nodes) == CUDA_SUCCESS);
    CHECK(nodes == 1);
    CHECK(cu.GraphDestroy(graph) == CUDA_SUCCESS);
  }

private:
  CUstream stream_;
};
