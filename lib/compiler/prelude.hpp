// The types, qualifiers and functions that a translated source uses, in each language that it is compiled as.
#pragma once

#include "driver/kernel.hpp"

namespace ferry {

std::string prelude(driver::Language language);

} // namespace ferry
