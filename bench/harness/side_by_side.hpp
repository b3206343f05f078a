// What a case of `gpuferry bench` runs on: a rig for gpuferry, and one for its baseline.
#pragma once

#include "harness/ferry.hpp"
#include "harness/rig.hpp"

namespace cli::bench {

struct SideBySide {
  SideBySide(const Device &device, std::unique_ptr<RawDevice> baseline, size_t bytes)
      : host(bytes), ours(host, bytes, open_ferry(device)), raw(host, bytes, std::move(baseline)) {}

  Ferry &ferry() const { return static_cast<Ferry &>(ours.device()); }

  /// `make` gives the contender of either rig.
  Comparison compare_each(const auto &make, int repetitions) {
    const Contender first = make(ours); // It may throw NoCompiler, before the baseline needs one.
    return compare(first, make(raw), repetitions);
  }

  const HostSide host;
  Rig ours, raw;
};

} // namespace cli::bench
