// An application's agents and memory, adopted.
#include "fixture.hpp"
#include "native/shaped_copies.hpp"

#include <cstring>

namespace {

hsa_agent_t agent_of(ferry_ctx *ctx) { return {reinterpret_cast<uintptr_t>(native_of(ctx))}; }

/// What the application has allocated from an agent's pool with that flag.
struct Allocated {
  Allocated(hsa_agent_t agent, uint32_t flag, size_t size) {
    std::pair<uint32_t, hsa_amd_memory_pool_t> wanted{flag, {}};
    const auto visit = [](hsa_amd_memory_pool_t pool, void *data) {
      auto &[flags, found] = *static_cast<decltype(wanted) *>(data);
      hsa_amd_segment_t segment{};
      uint32_t has = 0;
      hsa_amd_memory_pool_get_info(pool, HSA_AMD_MEMORY_POOL_INFO_SEGMENT, &segment);
      if (segment == HSA_AMD_SEGMENT_GLOBAL)
        hsa_amd_memory_pool_get_info(pool, HSA_AMD_MEMORY_POOL_INFO_GLOBAL_FLAGS, &has);
      found = has == flags ? pool : found;
      return HSA_STATUS_SUCCESS;
    };
    REQUIRE_HSA(hsa_amd_agent_iterate_memory_pools(agent, visit, &wanted));
    REQUIRE_HSA(hsa_amd_memory_pool_allocate(wanted.second, size, 0, reinterpret_cast<void **>(&bytes)));
  }
  Allocated(const Allocated &) = delete;
  ~Allocated() { CHECK(hsa_amd_memory_pool_free(bytes) == HSA_STATUS_SUCCESS); }

  uint8_t *bytes = nullptr;
};

ferry_status try_adopt(ferry_ctx *ctx, void *native, size_t size) {
  return ferry_buffer_adopt(ctx, native, size, 0, nullptr, nullptr, Buffer().out());
}

} // namespace

HSA_TEST("an agent's own memory takes copies and fills, from anywhere inside it") {
  FOR_EACH_AGENT();
  const Loaded rig(device), far(peer);
  const Allocated memory(agent_of(rig.ctx), HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_COARSE_GRAINED, 2 * rig.size);
  Releases releases;
  const Buffer buffer = adopt(rig.ctx, memory.bytes + 3, rig.size, 0, &releases);
  const Buffer inner = adopt(rig.ctx, memory.bytes + 104, 1000, 0, &releases);
  CHECK(native_of(inner) == memory.bytes + 104);
  CHECK(ferry_buffer_flags(buffer) == 0);

  upload(buffer, pattern(rig.size));
  fill(inner, 7, rig.other, 0, 100);
  CHECK_OK(ferry_buffer_copy_async(inner, 0, buffer, 0, 1000, rig.stream)); // They overlap.
  Bytes expected = patched(pattern(rig.size), 101, Bytes(100, 7));
  expected = patched(expected, 101, slice(expected, 0, 1000));
  CHECK_BYTES(download(buffer), expected);
  CHECK(ferry_hsa_calls("hsa_amd_agents_allow_access") <= 1); // That is for the scratch memory, at most.

  copy_all(far.spare, buffer, far.stream);
  copy_all(buffer, far.buffer, rig.stream);
  CHECK_BYTES(download(far.spare), expected);
  CHECK_OK(ferry_buffer_sync(buffer, 0, rig.size, FERRY_IN));
  CHECK(std::memcmp(ferry_hsa_host_address(memory.bytes + 3), pattern(rig.size).data(), rig.size) == 0);

  CHECK_STATUS(try_adopt(rig.ctx, memory.bytes + 1, 2 * rig.size), FERRY_ERR_RANGE);
  CHECK_STATUS(try_adopt(far.ctx, memory.bytes, 1), FERRY_ERR_CONTEXT_MISMATCH);
  CHECK_STATUS(try_adopt(rig.ctx, expected.data(), 1), FERRY_ERR_INVALID);
  CHECK_LAST_ERROR("ferry_buffer_wrap");
}

HSA_TEST("an agent's own memory takes strided and batched copies") {
  const Rig rig("hsa:1"); // A posing GPU would run none of the built-in kernels.
  const Allocated memory(agent_of(rig.ctx), HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_COARSE_GRAINED, 64 * KiB);
  Releases releases;
  check_shaped_copies(adopt(rig.ctx, memory.bytes + 3, 40 * KiB, 0, &releases), nullptr);
}

HSA_TEST("locked and fine-grained system memory are adopted as pinned memory") {
  const Loaded rig("hsa:0");
  const Ctx cpu = make_ctx(gpu_mode() == "off" ? "hsa:0" : "hsa:1");
  const Allocated system(agent_of(cpu), HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_FINE_GRAINED, rig.size);
  Bytes locked(rig.size);
  uint8_t *const alias = lock(locked.data(), locked.size());
  for (const auto &[given, host] :
       {std::pair{system.bytes, system.bytes}, {locked.data(), locked.data()}, {alias, locked.data()}}) {
    Releases releases;
    std::memset(host, 0, rig.size);
    const Buffer buffer = adopt(rig.ctx, given + 1, 100, 0, &releases);
    CHECK(ferry_buffer_flags(buffer) == FERRY_BUFFER_PINNED);
    CHECK(host_pointer(buffer) == host + 1);
    CHECK_OK(ferry_buffer_copy(buffer, 0, rig.buffer, 0, 100));
    CHECK_BYTES(Bytes(host + 1, host + 101), slice(pattern(rig.size), 0, 100));
  }
  REQUIRE_HSA(hsa_amd_memory_unlock(locked.data()));
}

HSA_TEST("an agent that ROCr does not have is refused") {
  CHECK_STATUS(ferry_ctx_adopt_hsa(0x1234, Ctx().out()), FERRY_ERR_INVALID);
  CHECK_LAST_ERROR("0x1234");
}
