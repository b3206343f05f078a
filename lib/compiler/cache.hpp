// Compiled kernels, kept in memory and on disk. Nothing that goes wrong here is a failure.
#pragma once

#include "driver/kernel.hpp"

namespace ferry::kernel_cache {

/// All that the compiler's result depends on. `toolchain` is Toolchain::identity().
std::string key(std::string_view toolchain, const driver::Source &source);

/// Null if it is not there.
std::shared_ptr<const driver::Binary> find(const std::string &key) noexcept;
void store(const std::string &key, const std::shared_ptr<const driver::Binary> &binary) noexcept;

} // namespace ferry::kernel_cache
