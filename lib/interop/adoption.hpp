// Device memory that passes between this library and others. Whoever names the same bytes is ordered alike:
// the address index finds a pool's block by what it was lent as, and another library's object by its handle.
#pragma once

#include "objects/buffer.hpp"

namespace ferry {

/// See ferry_buffer_adopt().
Ref<Buffer> adopt_memory(Context &context, void *native, size_t size, uint32_t flags,
                         ReleaseFunction release);

struct NativeMemory {
  void *handle = nullptr;
  size_t offset = 0;
};
/// See ferry_buffer_native(). From now on the buffer's memory is recognised if it is adopted.
NativeMemory lend(Buffer &buffer);

} // namespace ferry
