// Copies between any two memories.
#pragma once

#include "objects/buffer.hpp"
#include "plan/copy_work.hpp"

namespace ferry {

/// Where a copy starts or ends: in a buffer, whose range has been checked, or at a raw pointer.
struct Place {
  Place(const Buffer &in, size_t at) noexcept : buffer(&in), offset(at) {}
  explicit Place(const void *pointer) noexcept : raw(static_cast<std::byte *>(const_cast<void *>(pointer))) {}

  const Buffer *buffer = nullptr;
  size_t offset = 0;
  std::byte *raw = nullptr;
};

/// One end of a copy whose other end is at `other`. Pins that it relies on last for the operation that
/// `footprint` belongs to.
Endpoint endpoint(const Place &place, const Place &other, size_t size, Footprint &footprint);
/// Finds both ends in that way, and chooses the route.
CopyPlan plan_copy(const Place &dst, const Place &src, size_t size, Footprint &footprint);

/// Queues the copy on `stream`, or with none runs it and blocks.
void copy(const Place &dst, const Place &src, size_t size, Stream *stream);

/// Tries Lane::repeat() for a copy between two buffers.
[[gnu::always_inline]] inline bool repeat_copy(const Buffer &dst, size_t dst_offset, const Buffer &src,
                                               size_t src_offset, size_t size, const Stream &stream) {
  // Host memory that has a block is pinned for its context, if that has a queue.
  const auto suits = [&](const Buffer &buffer) {
    return buffer.block() && &buffer.context() == &stream.context();
  };
  if (size == 0 || !suits(dst) || !suits(src) || &dst.block()->allocation() == &src.block()->allocation() ||
      (dst.on_host() && src.on_host()))
    return false;
  const std::array uses{src.use(src_offset, size, Access::read), dst.use(dst_offset, size, Access::write)};
  return stream.lane().repeat(uses, size, [&](driver::Queue &queue, Tally &tally) {
    queue.copy(dst.address() + dst_offset, src.address() + src_offset, size);
    tally.add_copy(dst.on_host() || src.on_host() ? Route::dma : Route::device, size);
  });
}

/// The route between two buffers, with the peer copy tried if that is in question.
Route route_between(const Buffer &dst, const Buffer &src);

/// See ferry_buffer_transfer().
Ref<Buffer> transfer(Context &to, Buffer &src, size_t offset, size_t size, bool may_share, Stream &stream);

} // namespace ferry
