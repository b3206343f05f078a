// Many copies through the staging ring, packed side by side.
#pragma once

#include "exec/gather.hpp"

namespace ferry {

/// The sources or the destinations.
struct BatchEnd {
  Context *device = nullptr; ///< Null if they are host memory.
  /// Gathers or scatters a chunk in `scratch`. Without it, the vendor copies each piece.
  driver::Function *gather = nullptr;
  driver::Address scratch{};
};

/// The scratch memory that an end needs, for pieces of that many bytes in all.
size_t batch_chunk_bytes(size_t total);

/// Blocks until it has finished. The pieces are independent. Sets `started` once any may have been written.
void copy_batch_staged(const BatchEnd &dst, const BatchEnd &src, const Pieces &pieces, bool &started);

} // namespace ferry
