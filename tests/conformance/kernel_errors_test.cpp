// A wrong source or launch gets a clear error, and queues nothing.
#include "conformance/fixtures.hpp"
#include "support/checks.hpp"
#include "support/kernels.hpp"

using namespace ferry::test;

namespace {

constexpr uint64_t few = 4;

/// A launch that is right, for tests to spoil.
struct Attempt : Rig {
  explicit Attempt(const std::string &device)
      : Rig(device, few * sizeof(int32_t)), add1(make_kernel(ctx, add1_source, "add1")) {}

  /// Returns the message, and puts the launch right again.
  std::string refusal(ferry_status expected) {
    CHECK_STATUS(ferry_kernel_launch(add1, &grid, args.data(), args.size(), stream), expected);
    std::string message = ferry_last_error();
    CHECK(pending(stream) == 0);
    CHECK_BYTES(download(buffer), all(0));
    args = good_args;
    grid = good_grid;
    return message;
  }

  Kernel add1;
  const std::vector<ferry_arg> good_args{ferry_arg_out(buffer), ferry_arg_in(spare), value(few)};
  const ferry_grid good_grid = ferry_grid_for(few, usual_block);
  std::vector<ferry_arg> args = good_args;
  ferry_grid grid = good_grid;
};

} // namespace

TEST_CASE("arguments that do not fit the kernel are refused", "[kernels][errors]") {
  FOR_EACH_KERNEL_DEVICE();
  Attempt it(device);
  const uint32_t narrow = few;
  it.args.pop_back();
  CHECK_CONTAINS(it.refusal(FERRY_ERR_INVALID),
                 "count is 2, but the kernel \"add1\" on " + device + " takes 3");
  it.args.push_back(value(few));
  CHECK_CONTAINS(it.refusal(FERRY_ERR_INVALID), "count is 4");
  it.args[2] = value(narrow);
  CHECK_CONTAINS(it.refusal(FERRY_ERR_INVALID), "args[2] is a value of 4 bytes, but that parameter has 8");
  it.args[1] = value(few);
  CHECK_CONTAINS(it.refusal(FERRY_ERR_INVALID), "args[1] is a value, but that parameter is a pointer");
  it.args[2] = ferry_arg_in(it.spare);
  CHECK_CONTAINS(it.refusal(FERRY_ERR_INVALID), "args[2] is memory, but that parameter is a value");
}

