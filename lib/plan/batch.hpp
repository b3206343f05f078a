// Plans many copies as one operation.
#pragma once

#include "plan/operation.hpp"
#include "plan/waves.hpp"

namespace ferry {

/// The sources share a context, as do the destinations. Their bytes are added to the operation.
std::vector<Command> plan_batch(const std::vector<Entry> &entries, Operation &operation);

} // namespace ferry
