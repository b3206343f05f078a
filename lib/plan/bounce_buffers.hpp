// Temporary device memory, for arguments that a kernel cannot use where they are: host memory, and
// memory that starts where the vendor, or the type of its elements, allows no argument to.
#pragma once

#include "plan/launch.hpp"
#include "plan/launch_work.hpp"

namespace ferry {

/// Points the plan's arguments, of which `arguments` are those from `first` on, to their bounce buffers, and
/// adds the copies. Arguments that overlap share one. Keep the result until the launch is queued.
std::vector<Ref<Buffer>> add_bounce_buffers(const Kernel &kernel, std::span<const KernelArgument> arguments,
                                            size_t first, Stream &stream, LaunchPlan &plan,
                                            Footprint &footprint);

/// Device memory for one operation on `stream`.
Ref<Buffer> add_temporary(size_t size, Stream &stream, Footprint &footprint);

} // namespace ferry
