// How launches are ordered with copies, which queues they use, and what happens if they fail there.
#include "kernel_fixture.hpp"

#include <set>
#include <thread>

namespace {

/// Launches with an input in pinned memory, whose copy is still running when the packets are written.
void launch_behind_copy(const Adder &rig, ferry_buffer *pinned) {
  REQUIRE_OK(try_launch(rig.kernel, one_block,
                        {ferry_arg_out(rig.spare), ferry_arg_host(host_pointer(pinned), rig.size, FERRY_IN)},
                        rig.stream));
  REQUIRE(kernels_running(1));
}

void check_loss(const Adder &rig, int how, const std::string &cause) {
  const Rig bystander("host");
  ferry_hsa_reset_counts();
  {
    const HeldKernels held;
    REQUIRE_OK(rig.add());
    REQUIRE_OK(rig.add());
    copy_all(bystander.buffer, rig.spare, bystander.stream);
    CHECK(kernels_running(1));
    ferry_hsa_fail_kernel(how);
  }
  CHECK_STATUS(ferry_stream_sync(rig.stream), FERRY_ERR_DEVICE_LOST);
  CHECK_LAST_ERROR(cause);
  CHECK_STATUS(ferry_stream_sync(bystander.stream), FERRY_ERR_DEVICE_LOST);
  CHECK_STATUS(rig.add(), FERRY_ERR_DEVICE_LOST);
  CHECK(take_launches().size() == 1);
  CHECK(vendor_copies() == 0);
}

} // namespace

HSA_TEST("a barrier packet holds a kernel behind its copy, and the copy back waits for the kernel") {
  const Adder rig;
  const Buffer pinned = alloc(rig.ctx, rig.size, FERRY_BUFFER_PINNED);
  upload(pinned, pattern(rig.size, 7));
  ferry_hsa_reset_counts();
  const HeldCopies copies;
  const HeldKernels kernels;
  REQUIRE_OK(try_launch(
      rig.kernel, one_block,
      {ferry_arg_host(host_pointer(pinned), rig.size, FERRY_INOUT), ferry_arg_in(rig.buffer)}, rig.stream));
  REQUIRE(kernels_running(1)); // So no thread has waited for the copy.
  const Launch launch = only_launch();
  REQUIRE(launch.barriers.size() == 1);
  CHECK(hsa_signal_load_scacquire(launch.barriers[0].dep_signal[0]) == 1);
  CHECK(stats().copies == 1);

  HeldCopies::release();
  REQUIRE(eventually([] { return stats().copies == 0; }));
  CHECK(hsa_signal_load_scacquire(launch.barriers[0].dep_signal[0]) == 0);
  CHECK_BYTES(bytes_at(launch, 0, rig.size), pattern(rig.size, 7));
  std::memset(memory_at(launch, 0), 0x42, rig.size);
  CHECK(vendor_copies() == 1);

  HeldKernels::release();
  CHECK_OK(ferry_stream_sync(rig.stream));
  CHECK(vendor_copies() == 2);
  CHECK_BYTES(download(pinned), rig.all(0x42));
}

HSA_TEST("ferry_fail's word is zeroed before the kernel, and read after it") {
  const Loaded rig("hsa:0");
  const GpuKernel kernel = make(rig.ctx, FERRY_SOURCE_PORTABLE,
                                "FERRY_KERNEL void k(FERRY_GLOBAL int32_t *p) { if (*p) ferry_fail(*p); }");
  for (const uint8_t code : {42, 0}) {
    const HeldKernels held;
    REQUIRE_OK(try_launch(kernel, one_block, {ferry_arg_out(rig.spare)}, rig.stream));
    REQUIRE(kernels_running(1));
    const Launch launch = only_launch();
    CHECK_BYTES(bytes_at(launch, 0, 4), Bytes(4));
    *memory_at(launch, 0) = code;
    HeldKernels::release();
    CHECK_STATUS(ferry_stream_sync(rig.stream), code == 0 ? FERRY_OK : FERRY_ERR_KERNEL);
    if (code != 0)
      CHECK_LAST_ERROR("ferry_fail(42)");
  }
}

