// Launches take their place in the order, and in poisoning.
#include "conformance/fixtures.hpp"
#include "support/checks.hpp"
#include "support/kernels.hpp"

#include <thread>

using namespace ferry::test;

namespace {

constexpr uint64_t rig_ints = Rig::default_size / sizeof(int32_t);

/// Its buffer counts from 0.
struct Adder : Rig {
  explicit Adder(const std::string &device) : Rig(device), add1(make_kernel(ctx, add1_source, "add1")) {
    upload(buffer, bytes_of(counting(rig_ints)));
  }
  void add(ferry_buffer *dst, ferry_buffer *src, ferry_stream *on) const {
    launch(add1, rig_ints, {ferry_arg_out(dst), ferry_arg_in(src), value(rig_ints)}, on);
  }

  Kernel add1;
};

} // namespace

TEST_CASE("kernels and copies alternate on two streams with no sync", "[kernels]") {
  FOR_EACH_KERNEL_DEVICE();
  const Adder rig(device);
  for (int round = 0; round < 20; ++round) {
    rig.add(rig.spare, rig.buffer, round % 3 == 0 ? nullptr : rig.stream.get());
    copy_all(rig.buffer, rig.spare, rig.other);
  }
  CHECK(download_as<int32_t>(rig.buffer) == counting(rig_ints, 20));
}

TEST_CASE("a launch waits for just the work that its access conflicts with", "[kernels]") {
  FOR_EACH_KERNEL_DEVICE();
  const Adder rig(device);
  const auto [held_as, launched_as, waits] =
      GENERATE(table<ferry_access, ferry_access, bool>({{FERRY_OUT, FERRY_IN, true},
                                                        {FERRY_IN, FERRY_OUT, true},
                                                        {FERRY_OUT, FERRY_OUT, true},
                                                        {FERRY_IN, 0, true},
                                                        {FERRY_IN, FERRY_IN, false}}));
  CAPTURE(held_as, launched_as);
  Gate gate(rig.other, {arg(rig.buffer, held_as)});
  const bool reads = launched_as == FERRY_IN;
  const ferry_arg held = arg(rig.buffer, launched_as);
  launch(rig.add1, rig_ints,
         {reads ? ferry_arg_out(rig.spare) : held, reads ? held : ferry_arg_in(rig.spare), value(rig_ints)},
         rig.stream);
  if (waits) {
    CHECK(is_held(rig.stream));
    CHECK(pending(rig.stream) == 1);
    gate.open();
  }
  CHECK_OK(ferry_stream_sync(rig.stream));
  CHECK(download_as<int32_t>(reads ? rig.spare : rig.buffer) ==
        (reads ? counting(rig_ints, 1) : std::vector<int32_t>(rig_ints, 1)));
}

TEST_CASE("a launch is ordered by its range, not its whole buffer", "[kernels]") {
  FOR_EACH_KERNEL_DEVICE();
  const Adder rig(device);
  const Buffer pinned = alloc(rig.ctx, 2 * rig.size, FERRY_BUFFER_PINNED);
  const Gate gate(rig.other, {arg(pinned, FERRY_OUT, 0, rig.size)});
  launch(rig.add1, rig_ints, {arg(pinned, FERRY_OUT, rig.size), ferry_arg_in(rig.buffer), value(rig_ints)},
         rig.stream);
  CHECK_BYTES(download(pinned, rig.size), bytes_of(counting(rig_ints, 1)));
}

TEST_CASE("kernels chain across every pair of devices", "[kernels]") {
  FOR_EACH_KERNEL_DEVICE();
  const std::string second = GENERATE(from_range(kernel_devices()));
  CAPTURE(second);
  const Adder a(device), b(second);
  Gate gate(a.other, {arg(a.buffer, FERRY_INOUT)});
  a.add(a.spare, a.buffer, a.stream);
  copy_all(b.buffer, a.spare, b.other);
  b.add(b.spare, b.buffer, b.stream);
  copy_all(a.buffer, b.spare, a.stream);
  gate.open();
  CHECK(download_as<int32_t>(a.buffer) == counting(rig_ints, 2));
}

TEST_CASE("a held launch keeps its kernel, its buffers and its values", "[kernels]") {
  FOR_EACH_KERNEL_DEVICE();
  Adder rig(device);
  Gate gate(rig.stream);
  uint64_t limit = rig_ints - 1;
  launch(rig.add1, rig_ints, {ferry_arg_inout(rig.spare), ferry_arg_in(rig.buffer), value(limit)},
         rig.stream);
  limit = 0;
  rig.add1.reset();
  rig.buffer.reset();
  const Buffer next = alloc(rig.ctx, rig.size, FERRY_BUFFER_ZERO);
  gate.open();
  std::vector<int32_t> expected = counting(rig_ints, 1);
  expected.back() = 0;
  CHECK(download_as<int32_t>(rig.spare) == expected);
}

