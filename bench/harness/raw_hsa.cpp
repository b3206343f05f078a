// The baseline for HSA. ROCr has no copy queue, so each copy is submitted when the one before has finished;
// and it copies no pageable memory, so that is locked for each copy.
#include "harness/raw.hpp"

#include <hsa/hsa.h>
#include <hsa/hsa_ext_amd.h>

#include <cstdlib>
#include <stdexcept>

namespace cli::bench {
namespace {

void require_success(hsa_status_t code, const char *call) {
  if (code != HSA_STATUS_SUCCESS)
    throw std::runtime_error(std::string("the baseline's ") + call + " failed with " + std::to_string(code));
}

/// The ROCr that the library has loaded. The loader knows any but a chosen one by its usual name.
const char *runtime_name() {
  const char *chosen = std::getenv("FERRY_HSA_LIBRARY");
  return chosen && *chosen ? chosen : "libhsa-runtime64.so.1";
}

// NOLINTBEGIN(bugprone-macro-parentheses): `name` is being declared.
#define HSA_FUNCTION(name)                                                                                   \
  decltype(&::hsa_##name) name = (decltype(&::hsa_##name))vendor_symbol(runtime_name(), "hsa_" #name)
// NOLINTEND(bugprone-macro-parentheses)

struct HsaApi {
  HSA_FUNCTION(init);
  HSA_FUNCTION(iterate_agents);
  HSA_FUNCTION(agent_get_info);
  HSA_FUNCTION(signal_create);
  HSA_FUNCTION(signal_destroy);
  HSA_FUNCTION(signal_store_screlease);
  HSA_FUNCTION(signal_wait_scacquire);
  HSA_FUNCTION(amd_agent_iterate_memory_pools);
  HSA_FUNCTION(amd_memory_pool_get_info);
  HSA_FUNCTION(amd_memory_pool_allocate);
  HSA_FUNCTION(amd_memory_pool_free);
  HSA_FUNCTION(amd_memory_lock);
  HSA_FUNCTION(amd_memory_unlock);
  HSA_FUNCTION(amd_pointer_info);
  HSA_FUNCTION(amd_memory_async_copy);
};

template <class Item>
hsa_status_t append(Item item, void *list) {
  static_cast<std::vector<Item> *>(list)->push_back(item);
  return HSA_STATUS_SUCCESS;
}

class RawHsa final : public RawDevice {
public:
  RawHsa(hsa_agent_t agent, bool is_gpu) : device_(agent), is_gpu_(is_gpu) {
    require_success(hsa_.init(), "hsa_init");
    pool_ = coarse_grained_pool();
    host_ =
        is_gpu ? first_cpu() : device_; // As in HIP. A GPU that is named for both ends copies with a kernel.
    require_success(hsa_.signal_create(0, 0, nullptr, &signal_), "hsa_signal_create");
  }

  ~RawHsa() override {
    wait();
    hsa_.signal_destroy(signal_);
    for (void *block : blocks_)
      hsa_.amd_memory_pool_free(block);
  }

  Traits traits() const override {
    return {"hsa", copy_call, copy_call, copy_call, /*queues_copies=*/true, /*shares_pinned_memory=*/true};
  }

  Memory allocate(size_t size) override {
    void *block = nullptr;
    require_success(hsa_.amd_memory_pool_allocate(pool_, size, 0, &block), "hsa_amd_memory_pool_allocate");
    blocks_.push_back(block);
    return reinterpret_cast<Memory>(block);
  }

  void write(Memory dst, size_t offset, std::span<const uint8_t> src) override {
    with_pinned(src, [&](Memory host) { submit(dst + offset, device_, host, host_, src.size()); });
  }

  void read(std::span<uint8_t> dst, Memory src, size_t offset) override {
    with_pinned(dst, [&](Memory host) { submit(host, host_, src + offset, device_, dst.size()); });
  }

  void copy_async(Memory dst, size_t dst_offset, Memory src, size_t src_offset, size_t size) override {
    submit(dst + dst_offset, device_, src + src_offset, device_, size);
  }

  void finish() override {
    if (wait() != 0)
      throw std::runtime_error("a copy of the baseline's failed");
  }

private:
  static constexpr const char *copy_call = "hsa_amd_memory_async_copy";

  hsa_agent_t first_cpu() const {
    std::vector<hsa_agent_t> agents;
    require_success(hsa_.iterate_agents(append<hsa_agent_t>, &agents), "hsa_iterate_agents");
    std::erase_if(agents, [&](hsa_agent_t agent) {
      hsa_device_type_t type{};
      require_success(hsa_.agent_get_info(agent, HSA_AGENT_INFO_DEVICE, &type), "hsa_agent_get_info");
      return type != HSA_DEVICE_TYPE_CPU;
    });
    return agents.at(0);
  }

  hsa_amd_memory_pool_t coarse_grained_pool() const {
    std::vector<hsa_amd_memory_pool_t> pools;
    require_success(hsa_.amd_agent_iterate_memory_pools(device_, append<hsa_amd_memory_pool_t>, &pools),
                    "hsa_amd_agent_iterate_memory_pools");
    for (const auto pool : pools) {
      uint32_t flags = 0; // It stays so for a pool that is not global.
      hsa_.amd_memory_pool_get_info(pool, HSA_AMD_MEMORY_POOL_INFO_GLOBAL_FLAGS, &flags);
      if (flags & HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_COARSE_GRAINED)
        return pool;
    }
    return pools.at(0); // An APU's CPU agent has fine-grained ones only.
  }

  /// Calls `copy` with the address at which the device sees `bytes`, and waits for what it submits.
  void with_pinned(std::span<const uint8_t> bytes, auto copy) {
    void *const host = const_cast<uint8_t *>(bytes.data());
    hsa_amd_pointer_info_t info{};
    info.size = sizeof info;
    require_success(hsa_.amd_pointer_info(host, &info, nullptr, nullptr, nullptr), "hsa_amd_pointer_info");

    void *address = host;
    std::unique_ptr<void, decltype(hsa_.amd_memory_unlock)> lock(nullptr, hsa_.amd_memory_unlock);
    if (info.type != HSA_EXT_POINTER_TYPE_HSA) {
      require_success(hsa_.amd_memory_lock(host, bytes.size(), nullptr, 0, &address), "hsa_amd_memory_lock");
      lock.reset(host);
    }
    copy(reinterpret_cast<Memory>(is_gpu_ ? address : host));
    finish();
  }

  void submit(Memory dst, hsa_agent_t dst_agent, Memory src, hsa_agent_t src_agent, size_t size) {
    finish();
    hsa_.signal_store_screlease(signal_, 1);
    require_success(hsa_.amd_memory_async_copy(reinterpret_cast<void *>(dst), dst_agent,
                                               reinterpret_cast<void *>(src), src_agent, size, 0, nullptr,
                                               signal_),
                    copy_call);
    running_ = true;
  }

  /// The value with which the running copy ends, or 0 if there is none.
  hsa_signal_value_t wait() {
    hsa_signal_value_t value = 0;
    while (running_) { // A wait may return early.
      value =
          hsa_.signal_wait_scacquire(signal_, HSA_SIGNAL_CONDITION_LT, 1, UINT64_MAX, HSA_WAIT_STATE_BLOCKED);
      running_ = value > 0;
    }
    return value;
  }

  HsaApi hsa_;
  const hsa_agent_t device_;
  const bool is_gpu_;
  hsa_agent_t host_{};
  hsa_amd_memory_pool_t pool_{};
  hsa_signal_t signal_{};
  bool running_ = false;
  std::vector<void *> blocks_;
};

} // namespace

std::unique_ptr<RawDevice> open_raw_hsa(const Device &device) {
  void *agent = nullptr; // The device's number need not be ROCr's: see HIP_VISIBLE_DEVICES.
  require(ferry_ctx_native(make_context(device).get(), &agent));
  return std::make_unique<RawHsa>(hsa_agent_t{reinterpret_cast<uintptr_t>(agent)}, device.is_gpu != 0);
}

} // namespace cli::bench
