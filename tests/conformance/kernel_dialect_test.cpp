// The portable dialect means the same on every driver.
#include "conformance/fixtures.hpp"
#include "support/checks.hpp"
#include "support/kernels.hpp"

#include <cmath>
#include <set>

using namespace ferry::test;

TEST_CASE("each thread of a grid in three dimensions knows where it is", "[kernels]") {
  FOR_EACH_KERNEL_DEVICE();
  const ferry_grid grid{sizeof grid, {5, 3, 4}, {4, 3, 2}, 0};
  std::vector<uint32_t> expected;
  for (uint32_t z = 0; z < 8; ++z)
    for (uint32_t y = 0; y < 9; ++y)
      for (uint32_t x = 0; x < 20; ++x)
        for (const auto &[at, axis] : {std::pair{x, 0}, {y, 1}, {z, 2}})
          expected.insert(expected.end(), {at, at % grid.threads[axis], at / grid.threads[axis],
                                           grid.threads[axis], uint32_t(grid.blocks[axis])});
  const Rig rig(device, expected.size() * sizeof(uint32_t));
  const Kernel kernel = make_kernel(rig.ctx, R"(
    FERRY_FUNCTION uint64_t extent(int d) { return ferry_block_size(d) * ferry_block_count(d); }
    FERRY_KERNEL void where(FERRY_GLOBAL uint32_t *out) {
      out += 15 * (ferry_global_id(0) + extent(0) * (ferry_global_id(1) + extent(1) * ferry_global_id(2)));
      for (int d = 0; d < 3; ++d, out += 5) {
        out[0] = ferry_global_id(d); out[1] = ferry_local_id(d); out[2] = ferry_block_id(d);
        out[3] = ferry_block_size(d); out[4] = ferry_block_count(d);
      }
    })",
                                    "where");
  const ferry_arg out = ferry_arg_out(rig.buffer);
  CHECK_OK(ferry_kernel_launch(kernel, &grid, &out, 1, rig.stream));
  CHECK_BYTES(download(rig.buffer), bytes_of(expected));
}

TEST_CASE("a position may be asked for in a dimension that is chosen at run time", "[kernels]") {
  FOR_EACH_KERNEL_DEVICE();
  const Rig rig(device, 5 * sizeof(uint32_t));
  const Kernel kernel = make_kernel(rig.ctx, R"(
    FERRY_KERNEL void last(FERRY_GLOBAL uint32_t *out, uint32_t d) {
      if (ferry_global_id(0) != 19 || ferry_global_id(1) != 8 || ferry_global_id(2) != 7) return;
      out[0] = ferry_global_id(d); out[1] = ferry_local_id(d); out[2] = ferry_block_id(d);
      out[3] = ferry_block_size(d); out[4] = ferry_block_count(d);
    })",
                                    "last");
  const ferry_grid grid{sizeof grid, {5, 3, 4}, {4, 3, 2}, 0};
  for (uint32_t axis = 0; axis < 3; ++axis) {
    const ferry_arg args[] = {ferry_arg_out(rig.buffer), value(axis)};
    CHECK_OK(ferry_kernel_launch(kernel, &grid, args, 2, rig.stream));
    const uint32_t blocks = grid.blocks[axis], threads = grid.threads[axis];
    CHECK(download_as<uint32_t>(rig.buffer) ==
          std::vector{blocks * threads - 1, threads - 1, blocks - 1, threads, blocks});
  }
}

TEST_CASE("each thread runs once in a kernel that asks only for its global position", "[kernels]") {
  FOR_EACH_KERNEL_DEVICE();
  const ferry_grid grid{sizeof grid, {7, 11, 3}, {4, 3, 2}, 0};
  const Rig rig(device, sizeof(int32_t) * 28 * 33 * 6);
  const Kernel kernel = make_kernel(rig.ctx, R"(
    FERRY_KERNEL void number(FERRY_GLOBAL int32_t out[][33][28]) {
      const uint64_t x = ferry_global_id(0), y = ferry_global_id(1), z = ferry_global_id(2);
      out[z][y][x] += x + 28 * (y + 33 * z);
    })",
                                    "number");
  const ferry_arg out = ferry_arg_inout(rig.buffer);
  CHECK_OK(ferry_kernel_launch(kernel, &grid, &out, 1, rig.stream));
  CHECK_BYTES(download(rig.buffer), bytes_of(counting(rig.size / sizeof(int32_t))));
}