TEST_CASE("malformed arguments are refused", "[kernels][errors]") {
  FOR_EACH_KERNEL_DEVICE();
  Attempt it(device);
  const Rig stranger(device);
  const Buffer read_only = view(it.buffer, 0, it.size, FERRY_BUFFER_READ_ONLY);
  for (const ferry_access access : {FERRY_OUT, FERRY_INOUT}) {
    it.args[0] = arg(read_only, access);
    CHECK_CONTAINS(it.refusal(FERRY_ERR_READ_ONLY), "args[0]");
  }
  it.args[1] = ferry_arg_in(stranger.buffer);
  CHECK_CONTAINS(it.refusal(FERRY_ERR_CONTEXT_MISMATCH), "expected args[1] to be a buffer of " + device);
  it.args[1] = arg(it.spare, FERRY_IN, 8, SIZE_MAX - 1);
  CHECK_CONTAINS(it.refusal(FERRY_ERR_RANGE), "args[1]");
  it.args[1].size = 0;
  CHECK_CONTAINS(it.refusal(FERRY_ERR_INVALID), "FERRY_WHOLE");
  it.args[1].data = it.stream.get();
  CHECK_CONTAINS(it.refusal(FERRY_ERR_INVALID), "args[1].data is a ferry_stream");
  it.args[1] = ferry_arg_host(nullptr, 4, FERRY_IN);
  CHECK_CONTAINS(it.refusal(FERRY_ERR_INVALID), "args[1].data is NULL");
  it.args[1] = ferry_arg_host(&few, FERRY_WHOLE, FERRY_IN);
  CHECK_CONTAINS(it.refusal(FERRY_ERR_RANGE), "args[1].data");
  it.args[1].access = 4;
  CHECK_CONTAINS(it.refusal(FERRY_ERR_INVALID), "args[1].access is 4");
  it.args[1].kind = 3;
  CHECK_CONTAINS(it.refusal(FERRY_ERR_INVALID), "args[1].kind is 3");
  it.args[2].reserved = 1;
  CHECK_CONTAINS(it.refusal(FERRY_ERR_INVALID), "args[2].reserved");
  it.args[2].offset = 1;
  CHECK_CONTAINS(it.refusal(FERRY_ERR_INVALID), "args[2].offset");
  it.args[2].data = nullptr;
  CHECK_CONTAINS(it.refusal(FERRY_ERR_INVALID), "args[2].data is NULL");
  it.args[2].size = SIZE_MAX;
  CHECK_CONTAINS(it.refusal(FERRY_ERR_INVALID), "give the size of its parameter");
  it.args[2].access = FERRY_OUT;
  CHECK_CONTAINS(it.refusal(FERRY_ERR_INVALID), "FERRY_ARG_HOST");

  CHECK_STATUS(ferry_kernel_launch(it.add1, &it.grid, it.args.data(), 3, stranger.stream),
               FERRY_ERR_CONTEXT_MISMATCH);
  CHECK_STATUS(ferry_kernel_launch(it.add1, &it.grid, nullptr, 3, nullptr), FERRY_ERR_INVALID);
  CHECK_STATUS(ferry_kernel_launch(it.add1, &it.grid, it.args.data(), SIZE_MAX, nullptr), FERRY_ERR_INVALID);
  CHECK_STATUS(ferry_kernel_launch(it.add1, nullptr, it.args.data(), 3, nullptr), FERRY_ERR_INVALID);
  auto *const not_a_kernel = reinterpret_cast<ferry_kernel *>(it.buffer.get());
  for (ferry_kernel *wrong : {not_a_kernel, static_cast<ferry_kernel *>(nullptr)}) {
    uint32_t threads = 0;
    CHECK_STATUS(ferry_kernel_launch(wrong, &it.grid, it.args.data(), 3, nullptr), FERRY_ERR_INVALID);
    CHECK_STATUS(ferry_kernel_get_max_threads(wrong, &threads), FERRY_ERR_INVALID);
    CHECK(ferry_kernel_ctx(wrong) == nullptr);
    ferry_kernel_release(wrong);
  }
  CHECK_STATUS(ferry_kernel_get_max_threads(it.add1, nullptr), FERRY_ERR_INVALID);
}

TEST_CASE("a grid is checked against the device, and an empty one queues nothing", "[kernels][errors]") {
  FOR_EACH_KERNEL_DEVICE();
  Attempt it(device);
  uint32_t most = 0;
  CHECK_OK(ferry_kernel_get_max_threads(it.add1, &most));
  it.grid.threads[0] = most + 1;
  CHECK_CONTAINS(it.refusal(FERRY_ERR_INVALID), "allows " + std::to_string(most));
  std::fill_n(it.grid.threads, 3, 1U << 31);
  CHECK_CONTAINS(it.refusal(FERRY_ERR_INVALID), "too large");
  it.grid.threads[2] = 0;
  CHECK_CONTAINS(it.refusal(FERRY_ERR_INVALID), "unused dimensions must be 1");
  it.grid.blocks[0] = UINT64_MAX;
  CHECK_CONTAINS(it.refusal(FERRY_ERR_INVALID), "18446744073709551615 x 1 x 1 blocks");
  it.grid.shared_bytes = 4;
  CHECK_CONTAINS(it.refusal(FERRY_ERR_INVALID), "FERRY_SHARED");
  for (const size_t size : {size_t{0}, offsetof(ferry_grid, threads), SIZE_MAX}) {
    it.grid.struct_size = size;
    CHECK_CONTAINS(it.refusal(FERRY_ERR_INVALID), "grid->struct_size");
  }
  for (const size_t axis : {0, 1, 2}) {
    it.grid.blocks[axis] = 0;
    it.refusal(FERRY_OK);
  }

  struct {
    ferry_grid known;
    uint64_t later;
  } grown{ferry_grid_for(few, most), 1};
  grown.known.struct_size = sizeof grown;
  CHECK_STATUS(ferry_kernel_launch(it.add1, &grown.known, it.args.data(), 3, nullptr), FERRY_ERR_UNSUPPORTED);
  grown.later = 0;
  CHECK_OK(ferry_kernel_launch(it.add1, &grown.known, it.args.data(), 3, nullptr));
  CHECK(download_as<int32_t>(it.buffer) == std::vector<int32_t>(few, 1));
}

