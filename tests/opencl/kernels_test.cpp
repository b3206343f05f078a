// Kernels where OpenCL differs: offsets, binaries and parameters that only the platform understands.
#include "fixture.hpp"
#include "support/kernels.hpp"

namespace {

constexpr uint64_t count = 100;
constexpr size_t bytes = count * sizeof(int32_t);

constexpr const char *native_add1 = R"(
kernel void add1(global int *dst, global const int *src, ulong n) {
  if (get_global_id(0) < n) dst[get_global_id(0)] = src[get_global_id(0)] + 1;
})";

Kernel native(ferry_ctx *ctx, const char *text, const char *entry) {
  return make_kernel(ctx, text, entry, {}, FERRY_SOURCE_NATIVE);
}

/// What a user would have saved from a build of their own.
std::string binary_of(const char *text) {
  cl_platform_id platform = nullptr;
  cl_device_id device = nullptr;
  REQUIRE(clGetPlatformIDs(1, &platform, nullptr) == CL_SUCCESS);
  REQUIRE(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, nullptr) == CL_SUCCESS);
  cl_context context = clCreateContext(nullptr, 1, &device, nullptr, nullptr, nullptr);
  cl_program program = clCreateProgramWithSource(context, 1, &text, nullptr, nullptr);
  CHECK(clBuildProgram(program, 1, &device, "", nullptr, nullptr) == CL_SUCCESS);
  size_t size = 0;
  CHECK(clGetProgramInfo(program, CL_PROGRAM_BINARY_SIZES, sizeof size, &size, nullptr) == CL_SUCCESS);
  std::string binary(size, '\0');
  char *room = binary.data();
  CHECK(clGetProgramInfo(program, CL_PROGRAM_BINARIES, sizeof room, &room, nullptr) == CL_SUCCESS);
  clReleaseProgram(program);
  clReleaseContext(context);
  return binary;
}

} // namespace

LAYER_TEST("an offset costs a portable kernel nothing, and a native one a sub-buffer or a copy") {
  const auto [portable, offset, sub_buffers, copies] = GENERATE(table<bool, size_t, uint64_t, uint64_t>(
      {{true, 4, 0, 0}, {false, 0, 0, 0}, {false, 1024, 1, 0}, {false, 4, 0, 1}}));
  CAPTURE(portable, offset);
  const Rig rig("opencl:0");
  const Kernel add1 =
      portable ? make_kernel(rig.ctx, add1_source, "add1") : native(rig.ctx, native_add1, "add1");
  upload(rig.buffer, bytes_of(counting(count)));
  CHECK_OK(ferry_ctx_sync(rig.ctx));
  ferry_cl_reset_counts();
  launch(add1, count, {arg(rig.spare, FERRY_OUT, offset, bytes), ferry_arg_in(rig.buffer), value(count)},
         rig.stream);
  CHECK(ferry_cl_calls("clCreateSubBuffer") == sub_buffers);
  CHECK(stats().transfers == copies);
  CHECK_BYTES(download(rig.spare), patched(rig.all(0), offset, bytes_of(counting(count, 1))));
}

LAYER_TEST("only arguments that have changed are set again, and all after a buffer is freed") {
  const Rig rig("opencl:0", bytes);
  const Kernel add1 = native(rig.ctx, native_add1, "add1");
  const auto calls_to_launch = [&](uint64_t limit) {
    ferry_cl_reset_counts();
    launch(add1, count, {ferry_arg_inout(rig.buffer), ferry_arg_inout(rig.buffer), value(limit)}, rig.stream);
    return ferry_cl_calls("clSetKernelArg");
  };
  CHECK(calls_to_launch(count) == 3);
  CHECK(calls_to_launch(count) == 0);
  CHECK(calls_to_launch(0) == 1);
  alloc(rig.ctx, MiB).reset();
  CHECK_OK(ferry_ctx_trim(rig.ctx));
  CHECK(calls_to_launch(0) == 3);
  CHECK(download_as<int32_t>(rig.buffer) == std::vector<int32_t>(count, 2));
}

