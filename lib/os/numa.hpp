// Puts host memory next to the device that will use it, on machines with several NUMA nodes.
#pragma once

#include "support/immovable.hpp"

#include <string_view>

namespace ferry {

inline constexpr int no_numa_node = -1;

/// The node of the device at a PCI address such as "0000:3b:00.0", if the system tells.
int numa_node_of(std::string_view pci, std::string_view devices = "/sys/bus/pci/devices") noexcept;

/// While it lives, the pages that this thread touches first come from `node`, as long as that has any.
/// It does nothing if the system refuses, or if the thread has a policy of its own, as under numactl.
class PreferNode : Immovable {
public:
  explicit PreferNode(int node) noexcept;
  ~PreferNode();

  explicit operator bool() const noexcept { return in_force_; }

private:
  bool in_force_ = false;
};

} // namespace ferry
