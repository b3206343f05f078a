// The object behind ferry_buffer.
#pragma once

#include "objects/context.hpp"

#include <gpuferry/buffer.h>

namespace ferry {

class Buffer : public Handle {
public:
  static constexpr Tag type_tag = Tag::buffer;

  /// Its contents are unspecified. With a `stream`, the block may still be busy there.
  static Ref<Buffer> allocate(Context &context, size_t size, bool pinned, const Lane *stream,
                              Pool::WaitPolicy policy);
  /// The range has been checked.
  Ref<Buffer> view(size_t offset, size_t size, uint32_t flags);

  [[nodiscard]] Context &context() const noexcept { return context_; }
  [[nodiscard]] size_t size() const noexcept { return size_; }
  [[nodiscard]] uint32_t flags() const noexcept { return flags_; }
  [[nodiscard]] const driver::Address &address() const noexcept { return address_; }
  /// Whether the host can address it. Unlike address(), this holds for an empty buffer too.
  [[nodiscard]] bool on_host() const noexcept { return on_host_; }
  [[nodiscard]] bool in_file() const noexcept { return (flags_ & FERRY_BUFFER_FILE) != 0; }
  /// Throws if it is. `what` ends "a file cannot ...".
  void check_not_file(std::string_view what) const;
  [[nodiscard]] bool wrapped() const noexcept { return wrapped_; }

  /// Whether any byte is in both.
  [[nodiscard]] bool overlaps(const Buffer &other) const;

  /// The buffer that owns the memory.
  virtual Buffer &root() noexcept { return *this; }
  /// Null for a file, and for memory that is tracked by its address, or by the task that has it on loan.
  [[nodiscard]] TrackedBlock *block() const noexcept { return block_; }

  /// Only wraps are kept in tables, so the last reference to another buffer needs no atomic operation.
  void release() noexcept {
    if (!wrapped_ && references() == 1)
      last_release();
    else
      Handle::release();
  }

  std::byte *host_pointer();
  /// As its uses measure them.
  [[nodiscard]] Range bytes(size_t offset, size_t size) const noexcept {
    return {start_ + offset, start_ + offset + size};
  }
  /// The range has been checked, and is not empty.
  void add_use(size_t offset, size_t size, Access access, Footprint &footprint) const {
    if (block_)
      footprint.add(block_->allocation(), bytes(offset, size), access, context_.id());
    else
      add_blockless_use(bytes(offset, size), access, footprint);
  }
  /// The same, for a buffer that has no block.
  virtual void add_blockless_use(Range bytes, Access access, Footprint &footprint) const;
  void sync(size_t offset, size_t size, Access access) const;

protected:
  /// With no block, it is tracked by its address, or empty. `origin` is added to its offsets in the block.
  Buffer(Context &context, TrackedBlock *block, const driver::Address &address, size_t size, uint32_t flags,
         bool wrapped, uint64_t origin = 0) noexcept;
  Buffer(const Buffer &whole, TrackedBlock *block, size_t offset, size_t size, uint32_t flags) noexcept;

  [[nodiscard]] Range all_bytes() const noexcept { return bytes(0, size_); }

private:
  Context &context_;
  TrackedBlock *const block_;
  const driver::Address address_;
  const uint64_t start_;
  const size_t size_;
  const uint32_t flags_;
  const bool wrapped_;
  const bool on_host_ =
      wrapped_ || (flags_ & FERRY_BUFFER_PINNED) != 0 || (context_.caps().host_memory && !in_file());
};

/// Adds the uses for bytes that are known by their address, as address_index::add_uses() does. Inside a task,
/// those of its parts are the parts'.
inline void add_address_uses(Range bytes, Access access, uint64_t context, const char *name,
                             Footprint &footprint) {
  if (RunningTask *task = this_caller.task) [[unlikely]]
    task->add_uses(bytes, access, context, name, footprint);
  else
    address_index::add_uses(bytes, access, context, name, footprint);
}

} // namespace ferry
