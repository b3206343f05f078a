// The vendors' variables that hide GPUs from a process, such as CUDA_VISIBLE_DEVICES.
#pragma once

#include "support/text.hpp"

namespace ferry::driver {

/// Whether such a variable's value hides every GPU, whichever there are. Vendors end the list at the first
/// entry that is neither an index nor a UUID, so "", "-1" and "none" all do. Null stands for one that is
/// unset.
inline bool hides_every_gpu(const char *value) {
  if (!value)
    return false;
  const std::string_view list = trimmed(value);
  return list.find_first_of("0123456789") != 0 && !list.starts_with("GPU-") && !list.starts_with("MIG-");
}

} // namespace ferry::driver