LAYER_TEST("a native kernel's overlapping arguments share their scratch memory, or are refused") {
  const Rig rig("opencl:0");
  const Kernel add1 = native(rig.ctx, native_add1, "add1");
  launch(add1, count, {arg(rig.buffer, FERRY_OUT, 4, bytes), arg(rig.buffer, FERRY_IN, 4), value(count)},
         rig.stream);
  const Bytes expected = patched(rig.all(0), 4, bytes_of(std::vector<int32_t>(count, 1)));
  CHECK_BYTES(download(rig.buffer), expected);

  CHECK_STATUS(try_launch(add1, count,
                          {arg(rig.buffer, FERRY_OUT, 8), arg(rig.buffer, FERRY_IN, 4), value(count)},
                          rig.stream),
               FERRY_ERR_UNSUPPORTED);
  CHECK_LAST_ERROR("args[1] and args[0] overlap");
  CHECK_BYTES(download(rig.buffer), expected);
}

LAYER_TEST("the platform's binary runs, and its entry and its number of arguments are checked") {
  const Rig rig("opencl:0", bytes);
  const std::string binary = binary_of(native_add1);
  const Kernel add1 = make_kernel(rig.ctx, binary, "add1", {}, FERRY_SOURCE_BINARY);
  CHECK_STATUS(try_launch(add1, count, {ferry_arg_out(rig.spare)}, rig.stream), FERRY_ERR_INVALID);
  CHECK_LAST_ERROR("takes 3 arguments");
  launch(add1, count, {ferry_arg_out(rig.spare), ferry_arg_in(rig.buffer), value(count)}, rig.stream);
  CHECK(download_as<int32_t>(rig.spare) == std::vector<int32_t>(count, 1));

  CHECK_STATUS(try_make_kernel(rig.ctx, binary, "add2", Kernel().out(), {}, FERRY_SOURCE_BINARY),
               FERRY_ERR_INVALID);
  CHECK_LAST_ERROR("it has add1");

  const std::array<uint32_t, 6> words{0x07230203, 0x10000, 0, 1, 0, 0x10038}; // A header and OpFunctionEnd.
  const auto make_spirv = [&](size_t size) {
    return try_make_kernel(rig.ctx, {reinterpret_cast<const char *>(words.data()), size}, "add1",
                           Kernel().out(), {}, FERRY_SOURCE_BINARY);
  };
  for (const size_t size : {4, 20, 22})
    CHECK_STATUS(make_spirv(size), FERRY_ERR_COMPILE);
  CHECK_STATUS(make_spirv(sizeof words), FERRY_ERR_UNSUPPORTED);
  CHECK_LAST_ERROR("does not take SPIR-V");
}

LAYER_TEST("what a native kernel demands is checked before it is queued") {
  const Rig rig("opencl:0");
  const Kernel picky = native(rig.ctx, R"(
    kernel __attribute__((reqd_work_group_size(64, 1, 1))) void picky(global float *out, float3 v) {
      out[get_global_id(0)] = v.z;
    })",
                              "picky");
  const std::array<float, 4> v{1, 2, 3, 4};
  const Gate gate(rig.stream);
  CHECK_STATUS(try_launch(picky, 1, {ferry_arg_out(rig.buffer), ferry_arg_value(v.data(), 12)}, rig.stream),
               FERRY_ERR_INVALID);
  CHECK_LAST_ERROR("12 bytes, but that parameter has 16");
  const ferry_grid small = ferry_grid_for(1, 32);
  const ferry_arg args[] = {ferry_arg_out(rig.buffer), value(v)};
  CHECK_STATUS(ferry_kernel_launch(picky, &small, args, 2, rig.stream), FERRY_ERR_INVALID);
  CHECK_LAST_ERROR("requires blocks of 64 x 1 x 1");
  launch(picky, 1, {args[0], args[1]}, rig.other);
  CHECK(download_as<float>(rig.buffer)[63] == 3);

  CHECK_STATUS(try_make_kernel(rig.ctx, "kernel void draw(read_only image2d_t image) {}", "draw",
                               Kernel().out(), {}, FERRY_SOURCE_NATIVE),
               FERRY_ERR_UNSUPPORTED);
  CHECK_LAST_ERROR("image2d_t");
}
