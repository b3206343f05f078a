#include "copy/staged.hpp"

#include "memory/staging.hpp"
#include "support/host_copy.hpp"

#include <cstring>

namespace ferry {
namespace {

using driver::Channel;

constexpr size_t slots = StagingLease::slots;
static_assert(Channel::fences >= 2 * slots, "each slot has a fence for its read and one for its write");
/// A long copy gives its slab back this often, so that those waiting for one get a turn.
constexpr size_t chunks_per_lease = 128;

uint64_t position(const Endpoint &end) noexcept {
  return end.on_host ? reinterpret_cast<uintptr_t>(end.address.host) : end.address.offset;
}

driver::Session *session_of(const Endpoint &end) noexcept {
  return end.on_host ? nullptr : end.address.session;
}

class Pipeline {
public:
  Pipeline(const Endpoint &dst, const Endpoint &src, size_t size)
      : dst_(dst), src_(src), size_(size),
        backwards_(overlap(dst, src, size) && position(dst) > position(src)),
        lease_(session_of(dst), session_of(src)) {
    if (!src.on_host)
      reader_ = &channels_[0].emplace(src.context->channels());
    // One allocation must not be used on two queues at once.
    if (!dst.on_host)
      writer_ =
          reader_ && dst.context == src.context ? reader_ : &channels_[1].emplace(dst.context->channels());
  }

  /// Copies on from `done` bytes, for one lease's worth. Returns how many are done then.
  size_t run(size_t done, bool &started) {
    done_ = done;
    const size_t chunks = std::min(chunks_per_lease, (size_ - done - 1) / lease_.slot_bytes() + 1);
    // A device reads ahead while the host or the other device writes.
    const size_t lead = reader_ ? slots / 2 : 0;
    for (size_t step = 0; step < chunks + lead; ++step) {
      if (step < chunks)
        read(step);
      if (step >= lead)
        write(step - lead, started);
    }
    for (std::optional<Channel> &channel : channels_)
      if (channel)
        channel->finish();
    return std::min(size_, done + chunks * lease_.slot_bytes());
  }

private:
  struct Chunk {
    size_t offset;
    size_t size;
    std::byte *slot;
    size_t read_fence;
    size_t write_fence;
  };

  [[nodiscard]] Chunk chunk(size_t index) const noexcept {
    const size_t before = done_ + index * lease_.slot_bytes();
    const size_t size = std::min(lease_.slot_bytes(), size_ - before);
    const size_t slot = index % slots;
    return {backwards_ ? size_ - before - size : before, size, lease_.slot(slot), slot, slots + slot};
  }

  void read(size_t index) {
    process::check_running();
    const Chunk part = chunk(index);
    if (writer_)
      writer_->await(part.write_fence);
    if (reader_) {
      reader_->queue().copy({part.slot}, src_.address + part.offset, part.size);
      reader_->signal(part.read_fence);
    } else {
      std::memcpy(part.slot, src_.address.host + part.offset, part.size);
    }
  }

  void write(size_t index, bool &started) {
    const Chunk part = chunk(index);
    if (reader_)
      reader_->await(part.read_fence);
    if (writer_) {
      writer_->queue().copy(dst_.address + part.offset, {part.slot}, part.size);
      started = true;
      writer_->signal(part.write_fence);
    } else {
      started = true;
      copy_host_part(dst_.address.host + part.offset, part.slot, part.size, size_);
    }
  }

  const Endpoint &dst_;
  const Endpoint &src_;
  const size_t size_;
  const bool backwards_;
  size_t done_ = 0;
  const StagingLease lease_; // Before the channels, which drain when they are destroyed.
  std::array<std::optional<Channel>, 2> channels_;
  Channel *reader_ = nullptr;
  Channel *writer_ = nullptr;
};

} // namespace

bool overlap(const Endpoint &dst, const Endpoint &src, size_t size) noexcept {
  const uint64_t to = position(dst);
  const uint64_t from = position(src);
  return dst.on_host == src.on_host && dst.address.session == src.address.session &&
         dst.address.handle == src.address.handle && Range{to, to + size}.overlaps({from, from + size});
}

void copy_staged(const Endpoint &dst, const Endpoint &src, size_t size, bool &started) {
  for (size_t done = 0; done < size;)
    done = Pipeline(dst, src, size).run(done, started);
}

} // namespace ferry
