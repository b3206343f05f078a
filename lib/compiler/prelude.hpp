// The types, qualifiers and functions that a translated source uses.
#pragma once

#include "driver/kernel.hpp"

namespace ferry {

std::string prelude(const driver::Toolchain &toolchain);

} // namespace ferry
