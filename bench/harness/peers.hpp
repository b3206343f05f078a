// The other libraries that bench/run measures. `gpuferry bench` is built without them.
#pragma once

#include "harness/raw.hpp"

namespace cli::bench {

// These throw Unsupported for a device that they cannot be sure to find.
std::unique_ptr<RawDevice> open_gpuarray(const Device &device);
std::unique_ptr<RawDevice> open_starpu(const Device &device);

inline bool is_first_of(const Device &device, std::string_view driver) {
  return device.driver == driver && device.ordinal == 0;
}

} // namespace cli::bench
