#include "fixture.hpp"

Simulated::Simulated() { ferry_sim_reset_counts(); }

Simulated::~Simulated() {
  // A context that was busy at its last release is freed on a library thread.
  eventually([] { return ferry_sim_leaks(nullptr, 0) == 0; });
  CHECK(leaks() == nothing);
  CHECK(take_violations() == nothing);
  CHECK_FALSE(ferry_sim_failure_pending());
  if (cu.Init(0) == CUDA_SUCCESS)
    CHECK(current_context() == nullptr);
}

Stall::Stall(void (*begin)()) {
  begin();
  gave_way_ = std::async(std::launch::async, [ended = ended_.get_future()] {
    const bool too_late = ended.wait_for(patience) == std::future_status::timeout;
    ferry_sim_resume();
    return too_late;
  });
}

void Stall::end() {
  if (!gave_way_.valid())
    return;
  ended_.set_value();
  const bool waited_for_stalled_work = gave_way_.get();
  CHECK_FALSE(waited_for_stalled_work);
}

Application::Application(CUdevice device) : device_(device) {
  REQUIRE(cu.Init(0) == CUDA_SUCCESS);
  REQUIRE(cu.DevicePrimaryCtxRetain(&context_, device) == CUDA_SUCCESS);
  REQUIRE(cu.CtxPushCurrent(context_) == CUDA_SUCCESS);
}

Application::~Application() {
  cu.CtxPopCurrent(nullptr);
  cu.DevicePrimaryCtxRelease(device_);
}

uint64_t vendor_copies() {
  return ferry_sim_calls("cuMemcpyHtoDAsync") + ferry_sim_calls("cuMemcpyDtoHAsync") +
         ferry_sim_calls("cuMemcpyDtoDAsync") + ferry_sim_calls("cuMemcpyPeerAsync");
}

Buffer transfer(ferry_ctx *to, ferry_buffer *src, ferry_stream *stream) {
  Buffer result;
  must(ferry_buffer_transfer(to, src, 0, ferry_buffer_size(src), 0, stream, result.out()));
  return result;
}

bool drains(ferry_stream *stream) {
  return eventually([stream] { return pending(stream) == 0; });
}
