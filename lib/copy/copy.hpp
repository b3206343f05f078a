// Copies between any two memories.
#pragma once

#include "copy/copy_work.hpp"
#include "core/buffer.hpp"

namespace ferry {

/// Where a copy starts or ends: in a buffer, whose range has been checked, or at a raw pointer.
struct Place {
  Place(const Buffer &in, size_t at) noexcept : buffer(&in), offset(at) {}
  explicit Place(const void *pointer) noexcept : raw(static_cast<std::byte *>(const_cast<void *>(pointer))) {}

  const Buffer *buffer = nullptr;
  size_t offset = 0;
  std::byte *raw = nullptr;
};

/// Chooses the route. Pins that it relies on last for the operation that `footprint` belongs to.
CopyPlan plan_copy(const Place &dst, const Place &src, size_t size, Footprint &footprint);

/// Queues the copy on `stream`, or with none runs it and blocks.
void copy(const Place &dst, const Place &src, size_t size, Stream *stream);

/// The route between two buffers, with the peer copy tried if that is in question.
Route route_between(const Buffer &dst, const Buffer &src);

/// See ferry_buffer_transfer().
Ref<Buffer> transfer(Context &to, Buffer &src, size_t offset, size_t size, bool may_share, Stream &stream);

} // namespace ferry
