// A context of the simulator with one of everything in it, used directly.
#pragma once

#include "sim_cuda/client.hpp"
#include "support/catch.hpp"

#include <cstring>

using namespace sim_client;

#define CU(call) REQUIRE(cu.call == CUDA_SUCCESS)

// The call fails with that code, and is reported in those words.
#define CHECK_VIOLATION(call, code, words)                                                                   \
  do {                                                                                                       \
    CHECK(cu.call == (code));                                                                                \
    const std::string report = take_violations();                                                            \
    CAPTURE(report);                                                                                         \
    CHECK(report.find(words) != std::string::npos);                                                          \
  } while (false)

// The context is current from construction to destruction.
struct Rig : Restorer {
  static constexpr size_t size = 4096;

  explicit Rig(CUdevice device = 0) {
    CU(Init(0));
    CU(CtxCreate(&context, 0, device));
    CU(StreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    CU(StreamCreate(&other_stream, CU_STREAM_NON_BLOCKING));
    CU(EventCreate(&event, CU_EVENT_DEFAULT));
    CU(MemAlloc(&memory, size));
    CU(MemHostAlloc(reinterpret_cast<void **>(&pinned), size, 0));
  }
  ~Rig() {
    ferry_sim_resume();
    CHECK(cu.CtxDestroy(context) == CUDA_SUCCESS);
    CHECK(take_violations() == nothing);
  }

  int byte_at(CUdeviceptr address) const {
    CU(MemcpyDtoHAsync(pinned, address, 1, stream));
    CU(StreamSynchronize(stream));
    return *pinned;
  }

  CUcontext context = nullptr;
  CUstream stream = nullptr, other_stream = nullptr;
  CUevent event = nullptr;
  CUdeviceptr memory = 0;
  unsigned char *pinned = nullptr;
};
