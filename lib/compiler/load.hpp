// From a compiler's input to a loaded function, through the cache.
#pragma once

#include "driver/driver.hpp"

namespace ferry {

/// `name` is for the log. A source that reads other files is not `cacheable`.
std::unique_ptr<driver::Function> compile_and_load(const driver::Session &session,
                                                   driver::Toolchain &toolchain, const driver::Source &source,
                                                   std::string_view name, bool cacheable);

std::unique_ptr<driver::Function> load(const driver::Session &session, driver::Toolchain &toolchain,
                                       const driver::Binary &binary);

} // namespace ferry
