// Plans many copies as one operation.
#pragma once

#include "plan/operation.hpp"
#include "plan/waves.hpp"

namespace ferry {

/// All sources are of one context, and all destinations of one. The bytes that they use are added to the
/// operation.
std::vector<Command> plan_batch(const std::vector<Entry> &entries, Operation &operation);

} // namespace ferry
