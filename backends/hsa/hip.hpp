// The HIP runtime that another library has loaded. We never load one, and need none of its headers.
#pragma once

#include <optional>

namespace ferry::hsa {

/// Waits for the work that is queued on all of HIP's streams of a device, or of every device that HIP has
/// used. It does nothing if no HIP is loaded.
void await_hip(std::optional<int> device) noexcept;

} // namespace ferry::hsa
