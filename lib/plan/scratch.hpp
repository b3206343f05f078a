// Memory from the pool that one operation uses for itself.
#pragma once

#include "objects/buffer.hpp"

namespace ferry {

/// It must last until the operation has been queued. From then on, the operation's mark keeps the memory.
class Scratch {
public:
  /// `stream` is null for a blocking call.
  Scratch(const Stream *stream, Footprint &footprint) noexcept : stream_(stream), footprint_(footprint) {}
  Scratch(const Scratch &) = delete;
  Scratch &operator=(const Scratch &) = delete;
  ~Scratch() {
    for (const Block &block : blocks_)
      block.buffer->release();
  }

  /// Device memory that the operation's steps may share, one after another. Null if there is none to spare.
  const Buffer *shared(Context &context, size_t size) {
    for (const Block &block : blocks_)
      if (block.shared && &block.buffer->context() == &context && block.buffer->size() >= size)
        return block.buffer;
    return take(context, size, false, true);
  }
  /// The same, for one use.
  const Buffer *exclusive(Context &context, size_t size) { return take(context, size, false, false); }
  /// The same, in pinned memory that the caller may write now.
  const Buffer *pinned(Context &context, size_t size) { return take(context, size, true, false); }

private:
  struct Block {
    Buffer *buffer;
    bool shared;
  };

  const Buffer *take(Context &context, size_t size, bool on_host, bool may_share) {
    const Lane *const lane = stream_ && !on_host ? &stream_->lane() : nullptr;
    Ref<Buffer> buffer;
    if (attempt([&] { buffer = Buffer::allocate(context, size, on_host, lane, Pool::WaitPolicy::none); }))
      return nullptr;
    blocks_.push_back({buffer.get(), may_share});
    Buffer *const taken = buffer.leak();
    taken->add_use(0, size, Access::write, footprint_);
    return taken;
  }

  const Stream *const stream_;
  Footprint &footprint_;
  SmallVector<Block, 2> blocks_;
};

} // namespace ferry
