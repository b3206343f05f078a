// What a kernel can be given.
#include "conformance/fixtures.hpp"
#include "support/checks.hpp"
#include "support/kernels.hpp"

using namespace ferry::test;

namespace {

constexpr uint64_t int_count = 100;
constexpr size_t int_bytes = int_count * sizeof(int32_t);

/// One thread works through the elements, so it must see what it has written through the other pointer.
constexpr const char *running_source = R"(
FERRY_KERNEL void running(FERRY_GLOBAL int32_t *const dst, FERRY_GLOBAL const int32_t src[], uint64_t n) {
  for (uint64_t i = 0; i < n && ferry_global_id(0) == 0; ++i) dst[i] = src[i] + 1;
})";

/// As add1, but the text does not show which parameters are pointers.
constexpr const char *hidden_source = R"(
#define PARAMETERS FERRY_GLOBAL int32_t *dst, FERRY_GLOBAL const int32_t *src, uint64_t n
FERRY_KERNEL void add1(PARAMETERS) {
  uint64_t i = ferry_global_id(0);
  if (i < n) dst[i] = src[i] + 1;
})";

} // namespace

TEST_CASE("a buffer argument may start at any element", "[kernels]") {
  FOR_EACH_KERNEL_DEVICE();
  const Rig rig(device);
  const Kernel add1 = make_kernel(rig.ctx, GENERATE(as<const char *>(), add1_source, hidden_source), "add1");
  const Bytes before = bytes_of(counting(rig.size / sizeof(int32_t)));
  for (const size_t to : {0, 4, 128, 1020}) {
    for (const size_t from : {1500, 2048}) {
      CAPTURE(to, from);
      upload(rig.buffer, before);
      const Buffer source = view(rig.buffer, from - 4, int_bytes + 4, FERRY_BUFFER_READ_ONLY);
      launch(add1, int_count,
             {arg(rig.buffer, FERRY_OUT, to, int_bytes), arg(source, FERRY_IN, 4), value(int_count)},
             rig.stream);
      CHECK_BYTES(download(rig.buffer),
                  patched(before, to, bytes_of(counting(int_count, int32_t(from / 4 + 1)))));
    }
  }
}

TEST_CASE("every kind of buffer is an argument", "[kernels]") {
  FOR_EACH_KERNEL_DEVICE();
  const Rig rig(device);
  const Kernel copy = make_kernel(rig.ctx, copy_bytes_source, "copy_bytes");
  for (const Kind to : all_kinds) {
    for (const Kind from : all_kinds) {
      CAPTURE(to, from);
      const Buffer dst = make_buffer(rig.ctx, to, pattern(int_count, 1));
      const Buffer src = make_buffer(rig.ctx, from, pattern(int_count, 2));
      launch(copy, 50, {arg(dst, FERRY_OUT, 3, 50), arg(src, FERRY_IN, 7), value(uint64_t{50}), value(0)},
             rig.stream);
      CHECK_BYTES(download(dst), patched(pattern(int_count, 1), 3, slice(pattern(int_count, 2), 7, 50)));
    }
  }
}

TEST_CASE("host arguments are sent and written back in stream order", "[kernels]") {
  FOR_EACH_KERNEL_DEVICE();
  std::vector<int32_t> in(int_count), middle(int_count), out(int_count + 1, -1);
  const Rig rig(device);
  const Kernel add1 = make_kernel(rig.ctx, add1_source, "add1");
  Gate gate(rig.stream);
  launch(add1, int_count, {host(middle, FERRY_OUT), host(in, FERRY_IN), value(int_count)}, rig.stream);
  // On another stream: the memory's address orders them.
  launch(add1, int_count, {host(out, FERRY_INOUT), host(middle, FERRY_IN), value(int_count)}, rig.other);
  CHECK(is_held(rig.other));
  CHECK(pending(rig.stream) == 2); // The gate, and the launch with its copies.
  const std::vector<int32_t> late = counting(int_count, 5);
  std::copy(late.begin(), late.end(), in.begin());
  gate.open();
  CHECK_OK(ferry_stream_sync(rig.other));
  CHECK(in == late);
  CHECK(middle == counting(int_count, 6));
  CHECK(out.back() == -1);
  out.pop_back();
  CHECK(out == counting(int_count, 7));
}

