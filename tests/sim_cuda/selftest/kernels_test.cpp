// Modules and launches: what the simulator runs, and each rule that it enforces.
#include "rig.hpp"

#include <algorithm>
#include <numeric>
#include <vector>

namespace {

// A kernel `k(words, value)` that starts with those in %p and %v, and its thread and block in %t and %b.
std::string kernel_with(const std::string &body) {
  return R"(.version 6.0
    .target sm_52
    .address_size 64
    .shared .align 4 .b8 tile[64];
    .extern .shared .align 4 .b8 dynamic[];
    .visible .entry k(.param .u64 words, .param .u32 value) {
      .reg .b64 %p, %q;
      .reg .b32 %v, %t, %b, %r;
      ld.param.u64 %p, [words];
      ld.param.u32 %v, [value];
      mov.u32 %t, %tid.x;
      mov.u32 %b, %ctaid.x;
    )" + body +
         "}";
}

struct KernelRig : Rig {
  void load(const std::string &body) {
    CU(ModuleLoadDataEx(&module, kernel_with(body).c_str(), 0, nullptr, nullptr));
    CU(ModuleGetFunction(&function, module, "k"));
  }
  CUresult launch(unsigned blocks = 1, unsigned threads = 1, unsigned shared = 0) {
    void *parameters[] = {&memory, &value};
    return cu.LaunchKernel(function, blocks, 1, 1, threads, 1, 1, shared, stream, parameters, nullptr);
  }
  std::vector<uint32_t> words(size_t count) {
    CU(MemcpyDtoHAsync(pinned, memory, size, stream));
    CU(StreamSynchronize(stream));
    std::vector<uint32_t> result(count);
    std::memcpy(result.data(), pinned, count * sizeof(uint32_t));
    return result;
  }

  CUmodule module = nullptr;
  CUfunction function = nullptr;
  uint32_t value = 7;
};

const std::string store_value = "st.global.u32 [%p], %v;";

} // namespace

TEST_CASE_METHOD(KernelRig, "a launch runs late, with the parameters that it had at the call") {
  load(store_value);
  ferry_sim_pause();
  CHECK(launch() == CUDA_SUCCESS);
  value = 8;
  CHECK(ferry_sim_get_stats().queued_transfers == 1);
  CHECK_VIOLATION(MemFree(memory), CUDA_ERROR_INVALID_VALUE, "still uses");
  CHECK_VIOLATION(ModuleUnload(module), CUDA_ERROR_INVALID_VALUE, "still queued");
  ferry_sim_resume();
  CHECK(words(1)[0] == 7);
  CHECK(leaks().find("module") != std::string::npos);
  CU(ModuleUnload(module));
  CHECK(leaks().find("module") == std::string::npos);
  CHECK(launch() == CUDA_ERROR_INVALID_HANDLE);
  CHECK(ferry_sim_take_violations(nullptr, 0) == 1);
}

TEST_CASE_METHOD(KernelRig, "every block runs once, and not in order") {
  load("atom.global.add.u32 %r, [%p], 1; mad.wide.u32 %q, %r, 4, %p; st.global.u32 [%q+4], %b;");
  CU(MemsetD32Async(memory, 0, 1, stream));
  CHECK(launch(1000) == CUDA_SUCCESS);
  std::vector<uint32_t> order = words(1001), all(1001);
  CHECK_FALSE(std::is_sorted(order.begin() + 1, order.end()));
  std::sort(order.begin(), order.end());
  std::iota(all.begin(), all.end(), 0); // The last is the count.
  CHECK(order == all);
}

TEST_CASE_METHOD(KernelRig, "a missing barrier gives wrong results") {
  const bool barrier = GENERATE(true, false);
  load(std::string("mad.lo.u32 %r, %t, 4, tile; st.shared.u32 [%r], %t;") + (barrier ? "bar.sync 0;" : "") +
       "xor.b32 %r, %t, 1; mad.lo.u32 %r, %r, 4, tile; ld.shared.u32 %r, [%r];"
       "mad.wide.u32 %q, %t, 4, %p; st.global.u32 [%q], %r;");
  CHECK(launch(1, 4) == CUDA_SUCCESS);
  CHECK((words(4) == std::vector<uint32_t>{1, 0, 3, 2}) == barrier);
}

