// The caller's host memory as a buffer.
#pragma once

#include "core/buffer.hpp"

namespace ferry {

Ref<Buffer> wrap(Context &context, std::byte *host, size_t size, uint32_t flags, ferry_release_fn release,
                 void *user);

/// For the one operation that it is then used in.
Ref<Buffer> wrap_temporarily(Context &context, std::byte *host, size_t size);

} // namespace ferry
