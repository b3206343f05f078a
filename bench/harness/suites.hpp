// bench/run's groups of measurements. Each prints one JSON object for each, with every sample.
#pragma once

#include "harness/pyopencl.hpp"
#include "harness/raw.hpp"

#include <map>

namespace cli::bench {

struct Options {
  Device device;
  size_t largest; ///< The size that sweeps end at.
  bool quick;
  std::string only{};       ///< The one entrant to run, if it is not empty.
  PyopenclWorker *pyopencl; ///< May be null.
  std::string counted_case;
};

/// The one that Options::only names.
std::unique_ptr<RawDevice> open_entrant(const Options &options);

/// The suite that runs Options::counted_case for one entrant, within ferry_counted_run().
void counted(const Options &options);

extern const std::map<std::string, void (*)(const Options &)> suites;

/// The peers that were compiled in.
std::vector<std::string> built_peers();

} // namespace cli::bench
