// The C that runs blocks of a portable kernel on one thread of the host.
#pragma once

#include "dialect/program.hpp"

namespace ferry::host_source {

/// It follows a text that has the kernel `entry`, and its parameters' types as ferry_type_0 and on. It
/// exports the Module of backends/host/kernel.hpp.
std::string runner(std::string_view entry, size_t parameter_count, const dialect::Uses &uses);

} // namespace ferry::host_source
