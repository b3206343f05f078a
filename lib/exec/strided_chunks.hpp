// Strided copies through the staging ring. Only the elements travel, packed, and in the narrower type.
#pragma once

#include "array/pages.hpp"
#include "exec/host_view.hpp"
#include "exec/pipeline.hpp"
#include "exec/strided_kernels.hpp"

namespace ferry {

/// One array of a strided copy.
struct StridedEnd {
  driver::Address start; ///< Of its span. Parts are measured from here.
  size_t span = 0;
  /// For a staged copy, the kernels that pack or unpack a chunk in `scratch`. Without them the vendor's
  /// copies do, or on the host the CPU.
  StridedKernels kernels{};
  driver::Address scratch{};

  /// Arrays that overlap pass through another. On the host, that is allocated only while the copy runs.
  [[nodiscard]] bool is_temporary() const noexcept { return !start.host && !start.session && !start.handle; }
};

/// A copy whose two sides share no byte. On a queue, `dst.kernels` do it, or else the vendor's box copies.
struct Strided {
  StridedEnd dst;
  StridedEnd src;
  Part part; ///< Simplified.
};

/// The same, once for each page. On a queue, `page.dst.kernels` do it.
struct Indexed {
  Strided page;
  std::shared_ptr<const PageList> pages;
  driver::Address table; ///< For those kernels, the pages in device memory.
};

/// Whether the elements travel in the destination's order, and not the source's. A file's order comes first,
/// and then that of a device that is written.
inline bool travels_in_dst_order(const driver::Address &dst, const driver::Address &src) noexcept {
  return dst.in_file() || (!src.in_file() && !suits_cpu(dst));
}
/// What a kernel on the source's or the destination's device would do to stage a simplified part.
Part packing(const Part &part, bool in_dst_order);
Part unpacking(const Part &part, bool in_dst_order);
/// The scratch memory that either needs.
size_t packed_chunk_bytes(const Part &part, size_t pages);

/// `pages` may be null, and otherwise outlives the result. Sets `started` once `dst` may have changed.
std::unique_ptr<ChunkSource> chunks_of(const Strided &copy, const PageList *pages, bool &started);

} // namespace ferry
