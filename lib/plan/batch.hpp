// Plans many copies as one operation.
#pragma once

#include "plan/waves.hpp"

namespace ferry {

/// Queues them. All sources are of one context, and all destinations of one.
void copy_batch(const std::vector<Entry> &entries, Stream &stream);

} // namespace ferry