TEST_CASE("a kernel keeps its context alive", "[kernels]") {
  FOR_EACH_KERNEL_DEVICE();
  const Kernel add1 = make_kernel(make_ctx(device), add1_source, "add1");
  ferry_kernel_retain(add1);
  ferry_kernel_release(add1);
  const Buffer buffer = alloc(ferry_kernel_ctx(add1), rig_ints * sizeof(int32_t), FERRY_BUFFER_ZERO);
  launch(add1, rig_ints, {ferry_arg_inout(buffer), ferry_arg_inout(buffer), value(rig_ints)}, nullptr);
  CHECK(download_as<int32_t>(buffer) == std::vector<int32_t>(rig_ints, 1));
}

TEST_CASE("many threads launch one kernel at once, each with its own arguments", "[kernels][threads]") {
  FOR_EACH_KERNEL_DEVICE();
  constexpr int rounds = 50;
  const Adder rig(device);
  std::vector<std::vector<int32_t>> results(6);
  std::vector<std::thread> threads;
  for (size_t index = 0; index < results.size(); ++index)
    threads.emplace_back([&, index] {
      const uint64_t own = 10 + index;
      const Stream stream = make_stream(rig.ctx);
      const Buffer buffer = alloc(rig.ctx, usual_block * sizeof(int32_t), FERRY_BUFFER_ZERO);
      for (int round = 0; round < rounds; ++round)
        launch(rig.add1, own, {ferry_arg_inout(buffer), ferry_arg_inout(buffer), value(own)}, stream);
      results[index] = download_as<int32_t>(buffer);
    });
  for (size_t index = 0; index < results.size(); ++index) {
    threads[index].join();
    std::vector<int32_t> expected(10 + index, rounds);
    expected.resize(usual_block);
    CHECK(results[index] == expected);
  }
}

TEST_CASE("ferry_fail poisons a launch's outputs and all that is made from them", "[kernels][poison]") {
  FOR_EACH_KERNEL_DEVICE();
  const Adder rig(device);
  const Kernel copy = make_kernel(rig.ctx, copy_bytes_source, "copy_bytes");
  const Buffer last = alloc(rig.ctx, rig.size);
  const auto copy_with = [&](int32_t code) {
    launch(copy, rig.size,
           {ferry_arg_out(rig.spare), ferry_arg_in(rig.buffer), value(uint64_t{rig.size}), value(code)},
           rig.stream);
    rig.add(last, rig.spare, rig.other);
  };
  copy_with(-42);
  int32_t got = 0;
  CHECK_STATUS(ferry_buffer_read(&got, last, 0, sizeof got), FERRY_ERR_KERNEL);
  CHECK_LAST_ERROR("\"copy_bytes\"");
  CHECK_LAST_ERROR("ferry_fail(-42)");
  CHECK_STATUS(ferry_stream_sync(rig.stream), FERRY_ERR_KERNEL);
  CHECK_STATUS(ferry_stream_sync(rig.other), FERRY_ERR_KERNEL);
  CHECK(download_as<int32_t>(rig.buffer) == counting(rig_ints));

  copy_with(0);
  CHECK(download_as<int32_t>(last) == counting(rig_ints, 1));
  CHECK_OK(ferry_ctx_sync(rig.ctx));
}

TEST_CASE("host memory that a failed kernel was to write is not sent on as good", "[kernels][poison]") {
  FOR_EACH_KERNEL_DEVICE();
  std::vector<int32_t> memory(rig_ints);
  const Adder rig(device);
  const Kernel copy = make_kernel(rig.ctx, copy_bytes_source, "copy_bytes");
  launch(copy, rig.size,
         {host(memory, FERRY_OUT), ferry_arg_in(rig.buffer), value(uint64_t{rig.size}), value(7)},
         rig.stream);
  const bool ended_first = GENERATE(false, true);
  if (ended_first)
    CHECK(eventually([&] { return pending(rig.stream) == 0; }));
  launch(rig.add1, rig_ints, {ferry_arg_out(rig.spare), host(memory, FERRY_IN), value(rig_ints)},
         GENERATE(false, true) ? rig.other : rig.stream);
  CHECK_OK(ferry_buffer_write_async(rig.buffer, 0, memory.data(), rig.size, rig.stream));
  CHECK_STATUS(ferry_buffer_sync(rig.spare, 0, 1, FERRY_IN), FERRY_ERR_KERNEL);
  CHECK_STATUS(ferry_buffer_sync(rig.buffer, 0, 1, FERRY_IN), FERRY_ERR_KERNEL);
}
