// An application that uses ROCr itself beside the library, as HIP does.
#pragma once

#include "kfd/control.h"
#include "support/checks.hpp"
#include "support/native.hpp"

#include <dlfcn.h>
#include <hsa_ext_amd.h>

using namespace ferry::test;

/// One of ROCr's functions, from the copy that the library is told to use.
inline void *rocr_symbol(const char *name) {
  static void *const library = dlopen(std::getenv("FERRY_HSA_LIBRARY"), RTLD_NOW);
  REQUIRE(library != nullptr);
  return dlsym(library, name);
}
#define ROCR(name) reinterpret_cast<decltype(&hsa_##name)>(rocr_symbol("hsa_" #name))
#define HSA(name, ...) REQUIRE(ROCR(name)(__VA_ARGS__) == HSA_STATUS_SUCCESS)

inline bool topology_has(std::string_view feature) {
  const std::string_view folder = std::getenv("FERRY_KFD_TOPOLOGY");
  return folder.substr(folder.rfind('/')).find(feature) != folder.npos;
}

inline hsa_agent_t agent_of(ferry_ctx *ctx) { return {reinterpret_cast<uintptr_t>(native_of(ctx))}; }

/// A GPU's memory, or a CPU's fine-grained memory.
inline hsa_amd_memory_pool_t first_pool(hsa_agent_t agent) {
  hsa_amd_memory_pool_t pool{};
  const auto take = [](hsa_amd_memory_pool_t each, void *first) {
    *static_cast<hsa_amd_memory_pool_t *>(first) = each;
    return HSA_STATUS_INFO_BREAK;
  };
  ROCR(amd_agent_iterate_memory_pools)(agent, take, &pool);
  return pool;
}

/// As hipMemcpy, between the agents of those contexts.
inline void copy_with_rocr(void *dst, ferry_ctx *to, const void *src, ferry_ctx *from, size_t size) {
  hsa_signal_t done{};
  HSA(signal_create, 1, 0, nullptr, &done);
  HSA(amd_memory_async_copy, dst, agent_of(to), src, agent_of(from), size, 0, nullptr, done);
  while (ROCR(signal_wait_scacquire)(done, HSA_SIGNAL_CONDITION_LT, 1, UINT64_MAX, HSA_WAIT_STATE_BLOCKED) >
         0)
    continue;
  HSA(signal_destroy, done);
}

/// As from hipMalloc.
struct GpuMemory {
  GpuMemory(ferry_ctx *ctx, size_t size) {
    HSA(amd_memory_pool_allocate, first_pool(agent_of(ctx)), size, 0, &address);
  }
  GpuMemory(const GpuMemory &) = delete;
  ~GpuMemory() { ROCR(amd_memory_pool_free)(address); }

  void *address = nullptr;
};
