// The packet and the argument block of a launch, against the code object's metadata as comgr reads it.
#include "kernel_fixture.hpp"

namespace {

template <class Value>
std::string text_of(const Value &value) {
  return {reinterpret_cast<const char *>(&value), sizeof value};
}

Launch run(const Rig &rig, ferry_kernel *kernel, const ferry_grid &grid, const std::vector<ferry_arg> &args) {
  REQUIRE_OK(try_launch(kernel, grid, args, rig.stream));
  REQUIRE_OK(ferry_stream_sync(rig.stream));
  return only_launch();
}

/// By kind, without "hidden_".
std::map<std::string, uint64_t> hidden_arguments(const Launch &launch) {
  std::map<std::string, uint64_t> hidden;
  for (size_t index = 0; index < launch.kernel.arguments.size(); ++index)
    if (const std::string kind = launch.kernel.arguments[index].text(".value_kind");
        kind.starts_with("hidden_"))
      hidden[kind.substr(7)] |= number_at(launch, index);
  return hidden;
}

uint32_t max_threads(ferry_kernel *kernel) {
  uint32_t threads = 0;
  must(ferry_kernel_get_max_threads(kernel, &threads));
  return threads;
}

} // namespace

HSA_TEST("values, structs, buffers at offsets and null lie where the metadata says") {
  const Loaded rig("hsa:0");
  const std::string text = R"(
    struct Mixed { char tag; double weight; short steps[3]; };
    kernel void k(char small, global int *out, short medium, struct Mixed mixed, global const uchar *in,
                  float4 wide, global int *nothing, constant uchar *table, long large) {
      *out = small + medium + mixed.tag + *in + wide.y + (nothing != 0) + *table + large;
    })";
  const bool binary = GENERATE(false, true);
  const GpuKernel kernel = binary ? make(rig.ctx, FERRY_SOURCE_BINARY, code_object(rig.ctx, text))
                                  : make(rig.ctx, FERRY_SOURCE_NATIVE, text);
  const Bytes mixed = pattern(24, 2), wide = pattern(16, 3);
  const int8_t small = -3;
  const int16_t medium = 0x1234;
  const int64_t large = -0x123456789abcdef;
  upload(rig.spare, pattern(rig.size, 4));
  const Launch launch =
      run(rig, kernel, one_block,
          {ferry_arg_value(&small, 1), ferry_arg_range(rig.spare, 12, 4, FERRY_OUT),
           ferry_arg_value(&medium, 2), ferry_arg_value(mixed.data(), 24),
           ferry_arg_range(rig.buffer, 1001, 64, FERRY_IN), ferry_arg_value(wide.data(), 16),
           ferry_arg_host(nullptr, 0, FERRY_INOUT), ferry_arg_in(rig.buffer), ferry_arg_value(&large, 8)});

  CHECK(argument_at(launch, 0) == text_of(small));
  CHECK_BYTES(bytes_at(launch, 1, 64), slice(pattern(rig.size, 4), 12, 64));
  CHECK(argument_at(launch, 2) == text_of(medium));
  CHECK(argument_at(launch, 3) == std::string(mixed.begin(), mixed.end()));
  CHECK_BYTES(bytes_at(launch, 4, 64), slice(pattern(rig.size), 1001, 64));
  CHECK(argument_at(launch, 5) == std::string(wide.begin(), wide.end()));
  CHECK(number_at(launch, 6) == 0);
  CHECK(number_at(launch, 7) + 1001 == number_at(launch, 4));
  CHECK(argument_at(launch, 8) == text_of(large));
  CHECK(launch.barriers.empty());
}

HSA_TEST("a grid of three dimensions is in the packet and in the hidden arguments") {
  const Loaded rig("hsa:0");
  const std::string version = GENERATE("4", "5"), option = "-mcode-object-version=" + version;
  const char *const optimisation = GENERATE("-O3", "-O0");
  CAPTURE(version, optimisation);
  const GpuKernel kernel = make(rig.ctx, FERRY_SOURCE_NATIVE, R"(
    kernel void k(global ulong *out) {
      out[get_global_id(0)] = get_num_groups(1) + get_local_size(2) + get_work_dim();
    })",
                                {option.c_str(), optimisation});
  // The block is reused, and nothing of this may be left in it.
  const Bytes dirt(1000, 0xff);
  run(rig, make(rig.ctx, FERRY_SOURCE_NATIVE, "struct S { long c[125]; }; kernel void k(struct S s) {}"),
      one_block, {ferry_arg_value(dirt.data(), dirt.size())});

  const Launch launch =
      run(rig, kernel, {sizeof(ferry_grid), {70000, 5, 3}, {8, 4, 2}, 0}, {ferry_arg_out(rig.spare)});
  const hsa_kernel_dispatch_packet_t &packet = launch.packet;
  using Three = std::vector<uint32_t>;
  CHECK(packet.setup == 3);
  CHECK(Three{packet.workgroup_size_x, packet.workgroup_size_y, packet.workgroup_size_z} == Three{8, 4, 2});
  CHECK(Three{packet.grid_size_x, packet.grid_size_y, packet.grid_size_z} == Three{560000, 20, 6});
  CHECK(packet.private_segment_size == launch.kernel.entries.number(".private_segment_fixed_size"));
  CHECK(packet.group_segment_size == 0);

  std::map<std::string, uint64_t> hidden = hidden_arguments(launch), expected;
  if (version == "5")
    expected = {{"block_count_x", 70000}, {"block_count_y", 5}, {"block_count_z", 3}, {"group_size_x", 8},
                {"group_size_y", 4},      {"group_size_z", 2},  {"grid_dims", 3}};
  if (hidden.contains("queue_ptr"))
    expected["queue_ptr"] = reinterpret_cast<uintptr_t>(launch.queue);
  CHECK(hidden.contains("global_offset_z"));
  std::erase_if(hidden, [](const auto &argument) { return argument.second == 0; });
  CHECK(hidden == expected);
}

