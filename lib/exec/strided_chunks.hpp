// Strided copies through the staging ring. Only the elements travel, packed, and in the narrower type.
#pragma once

#include "exec/strided_kernels.hpp"
#include "plan/route.hpp"

namespace ferry {

/// One array of a strided copy.
struct StridedEnd {
  Endpoint start; ///< Of its span. Parts are measured from here.
  size_t span = 0;
  /// For a staged copy, the kernels that pack or unpack a chunk in `scratch`. Without them the vendor's
  /// copies do, or on the host the CPU.
  StridedKernels kernels{};
  driver::Address scratch{};
};

/// What a kernel on the source's or the destination's device would do to stage a simplified part.
Part packing(const Part &part, bool dst_is_device);
Part unpacking(const Part &part);
/// The scratch memory that either needs.
size_t packed_chunk_bytes(const Part &part);

/// Blocks until it has finished. The part is simplified, and the ends share no byte. Sets `started` once
/// `dst` may have changed.
void copy_strided_staged(const StridedEnd &dst, const StridedEnd &src, const Part &part, bool &started);

} // namespace ferry
