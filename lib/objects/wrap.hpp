// The caller's memory as a buffer that is tracked by its address.
#pragma once

#include "objects/buffer.hpp"

namespace ferry {

Ref<Buffer> wrap(Context &context, std::byte *host, size_t size, uint32_t flags, ferry_release_fn release,
                 void *user);

/// For an adopted pointer. Devices that have pointers share the process's address space, so address_index
/// serves for their memory too.
Ref<Buffer> wrap_device_memory(Context &context, const driver::Address &address, size_t size, uint32_t flags,
                               ReleaseFunction release);

/// For the one operation that it is then used in.
Ref<Buffer> wrap_temporarily(Context &context, std::byte *host, size_t size);

} // namespace ferry
