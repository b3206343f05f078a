// Kernels given as PTX, which need no compiler: loading them, and their place among other work.
#include "kernel_fixture.hpp"

#include <dlfcn.h>

namespace {

constexpr uint32_t seven = 7;

struct StoreRig : IdleRig {
  StoreRig() : IdleRig("cuda:0") {}
  ferry_status store(ferry_buffer *out, ferry_stream *on) const {
    return run(kernel, 4, {ferry_arg_out(out), value(seven)}, on);
  }
  Kernel kernel = build(ctx, FERRY_SOURCE_BINARY, store_ptx, "store");
};

std::string replaced(std::string text, const std::string &part, const std::string &with) {
  return text.replace(text.find(part), part.size(), with);
}

} // namespace

SIM_TEST("PTX runs with or without its final NUL, a BOM or CRLF line ends") {
  const IdleRig rig("cuda:0");
  uint32_t word = 0;
  for (const std::string &text :
       {store_ptx, store_ptx + '\0', "\xEF\xBB\xBF" + store_ptx, replaced(store_ptx, "6.0\n", "6.0\r\n")}) {
    const Kernel kernel = build(rig.ctx, FERRY_SOURCE_BINARY, text, "store");
    CHECK_OK(run(kernel, 2, {ferry_arg_inout(rig.buffer), value(++word)}, rig.stream));
    CHECK(words_of(rig.buffer, 3) == Words{word, word, 0});
  }
}

SIM_TEST("arguments are checked against the PTX, and the grid against the device") {
  const StoreRig rig;
  const ferry_arg out = ferry_arg_out(rig.buffer);
  const uint64_t wide = 7;
  CHECK_STATUS(run(rig.kernel, 1, {out}, rig.stream), FERRY_ERR_INVALID);
  CHECK_LAST_ERROR("takes 2 arguments");
  CHECK_STATUS(run(rig.kernel, 1, {out, value(wide)}, rig.stream), FERRY_ERR_INVALID);
  CHECK_STATUS(run(rig.kernel, 1, {out, out}, rig.stream), FERRY_ERR_INVALID);
  const ferry_arg args[] = {out, value(seven)};
  for (const ferry_grid &grid : {ferry_grid{sizeof(ferry_grid), {1, 1, 1}, {1025, 1, 1}, 0},
                                 ferry_grid{sizeof(ferry_grid), {1, 1, 1}, {1, 1, 65}, 0},
                                 ferry_grid{sizeof(ferry_grid), {uint64_t{1} << 31, 1, 1}, {1, 1, 1}, 0},
                                 ferry_grid{sizeof(ferry_grid), {1, 65536, 1}, {1, 1, 1}, 0}})
    CHECK_STATUS(ferry_kernel_launch(rig.kernel, &grid, args, 2, rig.stream), FERRY_ERR_INVALID);
  CHECK(ferry_sim_calls("cuLaunchKernel") == 0);
}

SIM_TEST("a kernel's own bounds on its block are kept") {
  const IdleRig rig("cuda:0");
  const auto with = [&](const std::string &directive) {
    return build(rig.ctx, FERRY_SOURCE_BINARY, replaced(store_ptx, "value)", "value) " + directive), "store");
  };
  uint32_t threads = 0;
  CHECK_OK(ferry_kernel_get_max_threads(with(".maxntid 32, 2"), &threads));
  CHECK(threads == 64);
  const Kernel exact = with(".reqntid 8, 1");
  CHECK_STATUS(run(exact, 4, {ferry_arg_out(rig.buffer), value(seven)}, rig.stream), FERRY_ERR_INVALID);
  CHECK_LAST_ERROR("8 x 1 x 1");
  CHECK_OK(run(exact, 8, {ferry_arg_out(rig.buffer), value(seven)}, rig.stream));
}

SIM_TEST("PTX that cannot be loaded says why, and leaves no module") {
  const IdleRig rig("cuda:0");
  Kernel kernel;
  const auto load = [&](const std::string &text, const char *entry = "store") {
    return try_build(rig.ctx, FERRY_SOURCE_BINARY, text, entry, kernel);
  };
  CHECK_STATUS(load(store_ptx, "commented"), FERRY_ERR_INVALID);
  CHECK_LAST_ERROR("no kernel named \"commented\" in the source; it has store");
  CHECK_STATUS(load(replaced(store_ptx, "[%p]", "[%lost]")), FERRY_ERR_COMPILE);
  CHECK_LAST_ERROR("CUDA_ERROR_INVALID_PTX");
  CHECK_LAST_ERROR("%lost"); // From the driver's log.
  CHECK_STATUS(load(replaced(store_ptx, "6.0", "9.9")), FERRY_ERR_COMPILE);
  CHECK_LAST_ERROR("newer than the driver");
  CHECK_STATUS(load(replaced(store_ptx, "sm_52", "sm_90")), FERRY_ERR_COMPILE);
  CHECK_LAST_ERROR("sm_86");
  CHECK_STATUS(load("__global__ void store() {}"), FERRY_ERR_COMPILE);
  CHECK_LAST_ERROR("not PTX, a cubin or a fatbin");
  ferry_sim_fail_call("cuModuleLoadDataEx", 1, CUDA_ERROR_JIT_COMPILER_NOT_FOUND);
  CHECK_STATUS(load(store_ptx), FERRY_ERR_UNSUPPORTED);
  CHECK_LAST_ERROR("ptxjitcompiler");
  ferry_sim_fail_call("cuFuncSetAttribute", 1, CUDA_ERROR_OUT_OF_MEMORY);
  CHECK_STATUS(load(store_ptx), FERRY_ERR_OUT_OF_MEMORY);
  for (size_t size = 1; size < store_ptx.size(); ++size) {
    const ferry_status status = load(store_ptx.substr(0, size));
    CHECK((status == FERRY_ERR_COMPILE || status == FERRY_ERR_INVALID));
  }
  CHECK(stats().modules == 0);
}

