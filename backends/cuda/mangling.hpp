// What a kernel's C++ symbol says of its parameters.
#pragma once

#include "driver/kernel.hpp"

namespace ferry::cuda {

/// Adds what is certain to `parameters`, which have their sizes. An `extern "C"` kernel's symbol says
/// nothing.
void describe_from_symbol(const std::string &symbol, std::vector<driver::Parameter> &parameters);

} // namespace ferry::cuda
