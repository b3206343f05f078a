// A CUDA stream, with events as its fences.
#include "cuda/function.hpp"

#include <chrono>
#include <cstring>

namespace ferry::cuda {
namespace {

using Current = Session::Current;

/// How long a wait polls before it sleeps. Waking from a sleep takes longer than a small copy.
constexpr std::chrono::microseconds spin_time{30};

CUevent event_of(driver::Fence fence) noexcept { return reinterpret_cast<CUevent>(fence); }

CUcontext context_of(const driver::Address &address) noexcept {
  return static_cast<const Session *>(address.session)->context();
}

template <class Element>
Element element_of(const std::byte *pattern) noexcept {
  Element element;
  std::memcpy(&element, pattern, sizeof element);
  return element;
}

CUevent make_event(const Session &session, unsigned flags) {
  const Current current(session);
  CUevent event = nullptr;
  session.check(session.cu.EventCreate(&event, flags), "cuEventCreate");
  return event;
}

class Stamp final : public driver::Stamp {
public:
  explicit Stamp(const Session &session) : session_(session), event_(make_event(session, CU_EVENT_DEFAULT)) {}
  ~Stamp() override {
    session_.dispose([&] { session_.cu.EventDestroy(event_); });
  }

  [[nodiscard]] CUevent event() const noexcept { return event_; }

  [[nodiscard]] uint64_t nanoseconds_since(const driver::Stamp &start) const override {
    const Current current(session_);
    float milliseconds = 0;
    session_.check(
        session_.cu.EventElapsedTime(&milliseconds, static_cast<const Stamp &>(start).event_, event_),
        "cuEventElapsedTime");
    return milliseconds > 0 ? static_cast<uint64_t>(double{milliseconds} * 1e6) : 0;
  }

private:
  const Session &session_;
  CUevent event_;
};

class Queue final : public driver::Queue {
public:
  explicit Queue(const Session &session) : session_(session), cu_(session.cu) {
    const Current current(session_);
    session_.check(cu_.StreamCreate(&stream_, CU_STREAM_NON_BLOCKING), "cuStreamCreate");
  }
  ~Queue() override {
    session_.dispose([&] { cu_.StreamDestroy(stream_); });
  }

  void copy(const driver::Address &dst, const driver::Address &src, size_t size) override {
    const Current current(session_);
    const CUdeviceptr to = pointer_of(dst);
    const CUdeviceptr from = pointer_of(src);
    if (src.host)
      check_sized(cu_.MemcpyHtoDAsync(to, src.host, size, stream_), "cuMemcpyHtoDAsync", size);
    else if (dst.host)
      check_sized(cu_.MemcpyDtoHAsync(dst.host, from, size, stream_), "cuMemcpyDtoHAsync", size);
    else if (dst.session == src.session)
      check_sized(cu_.MemcpyDtoDAsync(to, from, size, stream_), "cuMemcpyDtoDAsync", size);
    else
      check_sized(cu_.MemcpyPeerAsync(to, context_of(dst), from, context_of(src), size, stream_),
                  "cuMemcpyPeerAsync", size);
  }

  void fill(const driver::Address &dst, size_t size, const std::byte *pattern, size_t pattern_size) override {
    const Current current(session_);
    const CUdeviceptr to = pointer_of(dst);
    if (pattern_size == 1)
      check_sized(cu_.MemsetD8Async(to, element_of<uint8_t>(pattern), size, stream_), "cuMemsetD8Async",
                  size);
    else if (pattern_size == 2)
      check_sized(cu_.MemsetD16Async(to, element_of<uint16_t>(pattern), size / 2, stream_),
                  "cuMemsetD16Async", size);
    else
      check_sized(cu_.MemsetD32Async(to, element_of<uint32_t>(pattern), size / 4, stream_),
                  "cuMemsetD32Async", size);
  }

  void launch(driver::Function &function, const driver::Grid &grid,
              std::span<const driver::Argument> arguments) override {
    const Current current(session_);
    static_cast<Function &>(function).launch(stream_, grid, arguments);
  }

  driver::Fence make_fence() override {
    return reinterpret_cast<driver::Fence>(
        make_event(session_, CU_EVENT_DISABLE_TIMING | CU_EVENT_BLOCKING_SYNC));
  }
  void destroy(driver::Fence fence) noexcept override {
    session_.dispose([&] { cu_.EventDestroy(event_of(fence)); });
  }
  void record(driver::Fence fence) override { record(event_of(fence)); }

  bool reached(driver::Fence fence) override {
    const Current current(session_);
    const CUresult code = cu_.EventQuery(event_of(fence));
    if (code != CUDA_ERROR_NOT_READY)
      session_.check(code, "cuEventQuery");
    return code == CUDA_SUCCESS;
  }

  void await(driver::Fence fence) override {
    const Current current(session_);
    for (const auto until = std::chrono::steady_clock::now() + spin_time;
         std::chrono::steady_clock::now() < until;)
      if (reached(fence))
        return;
    session_.check(cu_.EventSynchronize(event_of(fence)), "cuEventSynchronize");
  }

  void finish() override {
    const Current current(session_);
    session_.check(cu_.StreamSynchronize(stream_), "cuStreamSynchronize");
  }

  void follow(driver::Fence fence) override {
    const Current current(session_);
    session_.check(cu_.StreamWaitEvent(stream_, event_of(fence), 0), "cuStreamWaitEvent");
  }

  std::unique_ptr<driver::Stamp> stamp() override {
    auto stamp = std::make_unique<Stamp>(session_);
    record(stamp->event());
    return stamp;
  }

private:
  void check_sized(CUresult code, const char *call, size_t size) const {
    session_.check(code, call, " of ", size, " bytes");
  }

  void record(CUevent event) {
    const Current current(session_);
    session_.check(cu_.EventRecord(event, stream_), "cuEventRecord");
  }

  const Session &session_;
  const Api &cu_;
  CUstream stream_ = nullptr;
};

} // namespace

std::unique_ptr<driver::Queue> Session::make_queue() { return std::make_unique<Queue>(*this); }

} // namespace ferry::cuda
