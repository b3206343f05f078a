// The C that runs blocks of a portable kernel on one thread of the host.
#pragma once

#include "driver/kernel.hpp"

namespace ferry::host {

/// As Toolchain::epilogue(). It exports a Module.
std::string runner(std::string_view entry, size_t parameter_count, driver::KernelTraits traits);

} // namespace ferry::host
