// The system's C compiler, for devices with Caps::host_kernels.
#pragma once

#include "driver/kernel.hpp"

namespace ferry {

/// Its functions are HostKernels.
driver::Toolchain &host_toolchain();

} // namespace ferry
