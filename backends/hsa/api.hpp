// ROCr's entry points, and its errors.
#pragma once

#include "common/shared_library.hpp"
#include "hsa/installation.hpp"

#include <hsa/hsa.h>
#include <hsa/hsa_ext_amd.h>

namespace ferry::hsa {

class Api {
  const driver::SharedLibrary library_{open_runtime(), "libhsa-runtime64.so.1"};

public:
#define FERRY_SYMBOL(name)                                                                                   \
  const decltype(&::hsa_##name) name = library_.require<decltype(&::hsa_##name)>("hsa_" #name)
  FERRY_SYMBOL(init);
  FERRY_SYMBOL(status_string);
  FERRY_SYMBOL(system_get_info);
  FERRY_SYMBOL(iterate_agents);
  FERRY_SYMBOL(agent_get_info);
  FERRY_SYMBOL(signal_create);
  FERRY_SYMBOL(signal_destroy);
  FERRY_SYMBOL(signal_store_screlease);
  FERRY_SYMBOL(signal_load_scacquire);
  FERRY_SYMBOL(signal_wait_scacquire);
  FERRY_SYMBOL(agent_iterate_isas);
  FERRY_SYMBOL(isa_get_info_alt);
  FERRY_SYMBOL(code_object_reader_create_from_memory);
  FERRY_SYMBOL(code_object_reader_destroy);
  FERRY_SYMBOL(executable_create_alt);
  FERRY_SYMBOL(executable_destroy);
  FERRY_SYMBOL(executable_load_agent_code_object);
  FERRY_SYMBOL(executable_freeze);
  FERRY_SYMBOL(executable_get_symbol_by_name);
  FERRY_SYMBOL(executable_symbol_get_info);
  FERRY_SYMBOL(queue_create);
  FERRY_SYMBOL(queue_destroy);
  FERRY_SYMBOL(queue_add_write_index_relaxed);
  FERRY_SYMBOL(queue_load_read_index_scacquire);
  FERRY_SYMBOL(amd_agent_iterate_memory_pools);
  FERRY_SYMBOL(amd_memory_pool_get_info);
  FERRY_SYMBOL(amd_agent_memory_pool_get_info);
  FERRY_SYMBOL(amd_memory_pool_allocate);
  FERRY_SYMBOL(amd_memory_pool_free);
  FERRY_SYMBOL(amd_agents_allow_access);
  FERRY_SYMBOL(amd_memory_lock);
  FERRY_SYMBOL(amd_memory_unlock);
  FERRY_SYMBOL(amd_ipc_memory_create);
  FERRY_SYMBOL(amd_ipc_memory_attach);
  FERRY_SYMBOL(amd_ipc_memory_detach);
  FERRY_SYMBOL(amd_pointer_info);
  FERRY_SYMBOL(amd_memory_async_copy);
  FERRY_SYMBOL(amd_memory_fill);
  FERRY_SYMBOL(amd_register_system_event_handler);
#undef FERRY_SYMBOL

  // These two are null where the runtime lacks them. Headers before ROCm 6 lack the second.
  const decltype(&::hsa_amd_svm_attributes_get) amd_svm_attributes_get =
      library_.find<decltype(&::hsa_amd_svm_attributes_get)>("hsa_amd_svm_attributes_get");
  using GetAccess = hsa_status_t (*)(void *, int *permission, hsa_agent_t);
  const GetAccess amd_vmem_get_access = library_.find<GetAccess>("hsa_amd_vmem_get_access");

  void check(hsa_status_t code, const auto &...call) const {
    if (code != HSA_STATUS_SUCCESS) [[unlikely]]
      raise(code, concat(call...));
  }

  /// "HSA_STATUS_ERROR (0x1000)".
  [[nodiscard]] std::string describe(hsa_status_t code) const {
    const char *text = nullptr; // "NAME: a sentence"
    if (status_string(code, &text) != HSA_STATUS_SUCCESS || !text)
      text = "error";
    const std::string_view name(text);
    return concat(name.substr(0, name.find(':')), " (", hexadecimal(code), ")");
  }

private:
  [[noreturn]] void raise(hsa_status_t code, const std::string &call) const {
    const bool memory =
        code == HSA_STATUS_ERROR_OUT_OF_RESOURCES || code == HSA_STATUS_ERROR_INVALID_ALLOCATION;
    fail(memory ? FERRY_ERR_OUT_OF_MEMORY : FERRY_ERR_DRIVER, call, ": ", describe(code));
  }
};

} // namespace ferry::hsa