TEST_CASE("a host argument inside a pinned buffer is ordered as that buffer", "[kernels]") {
  FOR_EACH_KERNEL_DEVICE();
  const Rig rig(device, int_bytes);
  const Kernel add1 = make_kernel(rig.ctx, add1_source, "add1");
  const Buffer pinned = alloc(rig.ctx, int_bytes, FERRY_BUFFER_PINNED);
  const ferry_arg memory = ferry_arg_host(host_pointer(pinned), int_bytes, FERRY_INOUT);
  upload(rig.buffer, bytes_of(counting(int_count)));
  Gate gate(rig.other);
  copy_all(pinned, rig.buffer, rig.other);
  launch(add1, int_count, {memory, ferry_arg_in(pinned), value(int_count)}, rig.stream);
  gate.open();
  CHECK(download_as<int32_t>(pinned) == counting(int_count, 1));
}

TEST_CASE("arguments that overlap are one piece of memory", "[kernels]") {
  FOR_EACH_KERNEL_DEVICE();
  std::vector<int32_t> memory(int_count + 1, 10);
  const Rig rig(device, int_bytes + 4);
  const Kernel running = make_kernel(rig.ctx, running_source, "running");

  upload(rig.buffer, bytes_of(memory));
  launch(running, 1,
         {arg(rig.buffer, FERRY_OUT, 4), arg(rig.buffer, FERRY_IN, 0, int_bytes), value(int_count)},
         rig.stream);
  CHECK(download_as<int32_t>(rig.buffer) == counting(int_count + 1, 10));

  launch(running, 1,
         {ferry_arg_host(&memory[1], int_bytes, FERRY_OUT),
          ferry_arg_host(memory.data(), int_bytes, FERRY_IN), value(int_count)},
         rig.stream);
  launch(running, 1, {host(memory, FERRY_OUT), host(memory, FERRY_IN), value(int_count + 1)}, rig.stream);
  CHECK_OK(ferry_stream_sync(rig.stream));
  CHECK(memory == counting(int_count + 1, 11));
}

TEST_CASE("values of every width, structs and empty memory reach the kernel", "[kernels]") {
  FOR_EACH_KERNEL_DEVICE();
  struct Pair {
    int8_t small;
    double large;
  };
  const Rig rig(device, 9 * sizeof(double));
  if (!has_extension(rig.ctx, "cl_khr_fp64"))
    return;
  const Kernel kernel = make_kernel(rig.ctx, R"(
    struct pair { int8_t small; double large; };
    typedef FERRY_GLOBAL int32_t *pointer;
    FERRY_KERNEL void values(int8_t a, FERRY_GLOBAL double *restrict out, uint16_t b, float c, const int64_t d,
                             struct pair e, FERRY_GLOBAL float *none, pointer empty, double f) {
      if (ferry_global_id(0) != 0) return;
      out[0] = a; out[1] = b; out[2] = c; out[3] = d; out[4] = e.small; out[5] = e.large;
      out[6] = none == 0; out[7] = empty == 0; out[8] = f;
    })",
                                    "values");
  launch(kernel, 1,
         {value(int8_t{-3}), ferry_arg_out(rig.buffer), value(uint16_t{60000}), value(0.5F),
          value(-(int64_t{1} << 40)), value(Pair{-7, 1e100}), ferry_arg_host(nullptr, 0, FERRY_INOUT),
          arg(rig.spare, FERRY_OUT, rig.size, 0), value(0.25)},
         rig.stream);
  CHECK(download_as<double>(rig.buffer) ==
        std::vector<double>{-3, 60000, 0.5, -0x1p40, -7, 1e100, 1, 1, 0.25});
}

TEST_CASE("a large host argument passes through whole", "[kernels]") {
  FOR_EACH_KERNEL_DEVICE();
  std::vector<int32_t> memory = counting(large_size / sizeof(int32_t)), expected = memory;
  const Rig rig(device);
  const Kernel add1 = make_kernel(rig.ctx, add1_source, "add1");
  launch(add1, int_count, {host(memory, FERRY_INOUT), host(memory, FERRY_IN), value(int_count)}, rig.stream);
  CHECK_OK(ferry_stream_sync(rig.stream));
  std::copy_n(counting(int_count, 1).begin(), int_count, expected.begin());
  CHECK_BYTES(bytes_of(memory), bytes_of(expected));
}
