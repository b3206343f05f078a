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

/// As from hipMalloc.
struct GpuMemory {
  GpuMemory(ferry_ctx *ctx, size_t size) {
    HSA(amd_memory_pool_allocate, first_pool(agent_of(ctx)), size, 0, &address);
  }
  GpuMemory(const GpuMemory &) = delete;
  ~GpuMemory() { ROCR(amd_memory_pool_free)(address); }

  void *address = nullptr;
};
