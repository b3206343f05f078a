// Plans strided and converting copies between any two memories.
#pragma once

#include "array/layout.hpp"
#include "plan/operation.hpp"

namespace ferry {

/// The bytes of a buffer from an array's lowest to its highest.
struct Span {
  const Buffer &buffer;
  size_t offset;
  size_t size;
};

/// For a simplified part, between two spans that share no byte. It finds its kernels and scratch memory now,
/// so a method that lacks either is never chosen.
CommandOf<Strided> plan_strided(const Endpoint &dst, size_t dst_span, const Endpoint &src, size_t src_span,
                                const Part &part, Operation &operation);

/// Queues the copy. `part` is measured from the spans' starts, has elements, and is simplified here.
void copy_strided(const Span &dst, const Span &src, Part &part, Stream &stream);

} // namespace ferry
