#include "objects/buffer.hpp"

#include "file/open_file.hpp"

namespace ferry {
namespace {

/// It lives in memory that its block keeps, so that a cached allocation does not touch the heap.
class PoolBuffer final : public Buffer {
public:
  PoolBuffer(Context &context, TrackedBlock &block, size_t size) noexcept
      : Buffer(context, &block, block.address(), size, block.pinned() ? FERRY_BUFFER_PINNED : 0, false) {
    context.retain();
  }

private:
  void last_release() noexcept override {
    Context &owner = context();
    TrackedBlock &memory = *block();
    if (memory.lent.load(std::memory_order_acquire)) [[unlikely]]
      memory.forget_lent(memory);
    this->~PoolBuffer();
    owner.allocator(memory.pinned()).pool().give(memory);
    owner.release();
  }
};
static_assert(sizeof(PoolBuffer) <= sizeof(TrackedBlock::handle_room));

class Empty final : public Buffer {
public:
  Empty(Context &context, bool pinned) noexcept
      : Buffer(context, nullptr, {}, 0, pinned ? FERRY_BUFFER_PINNED : 0, false), owner_(context) {}

private:
  const Ref<Context> owner_;
};

class View final : public Buffer {
public:
  View(const Buffer &whole, Buffer &owner, size_t offset, size_t size, uint32_t flags) noexcept
      : Buffer(whole, whole.block(), offset, size, flags), root_(owner) {}

private:
  Buffer &root() noexcept override { return *root_; }
  void add_blockless_use(Range bytes, Access access, Footprint &footprint) const override {
    root_->add_blockless_use(bytes, access, footprint);
  }

  const Ref<Buffer> root_;
};

/// A name for bytes that does not depend on how a buffer came by them.
struct Identity {
  const void *object; ///< Null for the process's address space, which devices with pointers share.
  Range bytes;
};

Identity identity_of(const Buffer &buffer) {
  const driver::Address &address = buffer.address();
  const Range offsets{address.offset, address.offset + buffer.size()};
  if (address.host)
    return {nullptr, Range::at(address.host, buffer.size())};
  if (address.in_file())
    return {static_cast<const driver::FileHandle *>(address.handle)->inode, offsets};
  if (address.is_adopted_pointer())
    return {nullptr, offsets};
  driver::Session &session = buffer.context().session();
  if (!session.caps().memory_objects)
    return {nullptr, Range::at(session.native_pointer(address), buffer.size())};
  if (const std::byte *storage = session.storage_of(address.handle))
    return {nullptr, Range::at(storage + address.offset, buffer.size())};
  return {address.handle, offsets};
}

} // namespace

Buffer::Buffer(Context &context, TrackedBlock *block, const driver::Address &address, size_t size,
               uint32_t flags, bool wrapped, uint64_t origin) noexcept
    : Handle(type_tag), context_(context), block_(block), address_(address),
      start_(origin + location_of(address).position), size_(size), flags_(flags), wrapped_(wrapped) {}

Buffer::Buffer(const Buffer &whole, TrackedBlock *block, size_t offset, size_t size, uint32_t flags) noexcept
    : Handle(type_tag), context_(whole.context_), block_(block), address_(whole.address_ + offset),
      start_(whole.start_ + offset), size_(size), flags_(whole.flags_ | flags), wrapped_(whole.wrapped_) {}

void Buffer::add_blockless_use(Range bytes, Access access, Footprint &footprint) const {
  add_address_uses(bytes, access, context_.id(), nullptr, footprint);
}

Ref<Buffer> Buffer::allocate(Context &context, size_t size, bool pinned, const Lane *stream,
                             Pool::WaitPolicy policy) {
  if (size == 0)
    return make_ref<Empty>(context, pinned);
  TrackedBlock &block = context.allocator(pinned).take(size, stream, policy);
  return Ref<Buffer>::adopt(new (block.handle_room) PoolBuffer(context, block, size));
}

Ref<Buffer> Buffer::view(size_t offset, size_t size, uint32_t flags) {
  return make_ref<View>(*this, root(), offset, size, flags);
}

bool Buffer::overlaps(const Buffer &other) const {
  if (size_ == 0 || other.size_ == 0)
    return false;
  const Identity mine = identity_of(*this);
  const Identity theirs = identity_of(other);
  return mine.object == theirs.object && mine.bytes.overlaps(theirs.bytes);
}

void Buffer::check_not_file(std::string_view what) const {
  if (in_file())
    fail(FERRY_ERR_UNSUPPORTED, "the buffer is a range of ", OpenFile::of(address_).name(),
         ", and a file cannot ", what, "; copy it to memory first");
}

std::byte *Buffer::host_pointer() {
  check_not_file("have a host pointer");
  if (!on_host())
    fail(FERRY_ERR_UNSUPPORTED, "the buffer is device memory on ", context_.description(),
         ", which the host cannot address; allocate with FERRY_BUFFER_PINNED, or use ferry_buffer_read");
  if (block_)
    block_->publish();
  return address_.host;
}

void Buffer::sync(size_t offset, size_t size, Access access) const {
  Footprint footprint;
  if (size != 0)
    add_use(offset, size, access, footprint);
  Marks waits;
  footprint.collect(waits);
  wait_for_all(waits);
  context_.health().check();
  for (const Use &use : footprint.uses)
    use.poison->report(use.bytes, reads(access), this_caller.position()).check();
  if (on_host())
    settle(footprint.uses, {}, {});
}

} // namespace ferry