HSA_TEST("a running kernel holds a copy of its output, and no other") {
  const Adder rig;
  const Buffer third = alloc(rig.ctx, rig.size);
  const HeldKernels held;
  REQUIRE_OK(rig.add());
  REQUIRE(kernels_running(1));
  CHECK_BYTES(download(rig.buffer), pattern(rig.size));
  copy_all(third, rig.spare, rig.other);
  std::memset(memory_at(only_launch(), 0), 0x17, rig.size);
  HeldKernels::release();
  CHECK_BYTES(download(third), rig.all(0x17));
}

HSA_TEST("a packet's header is written last") {
  const Adder rig;
  const Buffer pinned = alloc(rig.ctx, rig.size, FERRY_BUFFER_PINNED);
  if (ferry_hsa_watch_headers() == 0)
    WARN("skipped the watch on headers, which needs x86-64 and no sanitizer");
  const HeldCopies held;
  launch_behind_copy(rig, pinned);
  HeldCopies::release();
  CHECK_OK(ferry_stream_sync(rig.stream));
  CHECK(only_launch().barriers.size() == 1);
}

HSA_TEST("the queue is made by the first launch, and it, its signal and its argument block are reused") {
  const Adder rig;
  CHECK(stats().queues == 0);
  REQUIRE_OK(rig.add());
  REQUIRE_OK(ferry_stream_sync(rig.stream));
  ferry_hsa_reset_counts();
  for (int round = 0; round < 300; ++round) // Several times round the ring.
    REQUIRE_OK(rig.add());
  CHECK_OK(ferry_stream_sync(rig.stream));
  CHECK(take_launches().size() == 300);
  CHECK(stats().queues == 1);
  CHECK(stats().fallible_calls == 0);
}

HSA_TEST("kernels of many contexts overlap, on at most four queues") {
  const std::array<Adder, 6> rigs;
  {
    const HeldKernels held;
    for (const Adder &rig : rigs)
      REQUIRE_OK(rig.add());
    CHECK(kernels_running(4));
    CHECK_BYTES(download(rigs.back().buffer), pattern(rigs.back().size)); // Copies need none.
  }
  for (const Adder &rig : rigs)
    CHECK_OK(ferry_stream_sync(rig.stream));
  CHECK(take_launches().size() == rigs.size());
  CHECK(stats().peak_queues == 4);
}

HSA_TEST("many threads make and launch kernels at once, each with its own arguments") {
  const Loaded rig("hsa:0");
  const std::string text = "kernel void k(int n) {}";
  const GpuKernel shared = make(rig.ctx, FERRY_SOURCE_NATIVE, text);
  constexpr uint32_t threads = 6, rounds = 50;
  std::vector<std::thread> launchers;
  for (uint32_t thread = 0; thread < threads; ++thread) {
    launchers.emplace_back([&, thread] {
      const GpuKernel own = make(rig.ctx, FERRY_SOURCE_NATIVE, text + "//" + std::to_string(thread));
      const Stream stream = make_stream(rig.ctx);
      for (uint32_t number = thread * rounds + 1; number <= (thread + 1) * rounds; ++number)
        must(try_launch(number % 5 == 0 ? own : shared, ferry_grid_for(number, 1),
                        {ferry_arg_value(&number, sizeof number)}, stream));
      must(ferry_stream_sync(stream));
    });
  }
  for (std::thread &launcher : launchers)
    launcher.join();
  std::set<uint64_t> numbers;
  for (const Launch &launch : take_launches()) {
    CHECK(number_at(launch, 0) == launch.packet.grid_size_x);
    numbers.insert(launch.packet.grid_size_x);
  }
  CHECK(numbers.size() == size_t{threads} * rounds);
}

