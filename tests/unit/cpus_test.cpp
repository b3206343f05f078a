// Lists of CPUs, and cgroups' quotas.
#include "os/cpus.hpp"
#include "os/files.hpp"
#include "support/catch.hpp"
#include "support/scope_exit.hpp"

#include <filesystem>
#include <map>

using namespace ferry;

namespace {

/// Such as "0 1 3", or "refused".
std::string parsed_cpus(const std::string &list) {
  const std::optional<cpu_set_t> set = parse_cpus(list);
  if (!set)
    return "refused";
  std::string numbers;
  for (size_t cpu = 0; cpu < CPU_SETSIZE; ++cpu)
    if (CPU_ISSET(cpu, &*set))
      numbers += concat(numbers.empty() ? "" : " ", cpu);
  return numbers;
}

/// For that text of /proc/self/cgroup, and those files below /sys/fs/cgroup.
size_t quota_with(const char *membership, const std::map<std::string, std::string> &files) {
  const TemporaryFolder folder;
  const std::filesystem::path root = folder.path_of("root");
  const ScopeExit clean_up([&] { attempt([&] { std::filesystem::remove_all(root); }); });
  for (const auto &[name, text] : files) {
    std::filesystem::create_directories((root / name).parent_path());
    write_file(root / name, text);
  }
  write_file(folder.path_of("cgroup"), membership);
  return cpu_quota(folder.path_of("cgroup").c_str(), root.native());
}

} // namespace

TEST_CASE("a list of CPUs is read as taskset reads it") {
  const long machine = sysconf(_SC_NPROCESSORS_CONF);
  CHECK(parsed_cpus("0") == "0");
  CHECK(parsed_cpus("0-0,0") == "0");
  CHECK(parsed_cpus(concat(machine - 1)) == concat(machine - 1));
  for (const char *list :
       {"", ",", "0,", ",0", "0-", "-1", "1-0", "0-0-0", "0;0", "all", "99999999999999999999"})
    CHECK(parsed_cpus(list) == "refused");
  CHECK(parsed_cpus(concat(machine)) == "refused");
  CHECK(parsed_cpus(concat("0-", machine)) == "refused");
  if (machine < 2) {
    WARN("skipped: lists of several CPUs, since there is only one");
    return;
  }
  CHECK(parsed_cpus("0-1") == "0 1");
  CHECK(parsed_cpus("1,0") == "0 1");
}

TEST_CASE("a cgroup's quota is the least on the way to the root, rounded up") {
  CHECK(quota_with("0::/\n", {{"cpu.max", "200000 100000\n"}}) == 2);
  CHECK(quota_with("0::/a/b\n", {{"a/b/cpu.max", "250000 100000\n"}}) == 3);
  CHECK(quota_with("0::/a/b\n", {{"a/b/cpu.max", "1000 100000\n"}}) == 1);
  CHECK(quota_with("0::/a/b\n", {{"a/b/cpu.max", "max 100000\n"},
                                 {"a/cpu.max", "400000 100000\n"},
                                 {"cpu.max", "800000 100000\n"},
                                 {"a/c/cpu.max", "100000 100000\n"}}) == 4);
  // In a container, the root may be the cgroup that the path names.
  CHECK(quota_with("0::/outside/path\n", {{"cpu.max", "300000 100000\n"}}) == 3);
  CHECK(quota_with("5:memory:/a\n4:cpu,cpuacct:/a\n", {{"cpu,cpuacct/a/cpu.cfs_quota_us", "150000\n"},
                                                       {"cpu,cpuacct/a/cpu.cfs_period_us", "50000\n"}}) == 3);
}

TEST_CASE("a quota that is absent, unlimited or damaged is no limit") {
  CHECK(cpu_quota("/no/such/file") == SIZE_MAX);
  CHECK(quota_with("0::/a\n", {}) == SIZE_MAX);
  CHECK(quota_with("nonsense", {{"cpu.max", "100000 100000\n"}}) == SIZE_MAX);
  for (const char *text : {"max 100000\n", "", "100000\n", "100000 0\n", "0 100000\n"})
    CHECK(quota_with("0::/\n", {{"cpu.max", text}}) == SIZE_MAX);
  CHECK(quota_with("4:cpu:/\n", {{"cpu/cpu.cfs_quota_us", "-1\n"}, {"cpu/cpu.cfs_period_us", "100000\n"}}) ==
        SIZE_MAX);
}