SIM_TEST("a consumer of an earlier copy does not wait for a later kernel") {
  const StoreRig rig;
  const Buffer result = alloc(rig.ctx, rig.size);
  fill(rig.buffer, 1, rig.stream);
  Stall stall(ferry_sim_hold_next);
  CHECK_OK(rig.store(rig.spare, rig.stream));
  copy_all(result, rig.buffer, rig.other);
  CHECK(drains(rig.other));
  CHECK(pending(rig.stream) == 1);
  stall.end();
  CHECK_BYTES(download(result), rig.all(1));
}

SIM_TEST("a consumer of a kernel on another stream waits for it on the device") {
  const StoreRig rig;
  Stall stall(ferry_sim_hold_next);
  CHECK_OK(rig.store(rig.buffer, rig.stream));
  copy_all(rig.spare, rig.buffer, rig.other);
  CHECK(ferry_sim_calls("cuStreamWaitEvent") == 1);
  CHECK(stats().queued_transfers == 2);
  stall.end();
  CHECK(words_of(rig.spare, 4) == Words(4, seven));
}

SIM_TEST("releasing a kernel waits neither for its launches nor for other work") {
  const bool launched = GENERATE(true, false);
  StoreRig rig;
  Stall stall;
  fill(rig.buffer, 0, rig.stream);
  if (launched)
    CHECK_OK(rig.store(rig.buffer, rig.stream));
  rig.kernel.reset();
  CHECK(pending(rig.stream) > 0);
  stall.end();
  CHECK(words_of(rig.buffer, 1)[0] == (launched ? seven : 0));
  CHECK(eventually([] { return stats().modules == 0; }));
}

SIM_TEST("a launch that the driver refuses changes nothing") {
  const StoreRig rig;
  ferry_sim_fail_call("cuLaunchKernel", 1, CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES);
  CHECK_STATUS(rig.store(rig.buffer, rig.stream), FERRY_ERR_DRIVER);
  CHECK_LAST_ERROR("cuLaunchKernel on cuda:0: CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES");
  CHECK_OK(ferry_stream_sync(rig.stream));
  CHECK_BYTES(download(rig.buffer), rig.all(0));
}

SIM_TEST("a kernel that faults loses its context, and no other") {
  const bool misaligned = GENERATE(true, false);
  const StoreRig rig, bystander;
  const ferry_arg out = ferry_arg_range(rig.buffer, 2, misaligned ? 16 : 0, FERRY_OUT);
  const Buffer empty = view(rig.buffer, 0, 0);
  CHECK_OK(run(rig.kernel, 1, {misaligned ? out : ferry_arg_out(empty), value(seven)}, rig.stream));
  CHECK_STATUS(ferry_stream_sync(rig.stream), FERRY_ERR_DEVICE_LOST);
  CHECK_LAST_ERROR(misaligned ? "MISALIGNED_ADDRESS" : "ILLEGAL_ADDRESS");
  CHECK_STATUS(rig.store(rig.spare, rig.other), FERRY_ERR_DEVICE_LOST);
  Kernel kernel;
  CHECK_STATUS(try_build(rig.ctx, FERRY_SOURCE_BINARY, store_ptx, "store", kernel), FERRY_ERR_DEVICE_LOST);
  CHECK_OK(bystander.store(bystander.buffer, bystander.stream));
  CHECK(words_of(bystander.buffer, 4) == Words(4, seven));
}

// The driver is 11.4 here, so a newer NVRTC on the machine is of no use either.
TEST_CASE_METHOD(Simulated, "without NVRTC, sources say what to install and binaries work", "[.no_nvrtc]") {
  if (dlopen("libnvrtc.so.11.2", RTLD_LAZY)) {
    WARN("skipped: this machine's own NVRTC cannot be hidden");
    return;
  }
  const StoreRig rig;
  Kernel kernel;
  CHECK_STATUS(try_build(rig.ctx, FERRY_SOURCE_PORTABLE, "FERRY_KERNEL void k(void) {}", "k", kernel),
               FERRY_ERR_UNSUPPORTED);
  CHECK_LAST_ERROR("NVRTC");
  CHECK_LAST_ERROR("install");
  CHECK_OK(rig.store(rig.buffer, rig.stream));
  CHECK(words_of(rig.buffer, 4) == Words(4, seven));
}
