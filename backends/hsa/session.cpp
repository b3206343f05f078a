#include "hsa/session.hpp"

namespace ferry::hsa {
namespace {

// ROCr's fill counts 32-bit words, but on a CPU agent repeats only their low byte.
driver::Caps capabilities(const Agent &agent) noexcept {
  return {.can_pin = true,
          .max_fill_pattern = agent.is_gpu ? 4U : 1U,
          .fill_unit = 4,
          .host_kernels = !agent.is_gpu};
}

} // namespace

Allocation::Allocation(const Api &api, Agent &agent, size_t size) : owner(agent), api_(api) {
  api.check(api.amd_memory_pool_allocate(agent.device_pool, size, 0, &memory_),
            "hsa_amd_memory_pool_allocate of ", size, " bytes");
}

void Allocation::grant(const Agent &agent) {
  if (&agent == &owner)
    return;
  const std::lock_guard lock(mutex_);
  const auto same = [&](hsa_agent_t granted) { return granted.handle == agent.handle.handle; };
  if (std::any_of(granted_.begin(), granted_.end(), same))
    return;
  // Each list replaces the one before.
  std::vector<hsa_agent_t> agents = granted_.empty() ? std::vector{owner.handle} : granted_;
  agents.push_back(agent.handle);
  api_.check(
      api_.amd_agents_allow_access(static_cast<uint32_t>(agents.size()), agents.data(), nullptr, memory_),
      "hsa_amd_agents_allow_access");
  granted_ = std::move(agents);
}

Session::Session(const Api &runtime, HostMemory &memory, Agent &device, const ferry_device_info &info)
    : driver::Session(info, capabilities(device)), api(runtime), host_memory(memory), agent(device),
      host_end(device.host->can_reach(device.device_pool) ? *device.host : device),
      aql_queues(device.aql_queues(memory)) {
  agent.add_context(health());
}

driver::Memory Session::allocate(size_t size) { return {new Allocation(api, agent, size), nullptr, size}; }

bool Session::connect(driver::Session &other) {
  const auto *peer = dynamic_cast<Session *>(&other);
  return peer && agent.can_reach(peer->agent.device_pool) && peer->agent.can_reach(agent.device_pool);
}

} // namespace ferry::hsa
