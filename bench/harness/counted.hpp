// The cases whose instructions bench/run counts with callgrind, over the CUDA driver that does nothing.
#pragma once

#include "harness/suites.hpp"

namespace cli::bench {

/// Runs the case Options::counted_case for one entrant: first to warm up, and then within
/// ferry_counted_run(). Throws unless the driver was given one operation for each call.
void counted(const Options &options);

} // namespace cli::bench