TEST_CASE("a block cooperates through shared memory and barriers", "[kernels]") {
  FOR_EACH_KERNEL_DEVICE();
  constexpr uint64_t blocks = 7;
  const Rig rig(device, blocks * 256 * sizeof(int32_t));
  // The second option makes the host switch threads as it does on processors other than x86-64.
  const Kernel kernel = make_kernel(rig.ctx, R"(
    FERRY_FUNCTION void wait_for_all(void) { ferry_barrier(); }
    FERRY_KERNEL void scan(FERRY_GLOBAL int32_t *data) {
      FERRY_SHARED int32_t sums[256];
      const uint32_t own = ferry_local_id(0);
      sums[own] = data[ferry_global_id(0)];
      for (uint32_t step = 1; step < ferry_block_size(0); step *= 2) {
        wait_for_all();
        const int32_t earlier = own >= step ? sums[own - step] : 0;
        wait_for_all();
        sums[own] += earlier;
      }
      data[ferry_global_id(0)] = sums[own];
    })",
                                    "scan", {device == "host" ? GENERATE("", "-Wp,-DFERRY_UCONTEXT") : ""});
  uint32_t most = 0;
  CHECK_OK(ferry_kernel_get_max_threads(kernel, &most));
  for (const uint32_t threads : {3U, std::min(most, 256U)}) {
    std::vector<int32_t> data = counting(rig.size / sizeof(int32_t));
    upload(rig.buffer, bytes_of(data));
    const ferry_grid grid = ferry_grid_for(blocks * threads, threads);
    const ferry_arg argument = ferry_arg_inout(rig.buffer);
    CHECK_OK(ferry_kernel_launch(kernel, &grid, &argument, 1, rig.stream));
    for (size_t at = 0; at < blocks * threads; ++at)
      data[at] += at % threads == 0 ? 0 : data[at - 1];
    CHECK_BYTES(download(rig.buffer), bytes_of(data));
  }
}

TEST_CASE("atomic additions lose nothing, and return the value before", "[kernels]") {
  FOR_EACH_KERNEL_DEVICE();
  constexpr uint64_t threads = 50 * uint64_t{usual_block};
  std::vector<uint32_t> u32(1), tickets(threads);
  std::vector<int32_t> i32(1);
  std::vector<uint64_t> u64(1);
  std::vector<float> f32(1);
  const Rig rig(device);
  const bool wide = has_extension(rig.ctx, "cl_khr_int64_base_atomics");
  const Kernel kernel = make_kernel(rig.ctx, R"(
    FERRY_KERNEL void tally(FERRY_GLOBAL uint32_t *tickets, FERRY_GLOBAL uint32_t *u32, FERRY_GLOBAL int32_t *i32,
                            FERRY_GLOBAL uint64_t *u64, FERRY_GLOBAL float *f32) {
      FERRY_SHARED float part[1];
      FERRY_SHARED int32_t down[1];
      if (ferry_local_id(0) == 0) part[0] = down[0] = 0;
      ferry_barrier();
      tickets[ferry_global_id(0)] = ferry_atomic_add_u32(u32, 1);
    #if WIDE
      ferry_atomic_add_u64(u64, (uint64_t)1 << 33);
    #endif
      ferry_atomic_add_i32(down, -2);
      ferry_atomic_add_f32(part, 0.5f);
      ferry_barrier();
      if (ferry_local_id(0) == 0) ferry_atomic_add_f32(f32, part[0]), ferry_atomic_add_i32(i32, down[0]);
    })",
                                    "tally", {wide ? "-DWIDE=1" : "-DWIDE=0"});
  launch(kernel, threads, {host(tickets, FERRY_OUT), host(u32, 0), host(i32, 0), host(u64, 0), host(f32, 0)},
         rig.stream);
  CHECK_OK(ferry_stream_sync(rig.stream));
  CHECK(std::set(tickets.begin(), tickets.end()).size() == threads);
  CHECK(u32[0] == threads);
  CHECK(i32[0] == -2 * int32_t{threads});
  CHECK(u64[0] == (wide ? threads << 33 : 0));
  CHECK(f32[0] == threads * 0.5F);
}

