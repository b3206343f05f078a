// The steps of commands that have a file at one end, and host memory at the other.
#pragma once

#include "exec/fill.hpp"
#include "exec/gather.hpp"
#include "exec/host_view.hpp"
#include "exec/strided_chunks.hpp"

namespace ferry {

void copy_with_file(const driver::Address &dst, const driver::Address &src, size_t size);
/// `room` is scratch memory.
void copy_with_file(const driver::Address &dst, const driver::Address &src, const Part &part,
                    const PageList *pages, std::span<std::byte> room);
/// `view` has the other ends. The pieces are best sorted by their place in the files.
void copy_with_files(const Pieces &pieces, size_t bytes, const HostView &view);

/// These use the ring's slots only as scratch memory. `pages` may be null, and otherwise outlives the result.
std::unique_ptr<ChunkSource> file_chunks_of(const Strided &copy, const PageList *pages);
std::unique_ptr<ChunkSource> file_chunks_of(const Fill &fill, size_t size);

} // namespace ferry
