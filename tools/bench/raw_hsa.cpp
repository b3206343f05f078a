// The baseline for HSA. ROCr has no copy queue, so each copy is submitted when the one before has finished;
// and it copies no pageable memory, so that is locked for each copy.
#include "bench/raw.hpp"

#include <hsa/hsa.h>
#include <hsa/hsa_ext_amd.h>

#include <stdexcept>

namespace cli::bench {
namespace {

void require_success(hsa_status_t code, const char *call) {
  if (code != HSA_STATUS_SUCCESS)
    throw std::runtime_error(std::string("the baseline's ") + call + " failed with " + std::to_string(code));
}

// NOLINTBEGIN(bugprone-macro-parentheses): `name` is being declared.
#define HSA_FUNCTION(name)                                                                                   \
  decltype(&::hsa_##name) name = (decltype(&::hsa_##name))vendor_symbol("libhsa-runtime64.so.1", "hsa"       \
                                                                                                 "_" #name)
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
  HSA_FUNCTION(amd_agent_memory_pool_get_info);
  HSA_FUNCTION(amd_memory_pool_get_info);
  HSA_FUNCTION(amd_memory_pool_allocate);
  HSA_FUNCTION(amd_memory_pool_free);
  HSA_FUNCTION(amd_agents_allow_access);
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
  explicit RawHsa(size_t ordinal) {
    require_success(hsa_.init(), "hsa_init");
    std::vector<hsa_agent_t> agents = agents_of_type(HSA_DEVICE_TYPE_GPU);
    const bool is_gpu = ordinal < agents.size();
    const std::vector<hsa_agent_t> cpus = agents_of_type(HSA_DEVICE_TYPE_CPU);
    agents.insert(agents.end(), cpus.begin(), cpus.end());
    device_ = agents.at(ordinal);
    pool_ = coarse_grained_pool();
    // Both agents of a copy must reach both ends. Where the CPU cannot, the device stands for the host too.
    host_ = is_gpu && reaches_pool(cpus.at(0)) ? cpus.at(0) : device_;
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
    if (host_.handle != device_.handle)
      require_success(hsa_.amd_agents_allow_access(1, &host_, nullptr, block), "hsa_amd_agents_allow_access");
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

  std::vector<hsa_agent_t> agents_of_type(hsa_device_type_t wanted) const {
    std::vector<hsa_agent_t> agents;
    require_success(hsa_.iterate_agents(append<hsa_agent_t>, &agents), "hsa_iterate_agents");
    std::erase_if(agents, [&](hsa_agent_t agent) {
      hsa_device_type_t type{};
      require_success(hsa_.agent_get_info(agent, HSA_AGENT_INFO_DEVICE, &type), "hsa_agent_get_info");
      return type != wanted;
    });
    return agents;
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

  bool reaches_pool(hsa_agent_t agent) const {
    hsa_amd_memory_pool_access_t access{};
    require_success(
        hsa_.amd_agent_memory_pool_get_info(agent, pool_, HSA_AMD_AGENT_MEMORY_POOL_INFO_ACCESS, &access),
        "hsa_amd_agent_memory_pool_get_info");
    return access != HSA_AMD_MEMORY_POOL_ACCESS_NEVER_ALLOWED;
  }

  /// Calls `copy` with the address at which the agents see `bytes`, and waits for what it submits.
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
    copy(reinterpret_cast<Memory>(address));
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
  hsa_agent_t device_{}, host_{};
  hsa_amd_memory_pool_t pool_{};
  hsa_signal_t signal_{};
  bool running_ = false;
  std::vector<void *> blocks_;
};

} // namespace

std::unique_ptr<RawDevice> open_raw_hsa(const Device &device) {
  return std::make_unique<RawHsa>(device.ordinal);
}

} // namespace cli::bench