HSA_TEST("a kernel and a context that are released under a launch stay until it ends") {
  Stream stream = make_stream(make_ctx("hsa:0"));
  const HeldKernels held;
  REQUIRE_OK(try_launch(make(ferry_stream_ctx(stream), FERRY_SOURCE_NATIVE, "kernel void k() {}"), one_block,
                        {}, stream));
  CHECK(kernels_running(1));
  stream.reset();
  CHECK(stats().executables == 2);
  CHECK(stats().queues == 1);
}

HSA_TEST("a queue error loses that context alone") {
  const Adder neighbour, rig;
  check_loss(rig, FERRY_HSA_KERNEL_TRAPS, "ILLEGAL_INSTRUCTION");
  CHECK(stats().queues == 0);
  CHECK_OK(neighbour.add());
  CHECK_OK(ferry_stream_sync(neighbour.stream));
  CHECK(take_launches().size() == 1);
}

HSA_TEST("a kernel behind a copy that fails is dropped with its queue") {
  const Adder neighbour;
  for (int round = 0; round < 5; ++round) { // More than there are queues.
    const Adder rig;
    const Buffer pinned = alloc(rig.ctx, rig.size, FERRY_BUFFER_PINNED);
    {
      const HeldCopies held;
      launch_behind_copy(rig, pinned);
      ferry_hsa_fail_copy(FERRY_HSA_COPY_NEGATIVE);
    }
    CHECK_STATUS(ferry_stream_sync(rig.stream), FERRY_ERR_DEVICE_LOST);
    CHECK(stats().queues == 0);
  }
  CHECK_OK(neighbour.add());
  CHECK_OK(ferry_stream_sync(neighbour.stream));
}

HSA_TEST("each call to ROCr that makes or launches a kernel fails in turn, and nothing leaks") {
  const hsa_status_t code = GENERATE(HSA_STATUS_ERROR, HSA_STATUS_ERROR_OUT_OF_RESOURCES);
  const ferry_status expected = code == HSA_STATUS_ERROR ? FERRY_ERR_DRIVER : FERRY_ERR_OUT_OF_MEMORY;
  std::string messages;
  for (uint64_t nth = 1;; ++nth) {
    CAPTURE(nth);
    const Loaded rig("hsa:0");
    GpuKernel kernel;
    const auto attempt = [&] {
      ferry_status status =
          kernel ? FERRY_OK : try_make(rig.ctx, FERRY_SOURCE_PORTABLE, add1_text, {}, "k", kernel.out());
      if (status == FERRY_OK)
        status =
            try_launch(kernel, one_block, {ferry_arg_out(rig.spare), ferry_arg_in(rig.buffer)}, rig.stream);
      return status == FERRY_OK ? ferry_stream_sync(rig.stream) : status;
    };
    ferry_hsa_fail_call(nullptr, nth, code);
    const Outcome outcome(attempt());
    if (ferry_hsa_failure_pending()) {
      ferry_hsa_fail_call(nullptr, 0, 0);
      CHECK(outcome == Status{FERRY_OK});
      break;
    }
    CHECK(outcome == Status{expected});
    messages += outcome.message;
    CHECK(take_launches().empty());
    CHECK_OK(attempt());
    CHECK(take_launches().size() == 1);
  }
  for (const char *call :
       {"iterate_isas", "isa_get_info", "reader_create", "executable_create", "load_agent", "freeze",
        "get_symbol", "symbol_get_info", "signal_create", "queue_create", "pool_allocate"})
    CHECK_CONTAINS(messages, call);
}

// Hidden, and run alone: an agent stays lost for the life of the process.
HSA_TEST("a kernel's memory fault ends every wait, even for a queue", "[.kernel_fault]") {
  const std::array<Adder, 6> rigs;
  {
    const HeldKernels held;
    for (const Adder &rig : rigs)
      REQUIRE_OK(rig.add());
    CHECK(kernels_running(4));
    ferry_hsa_fail_kernel(FERRY_HSA_KERNEL_FAULTS);
  }
  for (const Adder &rig : rigs) {
    CHECK_STATUS(ferry_stream_sync(rig.stream), FERRY_ERR_DEVICE_LOST);
    CHECK_LAST_ERROR("memory fault");
  }
  CHECK(take_launches().size() == 4);
}
