// The FERRY_ environment variables, read once.
#pragma once

#include "support/error.hpp"
#include "support/range.hpp"

#include <atomic>
#include <optional>
#include <sched.h>

namespace ferry {

struct Settings {
  /// Reads the environment. A value that cannot be understood keeps its default and sets `problem`.
  Settings();

  std::string device;
  bool force_staging = false;
  uint64_t staging_bytes = 64 * MiB;
  std::optional<uint64_t> pool_bytes;
  std::optional<cpu_set_t> cpus;
  std::string c_compiler;
  std::string hsa_library; ///< Empty to search for it.
  std::string rocm_path;
  std::string cache_folder; ///< Empty if there is none.
  uint64_t cache_bytes = 256 * MiB;
  std::string trace_path; ///< Empty for no trace.
  Failure problem;
};

const Settings &settings();
/// FERRY_LOG=debug, once the settings have been read. Every call asks, so it is one load.
[[gnu::visibility("hidden")]] inline constinit std::atomic<bool> logging{false};

/// "4096", "64M", "64 MiB", "1.5g" and the like. All units are powers of 1024.
std::optional<uint64_t> parse_bytes(std::string_view typed);

} // namespace ferry
