// Plans strided and converting copies between any two memories.
#pragma once

#include "array/layout.hpp"
#include "objects/buffer.hpp"

namespace ferry {

/// The bytes of a buffer from an array's lowest to its highest.
struct Span {
  const Buffer &buffer;
  size_t offset;
  size_t size;
};

/// Queues the copy. `part` is measured from the spans' starts, has elements, and need not be simplified.
void copy_strided(const Span &dst, const Span &src, const Part &part, Stream &stream);

} // namespace ferry