TEST_CASE("a compile error has the user's line, and a missing entry its name",
          "[kernels][errors][vendor-errors]") {
  FOR_EACH_KERNEL_DEVICE();
  const Ctx ctx = make_ctx(device);
  Kernel kernel;
  const char *const broken = "FERRY_KERNEL void broken(FERRY_GLOBAL int32_t *out,\r\n int32_t x) {\n"
                             "  ferry_fail(x);\n  *out = no_such_name;\n}";
  CHECK_STATUS(try_make_kernel(ctx, broken, "broken", kernel.out(), {"-DONE", "-DTWO"}), FERRY_ERR_COMPILE);
  CHECK_LAST_ERROR("no_such_name");
  CHECK_LAST_ERROR(driver_of(device) == "cuda" ? "kernel(4)" : "kernel:4:");
  CHECK(kernel.get() == nullptr);
  for (const char *fragment :
       {"FERRY_KERNEL", "FERRY_KERNEL void add2(", "FERRY_KERNEL void add2(int x) { \"", "/*"}) {
    CAPTURE(fragment);
    CHECK_STATUS(try_make_kernel(ctx, fragment, "add2", kernel.out()), FERRY_ERR_COMPILE);
  }
  CHECK_STATUS(try_make_kernel(ctx, add1_source, "add2", kernel.out()), FERRY_ERR_INVALID);
  CHECK_LAST_ERROR("no kernel named \"add2\"");
  CHECK_STATUS(try_make_kernel(ctx, add1_source, "add1 ", kernel.out()), FERRY_ERR_INVALID);
  CHECK_LAST_ERROR("no kernel named \"add1 \"");
  CHECK_STATUS(try_make_kernel(ctx, add1_source, "add1", kernel.out(), {"--no-such-option"}),
               FERRY_ERR_COMPILE);
  CHECK_LAST_ERROR("no-such-option");
}

TEST_CASE("bytes that are no binary are refused", "[kernels][errors][vendor-errors]") {
  FOR_EACH_KERNEL_DEVICE();
  const Ctx ctx = make_ctx(device);
  const bool takes_binaries = driver_of(device) == "opencl" || device_info(ctx).is_gpu != 0;
  const Bytes noise = pattern(500);
  for (const std::string &start : {std::string(), std::string("\177ELF\2\1\1")}) {
    Kernel kernel;
    CHECK_STATUS(try_make_kernel(ctx, start + std::string(noise.begin(), noise.end()), "add1", kernel.out(),
                                 {}, FERRY_SOURCE_BINARY),
                 takes_binaries ? FERRY_ERR_COMPILE : FERRY_ERR_UNSUPPORTED);
  }
}

TEST_CASE("a malformed ferry_kernel_source is refused", "[kernels][errors]") {
  const Ctx ctx = make_ctx("host");
  const ferry_kernel_source good = ferry_source_portable(add1_source, "add1");
  ferry_kernel_source source = good;
  Kernel kernel;
  const auto refusal = [&] {
    CHECK_STATUS(ferry_kernel_make(ctx, &source, kernel.out()), FERRY_ERR_INVALID);
    source = good;
    return std::string(ferry_last_error());
  };
  source.struct_size = 0;
  CHECK_CONTAINS(refusal(), "source->struct_size is 0");
  source.kind = 3;
  CHECK_CONTAINS(refusal(), "source->kind is 3");
  source.data = nullptr;
  CHECK_CONTAINS(refusal(), "source->data is NULL");
  source.entry = nullptr;
  CHECK_CONTAINS(refusal(), "source->entry is NULL");
  source.data = "\xFF\xFE"
                "F";
  CHECK_CONTAINS(refusal(), "UTF-16");
  source.data = "a\0b";
  source.size = 3;
  CHECK_CONTAINS(refusal(), "NUL at byte 1");
  source.size = SIZE_MAX;
  CHECK_STATUS(ferry_kernel_make(ctx, &source, kernel.out()), FERRY_ERR_RANGE);
  CHECK_STATUS(ferry_kernel_make(nullptr, &good, kernel.out()), FERRY_ERR_INVALID);
  CHECK_STATUS(ferry_kernel_make(ctx, nullptr, kernel.out()), FERRY_ERR_INVALID);
  CHECK_STATUS(ferry_kernel_make(ctx, &good, nullptr), FERRY_ERR_INVALID);
}
