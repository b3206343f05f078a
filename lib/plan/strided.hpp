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
Command plan_strided(const Endpoint &dst, const Endpoint &src, Strided copy, Operation &operation);

/// Queues the copy. `part` is measured from the spans' starts, has elements, and need not be simplified.
void copy_strided(const Span &dst, const Span &src, Part part, Stream &stream);

} // namespace ferry
