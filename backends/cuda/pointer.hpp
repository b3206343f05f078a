// What CUDA knows about a pointer.
#pragma once

#include "cuda/api.hpp"
#include "support/range.hpp"

namespace ferry::cuda {

struct PointerFacts {
  CUcontext context = nullptr; ///< Null for memory from a stream-ordered pool, or mapped by cuMemMap.
  int ordinal = 0;
  bool managed = false;
  std::byte *host = nullptr; ///< Set for pinned memory.
  Range allocation;          ///< Empty if the driver does not say.
};

/// Needs no current context. Throws FERRY_ERR_INVALID if the memory is not CUDA's.
PointerFacts ask_about(const Api &cu, const void *pointer);

} // namespace ferry::cuda
