// Copies in chunks through the staging ring, the read of one overlapped with the write of the last.
#pragma once

#include "copy/route.hpp"

namespace ferry {

/// Whether the ends are the same memory and share bytes.
bool overlap(const Endpoint &dst, const Endpoint &src, size_t size) noexcept;

/// Blocks until it has finished, and behaves like memmove. Sets `started` before it changes `dst`.
void copy_staged(const Endpoint &dst, const Endpoint &src, size_t size, bool &started);

} // namespace ferry