TEST_CASE("the maths functions keep their argument's precision", "[kernels]") {
  FOR_EACH_KERNEL_DEVICE();
  const bool single = GENERATE(true, false);
  const double x = 2.75;
  const std::vector<double> expected{
      std::sqrt(x), std::exp(x), std::log(x), std::sin(x), std::cos(x), std::pow(x, x),     x,
      x * x + x,    2,           1,           x,           -5,          single ? 4.0 : 8.0, 1};
  const Rig rig(device, expected.size() * sizeof(double));
  if (!has_extension(rig.ctx, "cl_khr_fp64"))
    return;
  const Kernel kernel = make_kernel(rig.ctx, R"(
    FERRY_KERNEL void maths(FERRY_GLOBAL double *out, double given) {
      const T x = given;
      int32_t calls = 0;
      if (ferry_global_id(0) != 0) return;
      out[0] = sqrt(x); out[1] = exp(x); out[2] = log(x); out[3] = sin(x); out[4] = cos(x);
      out[5] = pow(x, x); out[6] = fabs(-x); out[7] = fma(x, x, x); out[8] = floor(x);
      out[9] = min(x, ++calls); out[10] = max(min(x, 9), out[9]); out[11] = min((int64_t)-5, 3);
      out[12] = sizeof(sqrt(x)); out[13] = calls;
    })",
                                    "maths", {single ? "-DT=float" : "-DT=double"});
  launch(kernel, 1, {ferry_arg_out(rig.buffer), value(x)}, rig.stream);
  const std::vector<double> got = download_as<double>(rig.buffer);
  for (size_t index = 0; index < got.size(); ++index) {
    CAPTURE(single, index, got[index]);
    CHECK(std::abs(got[index] / expected[index] - 1) < (single ? 1e-5 : 1e-14));
  }
}

TEST_CASE("ferry_fail works from helpers, macros and generated kernels", "[kernels]") {
  FOR_EACH_KERNEL_DEVICE();
  const Rig rig(device);
  const char *const source = R"(
    #define REQUIRE(condition, code) if (!(condition)) ferry_fail(code)
    FERRY_FUNCTION int32_t checked(int32_t x);
    FERRY_FUNCTION void give_up(void) { ferry_fail(1); }
    FERRY_FUNCTION int32_t twice(int32_t x) { return 2 * checked(x); }
    FERRY_FUNCTION int32_t checked(int32_t x) { REQUIRE(x >= 0, x); return x; }
    FERRY_KERNEL void through_helpers(int32_t x) { if (twice(x) == 2) give_up(); }
    #define KERNEL(name) FERRY_KERNEL void made_##name() { REQUIRE(0, 9); }
    KERNEL(by_macro)
    FERRY_KERNEL void innocent(void) { /* ferry_fail(3) */ })";
  const auto outcome = [&](const char *entry, const std::vector<ferry_arg> &args) -> std::string {
    launch(make_kernel(rig.ctx, source, entry), 1, args, rig.stream);
    return ferry_stream_sync(rig.stream) == FERRY_ERR_KERNEL ? ferry_last_error() : "no failure";
  };
  CHECK_CONTAINS(outcome("through_helpers", {value(-8)}), "ferry_fail(-8)");
  CHECK_CONTAINS(outcome("through_helpers", {value(1)}), "ferry_fail(1)");
  CHECK_CONTAINS(outcome("through_helpers", {value(2)}), "no failure");
  CHECK_CONTAINS(outcome("made_by_macro", {}), "ferry_fail(9)");
  CHECK_CONTAINS(outcome("innocent", {}), "no failure");
}

TEST_CASE("routines may have names that one language or another has taken", "[kernels]") {
  FOR_EACH_KERNEL_DEVICE();
  const Rig rig(device, sizeof(float));
  const Kernel kernel = make_kernel(rig.ctx, R"(
    FERRY_FUNCTION float clamp(float x, float low, float high) { return x + low + high; }
    FERRY_FUNCTION float rsqrtf(float x) { return 10 * x; }
    FERRY_FUNCTION float min(float x) { return x - 1; }
    FERRY_FUNCTION float sqrtf(float x) { return sqrt(x); }
    FERRY_FUNCTION uint64_t get_global_id(int d) { return ferry_global_id(d); }
    FERRY_FUNCTION void barrier(void) { ferry_barrier(); }
    typedef struct { float half, new; } float2;
    FERRY_KERNEL void dot(FERRY_GLOBAL float *global) {
      const float2 local = {sqrtf(1), 2};
      barrier();
      if (get_global_id(0) == 0) *global = min(rsqrtf(clamp(local.half, local.new, 3)));
    })",
                                    "dot");
  launch(kernel, 1, {ferry_arg_out(rig.buffer)}, rig.stream);
  CHECK(download_as<float>(rig.buffer)[0] == 59);
}

