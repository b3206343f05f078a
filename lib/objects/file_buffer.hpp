// A range of a file, as a buffer.
#pragma once

#include "objects/buffer.hpp"

namespace ferry {

/// See ferry_buffer_wrap_file().
Ref<Buffer> wrap_file(Context &context, int descriptor, uint64_t offset, uint64_t size, bool read_only);

} // namespace ferry
