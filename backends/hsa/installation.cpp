#include "hsa/installation.hpp"

#include "common/shared_library.hpp"
#include "common/visibility.hpp"
#include "os/files.hpp"
#include "os/settings.hpp"

#include <link.h>

#include <array>
#include <cstdio>
#include <numeric>

namespace ferry::hsa {
namespace {

constexpr const char *runtime_name = "libhsa-runtime64.so.1";

std::vector<std::string> rocm_folders() {
  std::vector<std::string> folders;
  if (!settings().rocm_path.empty())
    folders.push_back(settings().rocm_path + "/lib");
  folders.emplace_back("/opt/rocm/lib");
  return folders;
}

const char *hip_device_list() noexcept {
  const char *list = std::getenv("HIP_VISIBLE_DEVICES");
  return list ? list : std::getenv("CUDA_VISIBLE_DEVICES");
}

/// The UUIDs of the GPUs of a ROCr that has been initialised.
std::vector<std::string> gpu_uuids(void *runtime) {
  using Visit = int (*)(uint64_t agent, void *data);
  using Agents = std::array<uint64_t, 1024>;
  constexpr int info_device = 17, info_uuid = 0xA011, type_gpu = 1;
  const auto iterate = driver::find_symbol<int (*)(Visit, void *)>(runtime, "hsa_iterate_agents");
  const auto get_info = driver::find_symbol<int (*)(uint64_t, int, void *)>(runtime, "hsa_agent_get_info");
  if (!iterate || !get_info)
    return {};

  Agents agents{};
  const auto note = [](uint64_t agent, void *data) {
    Agents &list = *static_cast<Agents *>(data);
    *std::find(list.begin(), list.end() - 1, 0) = agent;
    return 0;
  };
  iterate(note, &agents);
  std::vector<std::string> uuids;
  for (const uint64_t agent : agents) {
    int type = 0;
    if (agent == 0 || get_info(agent, info_device, &type) != 0 || type != type_gpu)
      continue;
    std::array<char, 64> uuid{};
    get_info(agent, info_uuid, uuid.data());
    uuids.emplace_back(uuid.data());
  }
  return uuids;
}

/// What came of looking for ROCr.
struct Search {
  void *library = nullptr;
  std::string problem = {};
  bool installed = true; ///< Even if it cannot be loaded, as when it lacks a dependency.
};

Search try_to_open(const std::string &path) {
  if (void *library = driver::open_library(path.c_str()))
    return {library};
  const std::string problem = dlerror();
  const bool absent = problem.starts_with(path + ": cannot open") || problem.ends_with("file too short");
  return {nullptr, problem, !absent};
}

Search search_for_runtime() {
  if (const std::string &chosen = settings().hsa_library; !chosen.empty()) {
    const Search search = try_to_open(chosen);
    return {search.library, "cannot use FERRY_HSA_LIBRARY: " + search.problem};
  }
  const std::string loaded = loaded_library("libhsa-runtime64");
  Search best = try_to_open(loaded.empty() ? runtime_name : loaded);
  for (const std::string &folder : rocm_folders())
    if (!best.library)
      if (Search next = try_to_open(concat(folder, "/", runtime_name)); next.installed)
        best = std::move(next);
  best.problem +=
      "; install ROCm (Debian: libhsa-runtime64-1) to use AMD GPUs, or set FERRY_HSA_LIBRARY to its path";
  return best;
}

/// The number of a KFD node's /dev/dri/renderD file: 0 for a CPU or a hidden GPU, and -1 past the last node.
int render_minor_of(int node) {
  const std::string path = concat("/sys/devices/virtual/kfd/kfd/topology/nodes/", node, "/properties");
  FILE *const file = std::fopen(path.c_str(), "re");
  if (!file)
    return errno == EPERM ? 0 : -1;
  int minor = 0;
  for (std::array<char, 128> line{}; std::fgets(line.data(), line.size(), file);)
    std::sscanf(line.data(), "drm_render_minor %d", &minor);
  std::fclose(file);
  return minor;
}

} // namespace

std::string loaded_library(std::string_view stem) {
  struct Wanted {
    std::string_view stem;
    const char *path = "";
  } wanted{stem};
  const auto visit = [](dl_phdr_info *library, size_t, void *data) {
    auto &found = *static_cast<Wanted *>(data);
    const std::string_view name = library->dlpi_name;
    if (!name.substr(name.rfind('/') + 1).starts_with(found.stem))
      return 0;
    found.path = library->dlpi_name;
    return 1;
  };
  dl_iterate_phdr(visit, &wanted);
  return wanted.path;
}

void *open_runtime() {
  const Search search = search_for_runtime();
  if (!search.library)
    fail(FERRY_ERR_NO_DEVICE, search.problem);
  return search.library;
}

std::vector<std::string> library_folders() {
  std::vector<std::string> folders = rocm_folders();
  link_map *runtime = nullptr;
  if (dlinfo(open_runtime(), RTLD_DI_LINKMAP, &runtime) == 0) {
    const std::string_view path = runtime->l_name;
    folders.emplace(folders.begin(), path.substr(0, path.rfind('/')));
  }
  return folders;
}

int kernel_driver_error() noexcept { return File(open("/dev/kfd", O_RDWR | O_CLOEXEC)) ? 0 : errno; }

// HIP takes indices and the starts of UUIDs, skips a repeated GPU, and stops at an entry that names none.
std::vector<size_t> visible_gpus(std::span<const std::string> uuids) {
  std::vector<size_t> visible;
  const char *setting = hip_device_list();
  if (!setting) {
    visible.resize(uuids.size());
    std::iota(visible.begin(), visible.end(), 0);
    return visible;
  }
  for (std::string_view list = setting; !list.empty();) {
    const std::string_view entry = list.substr(0, list.find(','));
    list.remove_prefix(std::min(entry.size() + 1, list.size()));
    size_t index = 0;
    while (index < uuids.size() &&
           !(entry.starts_with("GPU-") ? uuids[index].starts_with(entry) : entry == concat(index)))
      ++index;
    if (index == uuids.size())
      break;
    if (std::find(visible.begin(), visible.end(), index) == visible.end())
      visible.push_back(index);
  }
  return visible;
}

// A container or a job that was not given a GPU has no render node for it, or is denied that with EPERM.
bool kernel_driver_offers_gpu() {
  if (std::getenv("ROCR_VISIBLE_DEVICES") || driver::hides_every_gpu(hip_device_list()))
    return false;
  for (int node = 0, minor = 0; (minor = render_minor_of(node)) >= 0; ++node)
    if (minor != 0 &&
        (File(open(concat("/dev/dri/renderD", minor).c_str(), O_RDWR | O_CLOEXEC)) || errno == EACCES))
      return true;
  return false;
}

// Without ROCr an AMD GPU is only a display's. Without /dev/kfd there is none, or a container hides it.
bool gpu_is_installed() {
  if (driver::hides_every_gpu(std::getenv("ROCR_VISIBLE_DEVICES")) ||
      driver::hides_every_gpu(hip_device_list()) || kernel_driver_error() == ENOENT)
    return false;
  const Search search = search_for_runtime();
  if (!search.library)
    return search.installed;
  const auto init = driver::find_symbol<int (*)()>(search.library, "hsa_init");
  if (!init || init() != 0)
    return true;
  const std::vector<std::string> uuids = gpu_uuids(search.library);
  return uuids.empty() ? kernel_driver_offers_gpu() : !visible_gpus(uuids).empty();
}

} // namespace ferry::hsa