TEST_CASE("constants, long long, mixed maths and pointers to shared memory are portable", "[kernels]") {
  FOR_EACH_KERNEL_DEVICE();
  const Rig rig(device, 4 * sizeof(uint64_t));
  const Kernel kernel = make_kernel(rig.ctx, R"(
    FERRY_CONSTANT int32_t table[] = {3, 5, 7};
    FERRY_FUNCTION void put(FERRY_SHARED int32_t room[], const FERRY_SHARED int32_t *unused, int32_t x) { *room = x; }
    FERRY_KERNEL void mixed(FERRY_GLOBAL unsigned long long *out, size_t n) {
      FERRY_SHARED int32_t all[64];
      FERRY_SHARED int32_t *own = all + ferry_local_id(0);
      ferry_barrier();
      put(own, own, table[ferry_local_id(0) % 3]);
      ferry_barrier();
      if (ferry_local_id(0) != 0) return;
      out[0] = all[0] + all[1] + all[2];
      out[1] = (n * GOLDEN) >> 58;
      out[2] = (uint64_t)-1 == ~0ULL ? sizeof(long long) : 0;
      out[3] = pow(3.0f, 2.0) + sqrt(n) + fma(2.0f, 2, 1.5);
    })",
                                    "mixed", {"-DGOLDEN=0x9E3779B97F4A7C15ull"});
  launch(kernel, 1, {ferry_arg_out(rig.buffer), value(size_t{16})}, rig.stream);
  CHECK(download_as<uint64_t>(rig.buffer) ==
        std::vector<uint64_t>{15, (16 * 0x9E3779B97F4A7C15U) >> 58, 8, 18});
}

TEST_CASE("a source compiles however it was saved, and with definitions", "[kernels]") {
  FOR_EACH_KERNEL_DEVICE();
  const Rig rig(device, sizeof(int32_t));
  const std::string source =
      "\xEF\xBB\xBF#define SUM (A + \\\r\n B + C)\r\n// caf\xC3\xA9\r\n"
      "FERRY_KERNEL void sum(FERRY_GLOBAL TYPE *out) {\r\n  *out = SUM;\r\n} // no newline";
  const Kernel kernel = make_kernel(rig.ctx, source + '\0', "sum",
                                    {"-DA", "-D", "B=20", "-DC=(100 * 3)", "-DTYPE=unsigned int"});
  const ferry_grid grid = ferry_grid_for(1, 1);
  const ferry_arg out = ferry_arg_out(rig.buffer);
  CHECK_OK(ferry_kernel_launch(kernel, &grid, &out, 1, nullptr));
  CHECK(download_as<int32_t>(rig.buffer)[0] == 321);
}

TEST_CASE("a native kernel has dynamic shared memory, where there are native kernels", "[kernels]") {
  FOR_EACH_KERNEL_DEVICE();
  const Rig rig(device, (usual_block + 1) * sizeof(int32_t));
  const bool cuda = driver_of(device) == "cuda";
  const char *const source = cuda ? R"(
    __global__ void reverse(int *data, int add) {
      extern __shared__ int room[];
      room[threadIdx.x] = data[threadIdx.x];
      __syncthreads();
      data[threadIdx.x] = room[blockDim.x - 1 - threadIdx.x] + add;
    })"
                                  : R"(
    __kernel void reverse(__global int *data, __local int *room, int add) {
      room[get_local_id(0)] = data[get_local_id(0)];
      barrier(CLK_LOCAL_MEM_FENCE);
      data[get_local_id(0)] = room[get_local_size(0) - 1 - get_local_id(0)] + add;
    })";
  Kernel kernel;
  const ferry_status status =
      try_make_kernel(rig.ctx, source, "reverse", kernel.out(), {}, FERRY_SOURCE_NATIVE);
  if (driver_of(device) != "opencl" && device_info(rig.ctx).is_gpu == 0) {
    CHECK_STATUS(status, FERRY_ERR_UNSUPPORTED);
    CHECK_LAST_ERROR("FERRY_SOURCE_PORTABLE");
    return;
  }
  REQUIRE_OK(status);
  upload(rig.buffer, bytes_of(counting(usual_block + 1)));
  ferry_grid grid = ferry_grid_for(usual_block, usual_block);
  grid.shared_bytes = usual_block * sizeof(int32_t);
  const int32_t add = 1000;
  const ferry_arg args[] = {arg(rig.buffer, FERRY_INOUT, sizeof(int32_t)), value(add)};
  CHECK_OK(ferry_kernel_launch(kernel, &grid, args, 2, rig.stream));
  std::vector<int32_t> expected = counting(usual_block, add + 1);
  expected.push_back(0);
  CHECK(download_as<int32_t>(rig.buffer) == std::vector(expected.rbegin(), expected.rend()));

  grid.shared_bytes = UINT32_MAX;
  CHECK_STATUS(ferry_kernel_launch(kernel, &grid, args, 2, rig.stream), FERRY_ERR_INVALID);
  CHECK_LAST_ERROR("shared_bytes is 4294967295");
}
