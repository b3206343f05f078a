#include "os/cpus.hpp"

#include "os/files.hpp"
#include "os/process.hpp"
#include "os/settings.hpp"

#include <charconv>
#include <dirent.h>
#include <sstream>

namespace ferry {
namespace {

constinit process::Global<Cpus> process_cpus;
constinit cpu_set_t cpus_at_load{};

// OpenMP runtimes and MPI launchers bind the main thread later.
[[gnu::constructor]] void note_cpus_at_load() {
  sched_getaffinity(getpid(), sizeof cpus_at_load, &cpus_at_load);
}

} // namespace

Cpus::Cpus() : set(settings().cpus.value_or(cpus_at_load)) {
  size_t quota = SIZE_MAX;
  if (!settings().cpus) {
    const std::unique_ptr<DIR, int (*)(DIR *)> threads(opendir("/proc/self/task"), closedir);
    while (const dirent *thread = threads ? readdir(threads.get()) : nullptr)
      if (cpu_set_t own; sched_getaffinity(std::atoi(thread->d_name), sizeof own, &own) == 0)
        CPU_OR(&set, &set, &own);
    quota = cpu_quota();
  }
  count = std::clamp<size_t>(CPU_COUNT(&set), 1, quota);
}

const Cpus &cpus() { return *process_cpus; }

std::optional<cpu_set_t> parse_cpus(std::string_view list) {
  cpu_set_t set{};
  for (const char *next = list.data(), *end = next + list.size();; ++next) {
    size_t first = 0;
    auto parsed = std::from_chars(next, end, first);
    size_t last = first;
    if (parsed.ec == std::errc() && parsed.ptr != end && *parsed.ptr == '-')
      parsed = std::from_chars(parsed.ptr + 1, end, last);
    next = parsed.ptr;
    if (parsed.ec != std::errc() || (next != end && *next != ',') || last < first ||
        last >= static_cast<size_t>(sysconf(_SC_NPROCESSORS_CONF)))
      return std::nullopt;
    for (; first <= last; ++first)
      CPU_SET(first, &set);
    if (next == end)
      return set;
  }
}

size_t cpu_quota(const char *membership, std::string_view root) {
  size_t least = SIZE_MAX;
  std::istringstream lines(read_if_there(membership));
  // A line is "0::/path" in version 2, and "4:cpu,cpuacct:/path" in version 1.
  for (std::string id, controllers, path;
       getline(lines, id, ':') && getline(lines, controllers, ':') && getline(lines, path);) {
    for (size_t end = path.size(); end != path.npos; end = end == 0 ? path.npos : path.rfind('/', end - 1)) {
      const std::string files = concat(root, "/", controllers, path.substr(0, end), "/cpu.");
      std::istringstream limit(read_if_there(files + "max") + read_if_there(files + "cfs_quota_us") +
                               read_if_there(files + "cfs_period_us"));
      if (long quota = 0, period = 0; limit >> quota >> period && quota > 0 && period > 0)
        least = std::min<size_t>(least, (quota - 1) / period + 1);
    }
  }
  return least;
}

} // namespace ferry