HSA_TEST("each local pointer gets the dynamic shared memory, aligned, after the static") {
  const Loaded rig("hsa:0");
  const GpuKernel kernel = make(rig.ctx, FERRY_SOURCE_NATIVE, R"(
    kernel void k(local char *first, global float *out, local float4 *second) {
      local char fixed[101];
      fixed[get_local_id(0)] = first[1];
      barrier(CLK_LOCAL_MEM_FENCE);
      *out = fixed[(int)*out] + second->x;
    })");
  ferry_grid grid = one_block;
  grid.shared_bytes = 1000;
  const Launch launch = run(rig, kernel, grid, {ferry_arg_inout(rig.spare)});
  CHECK(launch.kernel.entries.number(".group_segment_fixed_size") == 101);
  CHECK(number_at(launch, 0) == 112);
  CHECK(number_at(launch, 2) == 112 + 1008);
  CHECK(launch.packet.group_segment_size == 112 + 1008 + 1000);

  grid.shared_bytes = 32704; // The most for which two aligned pieces fit in 64 KiB.
  CHECK(run(rig, kernel, grid, {ferry_arg_inout(rig.spare)}).packet.group_segment_size == 65520);
  ++grid.shared_bytes;
  CHECK_STATUS(try_launch(kernel, grid, {ferry_arg_inout(rig.spare)}, rig.stream), FERRY_ERR_INVALID);
  CHECK_LAST_ERROR("allows 32704");
}

HSA_TEST("a kernel may have no arguments, or more than a page of them") {
  const Loaded rig("hsa:0");
  CHECK(run(rig, make(rig.ctx, FERRY_SOURCE_NATIVE, "kernel void k() {}"), one_block, {}).arguments.empty());
  const Bytes large = pattern(5120);
  const GpuKernel kernel =
      make(rig.ctx, FERRY_SOURCE_NATIVE, "struct S { long16 c[40]; }; kernel void k(struct S s) {}");
  const Launch launch = run(rig, kernel, one_block, {ferry_arg_value(large.data(), large.size())});
  CHECK(argument_at(launch, 0) == std::string(large.begin(), large.end()));
}

HSA_TEST("a kernel that recurses to a depth that nobody knows gets a stack") {
  const Loaded rig("hsa:0");
  const GpuKernel kernel = make(rig.ctx, FERRY_SOURCE_NATIVE, R"(
    int f(int n) { return n < 2 ? 1 : f(n - 1) * f(n - 2) + n; }
    kernel void k(global int *n) { *n = f(*n); })");
  std::string code = last_code();
  const std::string fixed = ".uses_dynamic_stack\xc2"; // Some compilers never say that it does.
  if (const size_t at = code.find(fixed); at != code.npos)
    code[at + fixed.size() - 1] = '\xc3';
  const Launch launch =
      run(rig, make(rig.ctx, FERRY_SOURCE_BINARY, code), one_block, {ferry_arg_inout(rig.spare)});
  CHECK(launch.packet.private_segment_size >= 16384);
}

