// When copies are given to ROCr, how many at once, and what happens if they fail there.
#include "fixture.hpp"

namespace {

bool copies_running(uint64_t count) {
  return eventually([count] { return stats().copies == count; });
}

/// Makes the next copy out of `device` end as `how`, with a waiter on it and more work behind it.
void check_loss(const std::string &device, int how) {
  const Rig bystander("host");
  const Loaded rig(device);
  const Buffer pinned = alloc(rig.ctx, rig.size, FERRY_BUFFER_PINNED);
  {
    const HeldCopies held;
    copy_all(pinned, rig.buffer, rig.stream);
    copy_all(bystander.buffer, pinned, bystander.stream);
    copy_all(rig.spare, rig.buffer, rig.stream);
    CHECK(copies_running(1));
    ferry_hsa_fail_copy(how);
  }
  CHECK_STATUS(ferry_stream_sync(rig.stream), FERRY_ERR_DEVICE_LOST);
  CHECK_LAST_ERROR(device);
  CHECK(vendor_copies() == 1);
  CHECK_STATUS(ferry_buffer_copy(rig.spare, 0, rig.buffer, 0, 1), FERRY_ERR_DEVICE_LOST);

  uint8_t byte = 0;
  CHECK_STATUS(ferry_stream_sync(bystander.stream), FERRY_ERR_DEVICE_LOST);
  CHECK_STATUS(ferry_buffer_read(&byte, bystander.buffer, 0, 1), FERRY_ERR_DEVICE_LOST);
  upload(bystander.buffer, pattern(rig.size));
  CHECK_BYTES(download(bystander.buffer), pattern(rig.size));
}

} // namespace

HSA_TEST("signals are reused") {
  const Loaded rig("hsa:0");
  for (int round = 0; round < 500; ++round)
    copy_all(rig.spare, rig.buffer, rig.stream);
  CHECK_OK(ferry_stream_sync(rig.stream));
  CHECK(vendor_copies() == 500);
  CHECK(ferry_hsa_calls("hsa_signal_create") <= 1);
  CHECK(stats().peak_copies == 1);
}

HSA_TEST("the copies of 1,000 streams overlap, but only a few are with ROCr at a time") {
  constexpr size_t count = 1000, bound = 16;
  const Loaded rig("hsa:0", count);
  {
    const HeldCopies held;
    for (size_t index = 0; index < count; ++index)
      REQUIRE_OK(ferry_buffer_copy_async(rig.spare, index, rig.buffer, index, 1, make_stream(rig.ctx)));
    CHECK(eventually([] { return stats().copies >= 2; }));
  }
  CHECK_OK(ferry_ctx_sync(rig.ctx));
  CHECK(vendor_copies() == count);
  CHECK(stats().peak_copies <= bound);
  CHECK(stats().signals <= bound);
  CHECK_BYTES(download(rig.spare), pattern(count));
}

HSA_TEST("a copy behind held work is not submitted, and an unrelated one is") {
  FOR_EACH_AGENT();
  const Loaded rig(device);
  const Buffer third = alloc(rig.ctx, rig.size), fourth = alloc(rig.ctx, rig.size);
  Gate gate(rig.other, {arg(rig.buffer, FERRY_INOUT)});
  copy_all(rig.spare, rig.buffer, rig.stream);
  CHECK_OK(ferry_buffer_copy(third, 0, fourth, 0, rig.size));
  CHECK(vendor_copies() == 1);

  const HeldCopies held;
  gate.open();
  copy_all(third, rig.spare, rig.other);
  CHECK(copies_running(1));
  CHECK(pending(rig.other) >= 1);
  HeldCopies::release();
  CHECK_OK(ferry_stream_sync(rig.other));
  CHECK(stats().peak_copies == 1);
  CHECK_BYTES(download(third), pattern(rig.size));
}

HSA_TEST("timing events enclose the copy between them") {
  using Clock = std::chrono::steady_clock;
  const Loaded rig("hsa:0");
  const Clock::time_point began = Clock::now();
  const HeldCopies held;
  const Event start = record(rig.stream, FERRY_EVENT_TIMING);
  copy_all(rig.spare, rig.buffer, rig.stream);
  const Event end = record(rig.stream, FERRY_EVENT_TIMING);
  CHECK(copies_running(1));
  constexpr uint64_t held_ns = 2'000'000;
  CHECK_STATUS(ferry_event_wait(end, held_ns), FERRY_ERR_TIMEOUT);
  HeldCopies::release();

  // Both bounds follow from the order of things, however slow the machine is.
  uint64_t elapsed = 0;
  CHECK_OK(ferry_event_elapsed(start, end, &elapsed));
  CHECK(elapsed >= held_ns);
  CHECK(std::chrono::nanoseconds(elapsed) <= Clock::now() - began);
}

HSA_TEST("a context that is released under a running copy frees nothing until that ends") {
  Stream stream = make_stream(make_ctx("hsa:0"));
  const HeldCopies held;
  copy_all(alloc_async(stream, MiB), alloc_async(stream, MiB, FERRY_BUFFER_PINNED), stream);
  CHECK(copies_running(1));
  stream.reset();
  CHECK(stats().allocations == 2);
}

HSA_TEST("a copy that ROCr refuses poisons its output, and the context lives on") {
  const Loaded rig("hsa:0");
  ferry_hsa_fail_call("hsa_amd_memory_async_copy", 1, HSA_STATUS_ERROR);
  copy_all(rig.spare, rig.buffer, rig.stream);
  CHECK_STATUS(ferry_stream_sync(rig.stream), FERRY_ERR_DRIVER);
  CHECK_LAST_ERROR("hsa_amd_memory_async_copy");
  CHECK_THROWS(download(rig.spare));
  copy_all(rig.spare, rig.buffer, rig.stream);
  CHECK_BYTES(download(rig.spare), pattern(rig.size));
}

HSA_TEST("a negative signal loses that context alone") {
  FOR_EACH_AGENT();
  const Loaded neighbour(device);
  check_loss(device, FERRY_HSA_COPY_NEGATIVE);
  CHECK_BYTES(download(neighbour.buffer), pattern(neighbour.size));
  CHECK_BYTES(download(Loaded(device).buffer), pattern(neighbour.size));
}

// This one is hidden, and runs alone: an agent stays lost for the life of the process.

HSA_TEST("a memory fault loses every context of its agent, and no other", "[.fault]") {
  abandoned = 1;
  const Loaded neighbour("hsa:0"), elsewhere("hsa:1");
  check_loss("hsa:0", FERRY_HSA_COPY_FAULTS);
  CHECK_STATUS(ferry_buffer_copy(elsewhere.spare, 0, neighbour.buffer, 0, 1), FERRY_ERR_DEVICE_LOST);
  CHECK_LAST_ERROR("memory fault");
  CHECK_BYTES(download(elsewhere.buffer), pattern(elsewhere.size));

  Ctx again;
  CHECK_STATUS(ferry_ctx_make("hsa:0", FERRY_CTX_PRIVATE, again.out()), FERRY_ERR_DEVICE_LOST);
  CHECK_LAST_ERROR("new process");
}

// The signal of a copy that a fault has stopped is never destroyed. Leakless counts ROCr's objects instead.
// NOLINTNEXTLINE(bugprone-reserved-identifier)
extern "C" const char *__lsan_default_suppressions() { return "leak:libhsa-runtime64.so.1.\n"; }
