// The system's C compiler, for devices with Caps::host_kernels.
#pragma once

#include "driver/kernel.hpp"

namespace ferry::host {

/// Its functions are Kernels.
driver::Toolchain &c_toolchain();

} // namespace ferry::host
