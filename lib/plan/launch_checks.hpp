// Whether a launch fits its kernel. Vendors would say so too late, or crash.
#pragma once

#include "plan/launch.hpp"

namespace ferry {

/// Returns false if the grid is empty.
bool check_grid(const Kernel &kernel, const driver::Grid &grid);
void check_arguments(const Kernel &kernel, std::span<const KernelArgument> arguments);
/// As ferry_kernel_check_type().
void check_type(const Kernel &kernel, size_t index, ferry_dtype dtype, bool is_array, const char *type_name);

} // namespace ferry