HSA_TEST("blocks and grids are held to what the kernel and the packet allow") {
  const Adder rig;
  const std::vector<ferry_arg> args{ferry_arg_out(rig.spare), ferry_arg_in(rig.buffer)};
  CHECK(max_threads(rig.kernel) == 1024);
  CHECK(run(rig, rig.kernel, ferry_grid_for(1024, 1024), args).packet.workgroup_size_x == 1024);
  CHECK_STATUS(try_launch(rig.kernel, ferry_grid_for(1025, 1025), args, rig.stream), FERRY_ERR_INVALID);
  CHECK(run(rig, rig.kernel, ferry_grid_for(UINT32_MAX, 255), args).packet.grid_size_x == UINT32_MAX);
  CHECK_STATUS(try_launch(rig.kernel, ferry_grid_for(1ULL << 32, 256), args, rig.stream), FERRY_ERR_INVALID);
  CHECK_LAST_ERROR("too large");

  const GpuKernel native = make(rig.ctx, FERRY_SOURCE_NATIVE, "kernel void k() {}");
  CHECK(max_threads(native) == 256);
  CHECK_STATUS(try_launch(native, ferry_grid_for(257, 257), {}, rig.stream), FERRY_ERR_INVALID);

  const GpuKernel strict =
      make(rig.ctx, FERRY_SOURCE_NATIVE, "__attribute__((reqd_work_group_size(8, 2, 1))) kernel void k() {}");
  CHECK(max_threads(strict) == 16);
  CHECK_STATUS(try_launch(strict, ferry_grid_for(16, 16), {}, rig.stream), FERRY_ERR_INVALID);
  CHECK_LAST_ERROR("8 x 2 x 1");
  CHECK(run(rig, strict, {sizeof(ferry_grid), {1, 1, 1}, {8, 2, 1}, 0}, {}).packet.grid_size_y == 2);
}

HSA_TEST("arguments that do not fit the metadata are refused") {
  const Loaded rig("hsa:0");
  const GpuKernel kernel = make(rig.ctx, FERRY_SOURCE_BINARY,
                                code_object(rig.ctx, "kernel void k(global long *p, int n) { *p = n; }"));
  const uint64_t number = 1;
  const ferry_arg memory = ferry_arg_out(rig.spare), four = ferry_arg_value(&number, 4),
                  eight = ferry_arg_value(&number, 8);
  for (const std::vector<ferry_arg> &args :
       {std::vector{memory}, {memory, four, four}, {memory, eight}, {eight, four}, {memory, memory}})
    CHECK_STATUS(try_launch(kernel, one_block, args, rig.stream), FERRY_ERR_INVALID);
  CHECK(number_at(run(rig, kernel, one_block, {memory, four}), 1) == 1);
}

HSA_TEST("a portable source that uses the whole dialect compiles, and is launched") {
  const Loaded rig("hsa:0");
  const GpuKernel kernel =
      make(rig.ctx, FERRY_SOURCE_PORTABLE, "\xEF\xBB\xBF// A BOM, and CRLF.\r\n" + std::string(R"(
    FERRY_CONSTANT int8_t codes[] = {[1] = 3};
    typedef union { float real; struct { FERRY_IN_SHARED float *at; } view; } either;
    FERRY_FUNCTION double maths(double x, float y) {
      if (x < 0) ferry_fail(codes[(int)y] + (either){.view = {0}}.real);
      return sqrt(x) + exp(x) + log(x) + sin(x) + cos(x) + pow(x, x) + fabs(x) + fma(x, x, x) + floor(x) +
             sqrt(y) + exp(y) + log(y) + sin(y) + cos(y) + pow(y, y) + fabs(y) + fma(y, y, y) + floor(y) +
             min(x, y) + max(1, y);
    }
    FERRY_KERNEL void k(FERRY_GLOBAL double *out, int8_t a, uint8_t b, int16_t c, uint16_t d) {
      FERRY_SHARED uint32_t counts[WIDTH];
      FERRY_SHARED float total[1];
      uint64_t at = ferry_global_id(0) + ferry_block_id(1) * ferry_block_size(2) + ferry_block_count(0);
      ferry_atomic_add_u32(&counts[ferry_local_id(0)], a + b);
      ferry_atomic_add_f32(total, 1.0f);
      ferry_barrier();
      ferry_atomic_add_i32((FERRY_GLOBAL int32_t *)out, c);
      ferry_atomic_add_u64((FERRY_GLOBAL uint64_t *)out, (int64_t)d);
      ferry_atomic_add_f32((FERRY_GLOBAL float *)out, total[0]);
      out[at] = maths(out[1], (float)counts[b]);
    })"),
           {"-DWIDTH=256", "-Werror"});
  const uint16_t value = 0x0102;
  const ferry_arg narrow = ferry_arg_value(&value, 1), wide = ferry_arg_value(&value, 2);
  const Launch launch =
      run(rig, kernel, one_block, {ferry_arg_inout(rig.buffer), narrow, narrow, wide, wide});
  CHECK(launch.kernel.entries.number(".max_flat_workgroup_size") == 1024);
  CHECK(launch.packet.group_segment_size == 256 * 4 + 4);
  CHECK_BYTES(bytes_at(launch, 1, 64), slice(pattern(rig.size), 0, 64)); // The first is ferry_fail's.
  CHECK(number_at(launch, 5) == value);
}
