// Loads ROCr, and lists its agents. It is never shut down: that would void other users' handles, and
// crashes under a running copy.
#include "hsa/session.hpp"

#include <cstdio>
#include <system_error>

namespace ferry::hsa {
namespace {

std::string advice_about_kernel_driver() {
  const int error = kernel_driver_error();
  if (error == 0)
    return "ROCr cannot use the kernel's driver: install a ROCm that supports this GPU and kernel";
  if (error == ENOENT)
    return "there is no ROCm kernel driver (/dev/kfd): load amdgpu";
  return concat("/dev/kfd cannot be opened (", std::generic_category().message(error),
                "): join its group, which is usually render");
}

class Driver final : public driver::Driver {
public:
  Driver() {
    const hsa_status_t code = api_.init();
    if (code == HSA_STATUS_ERROR_OUT_OF_RESOURCES)
      fail(FERRY_ERR_NO_DEVICE, "hsa_init: error ", hexadecimal(code), "; ", advice_about_kernel_driver());
    api_.check(code, "hsa_init");
    add_agents();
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
  // GPUs come first, numbered as HIP numbers them.
  void add_agents() {
    std::vector<hsa_agent_t> gpus, others;
    std::vector<std::string> uuids;
    for (const hsa_agent_t agent : collect<hsa_agent_t>(api_, "hsa_iterate_agents", api_.iterate_agents)) {
      hsa_device_type_t type{};
      api_.check(api_.agent_get_info(agent, HSA_AGENT_INFO_DEVICE, &type), "hsa_agent_get_info");
      (type == HSA_DEVICE_TYPE_GPU ? gpus : others).push_back(agent);
    }
    for (const hsa_agent_t gpu : gpus) {
      std::array<char, 64> uuid{}; // Older runtimes leave it empty.
      api_.agent_get_info(gpu, static_cast<hsa_agent_info_t>(HSA_AMD_AGENT_INFO_UUID), uuid.data());
      uuids.emplace_back(uuid.data());
    }

    const std::vector<size_t> visible = visible_gpus(uuids);
    if (visible.empty() && !gpus.empty())
      problem = "HIP_VISIBLE_DEVICES or CUDA_VISIBLE_DEVICES hides every GPU";
    if (gpus.empty() && kernel_driver_offers_gpu()) {
      has_unusable_gpu = true;
      problem =
          "ROCr lists none of the kernel's GPUs: get access to /dev/dri/renderD*, or set FERRY_HSA_LIBRARY "
          "to a ROCr that knows the GPU";
    }
    for (const size_t index : visible)
      has_unusable_gpu |= !add(gpus[index]);
    for (const hsa_agent_t agent : others)
      add(agent);
  }

  bool add(hsa_agent_t handle) {
    try {
      ferry_device_info info{};
      agents_.push_back(std::make_unique<Agent>(api_, handle, info));
      devices.push_back(info);
      return true;
    } catch (const Error &error) {
      join(problem, "; ", concat("an agent is left out: ", error.what()));
      return false;
    }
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

  // Once a handler claims a fault, ROCr neither prints it nor aborts, and the work that it stopped never
  // ends. So a fault is claimed only where a call of ours will report it. It may be the application's even
  // then, whose own waits hang, so it is printed too.
  static hsa_status_t on_event(const hsa_amd_event_t *event, void *data) noexcept {
    if (event->event_type != HSA_AMD_GPU_MEMORY_FAULT_EVENT)
      return HSA_STATUS_ERROR;
    const hsa_amd_gpu_memory_fault_info_t &fault = event->memory_fault;
    std::string cause;
    attempt([&] {
      cause = concat("GPU memory fault at ", hexadecimal(fault.virtual_address), ", reasons ",
                     hexadecimal(fault.fault_reason_mask));
    });
    const auto &self = *static_cast<Driver *>(data);
    for (size_t ordinal = 0; ordinal < self.agents_.size(); ++ordinal) {
      Agent &agent = *self.agents_[ordinal];
      if (agent.handle.handle != fault.agent.handle)
        continue;
      const bool claimed = agent.is_in_use();
      if (claimed)
        std::fprintf(stderr, "gpuferry: hsa:%zu: %s\n", ordinal, cause.c_str());
      agent.fault(cause.c_str());
      return claimed ? HSA_STATUS_SUCCESS : HSA_STATUS_ERROR;
    }
    return HSA_STATUS_ERROR;
  }

  const Api api_;
  std::vector<std::unique_ptr<Agent>> agents_; // In the order of `devices`.
  HostMemory host_memory_{api_, agents_};
};

} // namespace

std::unique_ptr<driver::Driver> load() { return std::make_unique<Driver>(); }

} // namespace ferry::hsa
