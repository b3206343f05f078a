// Loads ROCr, and lists its agents. It is never shut down: that would void other users' handles, and
// crashes under a running copy.
#include "hsa/session.hpp"
#include "support/log.hpp"

namespace ferry::hsa {
namespace {

class Driver final : public driver::Driver {
public:
  Driver() {
    const hsa_status_t code = api_.init();
    if (code == HSA_STATUS_ERROR_OUT_OF_RESOURCES)
      fail(FERRY_ERR_NO_DEVICE, "hsa_init: error ", hexadecimal(code),
           "; there is no ROCm kernel driver, or ",
           "/dev/kfd cannot be opened: load amdgpu, and join the render group");
    api_.check(code, "hsa_init");
    for (const hsa_agent_t agent : collect<hsa_agent_t>(api_, "hsa_iterate_agents", api_.iterate_agents)) {
      try {
        add(agent);
      } catch (const Error &error) {
        join(problem, "; ", concat("an agent is left out: ", error.what()));
      }
    }
    for (const auto &agent : agents_)
      agent->host = host_for(*agent);
    if (agents_.empty() && problem.empty())
      problem = "ROCr reports no agent";
    // Without a handler ROCr aborts on a fault. It calls every handler that is registered.
    api_.amd_register_system_event_handler(on_event, this);
  }

  std::unique_ptr<driver::Session> open(const ferry_device_info &device, bool) override {
    Agent &agent = *agents_[device.ordinal];
    if (!agent.host)
      fail(FERRY_ERR_NO_DEVICE, device.name, " can reach no system memory pool", problem.empty() ? "" : "; ",
           problem);
    return std::make_unique<Session>(api_, host_memory_, agent, device);
  }

  driver::Origin origin_of(driver::NativeContext native) override {
    const auto handle = reinterpret_cast<uintptr_t>(native.context);
    for (size_t ordinal = 0; ordinal < agents_.size(); ++ordinal)
      if (agents_[ordinal]->handle.handle == handle)
        return {ordinal, native, true};
    fail(FERRY_ERR_INVALID, "agent ", hexadecimal(handle), " is not one of ROCr's ", agents_.size(),
         " usable agent(s)", problem.empty() ? "" : "; ", problem);
  }

private:
  void add(hsa_agent_t handle) {
    ferry_device_info info{};
    auto agent = std::make_unique<Agent>(api_, handle, info);
    // GPUs come first.
    const auto is_gpu = [](const auto &other) { return other->is_gpu; };
    const auto place =
        agent->is_gpu ? std::count_if(agents_.begin(), agents_.end(), is_gpu) : std::ssize(agents_);
    agents_.insert(agents_.begin() + place, std::move(agent));
    devices.insert(devices.begin() + place, info);
  }

  [[nodiscard]] const Agent *host_for(const Agent &agent) const {
    if (agent.system_pool.handle != 0)
      return &agent;
    const Agent *nearest = nullptr;
    for (const auto &other : agents_)
      if (other->system_pool.handle != 0 && agent.can_reach(other->system_pool) &&
          (!nearest || agent.distance_to(other->system_pool) < agent.distance_to(nearest->system_pool)))
        nearest = other.get();
    return nearest;
  }

  // With no context on the agent, the fault is the application's, and no call of ours would report it:
  // ROCr is left to do that.
  static hsa_status_t on_event(const hsa_amd_event_t *event, void *data) noexcept {
    if (event->event_type != HSA_AMD_GPU_MEMORY_FAULT_EVENT)
      return HSA_STATUS_ERROR;
    const hsa_amd_gpu_memory_fault_info_t &fault = event->memory_fault;
    std::string cause;
    attempt([&] {
      cause = concat("GPU memory fault at ", hexadecimal(fault.virtual_address), ", reasons ",
                     hexadecimal(fault.fault_reason_mask));
    });
    log_debug(cause);
    for (const auto &agent : static_cast<Driver *>(data)->agents_)
      if (agent->handle.handle == fault.agent.handle && agent->fault(cause.c_str()))
        return HSA_STATUS_SUCCESS;
    return HSA_STATUS_ERROR;
  }

  const Api api_;
  std::vector<std::unique_ptr<Agent>> agents_; // In the order of `devices`.
  HostMemory host_memory_{api_, agents_};
};

} // namespace

std::unique_ptr<driver::Driver> load() { return std::make_unique<Driver>(); }

} // namespace ferry::hsa
