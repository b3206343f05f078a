// The CPUs that the library's threads run on.
#pragma once

#include <optional>
#include <sched.h>
#include <string_view>

namespace ferry {

struct Cpus {
  /// FERRY_CPUS; or else those of the main thread when the library was loaded, and of all threads now.
  Cpus();

  cpu_set_t set{};
  size_t count = 1; ///< How many can be kept busy: without FERRY_CPUS, no more than the cgroup's quota.
};

/// Allocates when it is first called, which is when a context is opened.
const Cpus &cpus();

/// A list such as "0-3,8", as taskset takes it.
std::optional<cpu_set_t> parse_cpus(std::string_view list);

/// In CPUs, rounded up: the least on the way to the root from the cgroups that `membership` lists.
size_t cpu_quota(const char *membership = "/proc/self/cgroup", std::string_view root = "/sys/fs/cgroup");

} // namespace ferry
