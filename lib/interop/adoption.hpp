// Device memory that passes between this library and others. Whoever names the same bytes gets the same
// record: a pool's block is found by what it was lent as, another library's object by its handle, and
// another library's pointer by address_index.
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
/// For a block that was lent, when its buffer has gone.
void forget_lent(TrackedBlock &block) noexcept;

} // namespace ferry
