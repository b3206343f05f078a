// Temporary device memory, for arguments that a kernel cannot use where they are: host memory, and
// memory that starts where the vendor, or the type of its elements, allows no argument to.
#pragma once

#include "plan/launch.hpp"

namespace ferry {

/// The copies around a launch.
struct Bounces {
  std::vector<Command> before;
  std::vector<Command> after;
};

/// Points the `slots` of those arguments to their bounce buffers. Arguments that overlap share one.
Bounces plan_bounces(const Kernel &kernel, std::span<const KernelArgument> arguments,
                     std::span<driver::Argument> slots, Operation &operation);

} // namespace ferry
