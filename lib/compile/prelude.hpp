// The portable dialect, in each language that it is compiled as.
#pragma once

#include "driver/kernel.hpp"

namespace ferry {

/// ferry_fail() uses a variable, ferry_error_word, which source.cpp passes down to it.
std::string prelude(driver::Language language);

} // namespace ferry
