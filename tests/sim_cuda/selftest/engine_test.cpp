// When queued work runs, what blocks, and the failures that tests can ask for.
#include "rig.hpp"

#include <algorithm>
#include <set>
#include <vector>

TEST_CASE_METHOD(Rig, "two streams run in every order that their waits allow, and no other") {
  const bool ordered = GENERATE(false, true);
  std::set<int> seen;
  for (int round = 0; round < 300; ++round) {
    CU(MemsetD8Async(memory, 0, 1, stream));
    CU(StreamSynchronize(stream));
    ferry_sim_pause();
    CU(MemsetD8Async(memory, 1, 1, stream));
    CU(EventRecord(event, stream));
    CU(MemsetD8Async(memory, 2, 1, stream));
    if (ordered)
      CU(StreamWaitEvent(other_stream, event, 0));
    CU(MemcpyDtoHAsync(pinned, memory, 1, other_stream));
    ferry_sim_resume();
    CU(StreamSynchronize(other_stream));
    seen.insert(*pinned);
  }
  CHECK(seen == (ordered ? std::set{1, 2} : std::set{0, 1, 2}));
}

TEST_CASE_METHOD(Rig, "work runs late enough for a missing wait to show") {
  int stale = 0;
  for (int round = 1; round < 200; ++round) {
    CU(MemsetD8Async(memory, static_cast<unsigned char>(round), 1, other_stream));
    stale += byte_at(memory) != round;
    CU(StreamSynchronize(other_stream));
  }
  CHECK(stale > 0);
}

TEST_CASE_METHOD(Rig, "a copy of many pieces arrives whole, by polling alone") {
  std::vector<unsigned char> sent((3 << 20) + 5), got(sent.size());
  std::generate(sent.begin(), sent.end(), [next = 0]() mutable { return next++ % 251; });
  CU(MemHostRegister(got.data(), got.size(), 0));
  for (int round = 0; round < 8; ++round) { // Some go backwards.
    CU(MemAlloc(&memory, sent.size()));
    CU(MemcpyHtoDAsync(memory, sent.data(), sent.size(), stream));
    CU(MemcpyDtoHAsync(got.data(), memory, got.size(), stream));
    CU(EventRecord(event, stream));
    while (cu.EventQuery(event) == CUDA_ERROR_NOT_READY) {
    }
    CHECK((got == sent));
  }
}

TEST_CASE_METHOD(Rig, "a wait captures the event's state at the call") {
  CU(EventQuery(event)); // Never recorded, so finished.
  ferry_sim_hold_next();
  CU(MemsetD8Async(memory, 7, 1, other_stream));
  CU(EventRecord(event, other_stream));
  CHECK(cu.EventQuery(event) == CUDA_ERROR_NOT_READY);
  float milliseconds = 0;
  CHECK(cu.EventElapsedTime(&milliseconds, event, event) == CUDA_ERROR_NOT_READY);
  CHECK(byte_at(memory) != 7); // A hold stops one stream only.

  CU(StreamWaitEvent(stream, event, 0));
  CU(EventRecord(event, stream));
  CU(EventDestroy(event));
  CU(StreamDestroy(other_stream));
  ferry_sim_resume();
  CHECK(byte_at(memory) == 7);
}

TEST_CASE_METHOD(Rig, "pageable copies, registrations and frees wait for queued work") {
  std::vector<char> pageable(size), registered(size);
  CUdeviceptr spare = 0;
  const auto finishes_queued_work = [&](auto call) {
    for (int count = 0; count < 1000; ++count)
      cu.MemsetD8Async(memory, 0, size, stream);
    return call() == CUDA_SUCCESS && ferry_sim_get_stats().queued_transfers == 0;
  };
  CU(MemAlloc(&spare, size));
  CHECK(finishes_queued_work([&] { return cu.MemcpyHtoDAsync(memory, pageable.data(), size, stream); }));
  CHECK(finishes_queued_work([&] { return cu.MemcpyDtoHAsync(pageable.data(), memory, size, stream); }));
  CHECK(finishes_queued_work([&] { return cu.MemHostRegister(registered.data(), size, 0); }));
  CHECK(finishes_queued_work([&] { return cu.MemHostUnregister(registered.data()); }));
  CHECK(finishes_queued_work([&] { return cu.MemFree(spare); }));
  CHECK(finishes_queued_work([&] { return cu.MemFreeHost(pinned); }));
}

TEST_CASE_METHOD(Rig, "the chosen call fails, and only that one") {
  ferry_sim_reset_counts();
  ferry_sim_fail_call("cuEventRecord", 2, CUDA_ERROR_UNKNOWN);
  CU(EventRecord(event, stream));
  CU(StreamSynchronize(stream));
  CHECK(ferry_sim_failure_pending());
  CHECK(cu.EventRecord(event, stream) == CUDA_ERROR_UNKNOWN);
  CHECK_FALSE(ferry_sim_failure_pending());
  CU(EventRecord(event, stream));
  CHECK(ferry_sim_calls("cuEventRecord") == 3);
  CHECK(ferry_sim_get_stats().enqueues == 2);

  ferry_sim_fail_call(nullptr, 1, CUDA_ERROR_LAUNCH_FAILED);
  CHECK(cu.EventQuery(event) == CUDA_ERROR_LAUNCH_FAILED);
  CHECK(cu.StreamSynchronize(other_stream) == CUDA_ERROR_LAUNCH_FAILED);
}

TEST_CASE_METHOD(Rig, "failed work loses its own context only") {
  {
    const Rig doomed(1);
    ferry_sim_fail_work(1, CUDA_ERROR_ILLEGAL_ADDRESS);
    CU(MemsetD8Async(doomed.memory, 0, 1, doomed.stream));
    CHECK(cu.StreamSynchronize(doomed.stream) == CUDA_ERROR_ILLEGAL_ADDRESS);
    CHECK(cu.EventQuery(doomed.event) == CUDA_ERROR_ILLEGAL_ADDRESS);
    CHECK(cu.MemFree(doomed.memory) == CUDA_ERROR_ILLEGAL_ADDRESS);
  }
  CU(MemsetD8Async(memory, 3, 1, stream));
  CHECK(byte_at(memory) == 3);
}

TEST_CASE_METHOD(Rig, "peer access can be on, off or lossy") {
  const int mode = GENERATE(as<int>(), FERRY_SIM_PEER_ON, FERRY_SIM_PEER_OFF, FERRY_SIM_PEER_LOSSY);
  CU(MemsetD8Async(memory, 9, 1, stream));
  CU(StreamSynchronize(stream));
  const Rig peer(1);
  ferry_sim_set_peer(mode);
  const bool off = mode == FERRY_SIM_PEER_OFF;
  CHECK(cu.CtxEnablePeerAccess(context, 0) == (off ? CUDA_ERROR_PEER_ACCESS_UNSUPPORTED : CUDA_SUCCESS));
  CU(MemcpyPeerAsync(peer.memory, peer.context, memory, context, 1, peer.stream));
  CHECK((peer.byte_at(peer.memory) == 9) == (mode != FERRY_SIM_PEER_LOSSY));
}
