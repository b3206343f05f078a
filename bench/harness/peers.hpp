// Those who take part beside the raw calls. Each library that C++ can call stands behind RawDevice, so that
// a case is written once, and every entrant pays for the same virtual call.
#pragma once

#include "harness/raw.hpp"

namespace cli::bench {

/// RawDevice::accumulate(), for those that take OpenCL C.
inline constexpr const char *accumulate_in_opencl = R"(
kernel void accumulate(global uint *total, global const uint *a, global const uint *b) {
  ulong i = get_global_id(0);
  total[i] += a[i] + b[i];
})";

std::unique_ptr<RawDevice> open_ferry(const Device &device, uint32_t context_flags);

// These throw Unsupported for a device that they cannot be sure to find.
std::unique_ptr<RawDevice> open_gpuarray(const Device &device);
std::unique_ptr<RawDevice> open_starpu(const Device &device);

inline bool is_first_of(const Device &device, std::string_view driver) {
  return device.driver == driver && device.ordinal == 0;
}

/// Whether it is the device of bench/null_cuda.c.
inline bool does_nothing(const Device &device) {
  return std::string_view(device.model).ends_with("does nothing");
}

} // namespace cli::bench
