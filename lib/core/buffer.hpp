// The object behind ferry_buffer.
#pragma once

#include "core/context.hpp"
#include "core/host_map.hpp"

#include <gpuferry/buffer.h>

namespace ferry {

class Buffer : public Handle {
public:
  static constexpr Tag type_tag = Tag::buffer;

  /// Its contents are unspecified. With a `stream`, the block may still be busy there.
  static Ref<Buffer> allocate(Context &context, size_t size, bool pinned, const Lane *stream,
                              Pool::Patience patience);
  /// The range has been checked.
  Ref<Buffer> view(size_t offset, size_t size, uint32_t flags);

  [[nodiscard]] Context &context() const noexcept { return context_; }
  [[nodiscard]] size_t size() const noexcept { return size_; }
  [[nodiscard]] uint32_t flags() const noexcept { return flags_; }
  [[nodiscard]] const driver::Address &address() const noexcept { return address_; }
  /// Whether the host can address it. Unlike address(), this holds for an empty buffer too.
  [[nodiscard]] bool on_host() const noexcept { return on_host_; }
  [[nodiscard]] bool wrapped() const noexcept { return wrapped_; }

  /// Only wraps are kept in tables, so the last reference to another buffer needs no atomic operation.
  void release() noexcept {
    if (!wrapped_ && references() == 1)
      last_release();
    else
      Handle::release();
  }

  std::byte *host_pointer();
  /// The range has been checked, and is not empty.
  void add_use(size_t offset, size_t size, Access access, Footprint &footprint) const {
    const uint64_t begin =
        (address_.host ? reinterpret_cast<uintptr_t>(address_.host) : address_.offset) + offset;
    if (block_)
      footprint.add(block_->record(), {begin, begin + size}, access, context_.id());
    else
      host_map::add_uses({begin, begin + size}, access, context_.id(), footprint);
  }
  void sync(size_t offset, size_t size, Access access) const;

protected:
  /// With no block, it is a wrap of `host`, or empty.
  Buffer(Context &context, TrackedBlock *block, std::byte *host, size_t size, uint32_t flags,
         bool wrapped) noexcept;
  Buffer(const Buffer &whole, size_t offset, size_t size, uint32_t flags) noexcept;

  /// The buffer that owns the memory.
  virtual Buffer &root() noexcept { return *this; }
  [[nodiscard]] TrackedBlock *block() const noexcept { return block_; }

private:
  Context &context_;
  TrackedBlock *const block_;
  const driver::Address address_;
  const size_t size_;
  const uint32_t flags_;
  const bool wrapped_;
  const bool on_host_ = wrapped_ || (flags_ & FERRY_BUFFER_PINNED) != 0 || context_.caps().host_memory;
};

} // namespace ferry