TEST_CASE_METHOD(KernelRig, "a bad access loses the context") {
  const auto [body, error] = GENERATE(table<std::string, CUresult>({
      {"st.global.u32 [%p+4092], %v; st.shared.u32 [tile+60], %v; st.u32 [dynamic+4], %v;", CUDA_SUCCESS},
      {"st.global.u32 [%p+4096], %v;", CUDA_ERROR_ILLEGAL_ADDRESS},
      {"ld.global.u8 %v, [%p+-1];", CUDA_ERROR_ILLEGAL_ADDRESS},
      {"ld.global.u32 %v, [0];", CUDA_ERROR_ILLEGAL_ADDRESS},
      {"st.shared.u32 [tile+64], %v;", CUDA_ERROR_ILLEGAL_ADDRESS},
      {"st.shared.u32 [dynamic+8], %v;", CUDA_ERROR_ILLEGAL_ADDRESS},
      {"st.global.u32 [tile], %v;", CUDA_ERROR_ILLEGAL_ADDRESS},
      {"st.global.u32 [%p+2], %v;", CUDA_ERROR_MISALIGNED_ADDRESS},
      {"ld.global.v2.u32 {%v, %r}, [%p+4];", CUDA_ERROR_MISALIGNED_ADDRESS},
      {"trap;", CUDA_ERROR_LAUNCH_FAILED},
  }));
  const std::string text = body;
  CAPTURE(text);
  load(text);
  CHECK(launch(1, 1, 8) == CUDA_SUCCESS);
  CHECK(cu.StreamSynchronize(stream) == error);
  CHECK(launch(1, 1, 8) == error);
}

TEST_CASE_METHOD(KernelRig, "a kernel cannot reach another context's memory, or run in another context") {
  load(store_value);
  KernelRig second;
  second.function = function;
  CHECK(second.launch() == CUDA_ERROR_INVALID_CONTEXT);
  CHECK(ferry_sim_take_violations(nullptr, 0) == 1);
  second.load(store_value);
  second.memory = memory;
  CHECK(second.launch() == CUDA_SUCCESS);
  CHECK(cu.StreamSynchronize(second.stream) == CUDA_ERROR_ILLEGAL_ADDRESS);
}

TEST_CASE_METHOD(KernelRig, "a launch beyond the limits is a violation") {
  load(store_value);
  CHECK(launch(0) == CUDA_ERROR_INVALID_VALUE);
  CHECK(launch(1, 1025) == CUDA_ERROR_INVALID_VALUE);
  CHECK(launch(1, 1, 49 << 10) == CUDA_ERROR_INVALID_VALUE);
  CHECK(ferry_sim_take_violations(nullptr, 0) == 3);
  CU(FuncSetAttribute(function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, 49 << 10));
  CHECK(launch(1, 1024, 49 << 10) == CUDA_SUCCESS);
}

TEST_CASE_METHOD(KernelRig, "loading and unloading wait for the context's work") {
  CU(MemsetD8Async(memory, 0, size, stream));
  load(store_value);
  CHECK(ferry_sim_get_stats().queued_transfers == 0);
  CU(MemsetD8Async(memory, 0, size, stream));
  CU(ModuleUnload(module));
  CHECK(ferry_sim_get_stats().queued_transfers == 0);
}

TEST_CASE_METHOD(KernelRig, "what the interpreter lacks is a violation, and bad PTX is only an error") {
  for (const char *body :
       {"shfl.sync.up.b32 %r, %v, 1, 0, -1;", "add.sat.s32 %r, %v, 1;", "mov.u32 %r, %clock;"})
    CHECK_VIOLATION(ModuleLoadDataEx(&module, kernel_with(body).c_str(), 0, nullptr, nullptr),
                    CUDA_ERROR_NOT_SUPPORTED, "is not simulated");
  for (const char *body : {"bra nowhere;", "mov.u32 %r, %undeclared;", "{"})
    CHECK(cu.ModuleLoadDataEx(&module, kernel_with(body).c_str(), 0, nullptr, nullptr) ==
          CUDA_ERROR_INVALID_PTX);
}
