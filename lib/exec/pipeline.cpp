#include "exec/pipeline.hpp"

#include "file/merged_io.hpp"
#include "os/host_copy.hpp"
#include "os/parallel.hpp"
#include "os/process.hpp"
#include "support/scope_exit.hpp"

#include <bit>
#include <cstring>

namespace ferry {
namespace {

using driver::Channel;

constexpr size_t slots = StagingLease::slots;
static_assert(Channel::fences >= 2 * slots, "each slot has a fence for its read and one for its write");
/// A transfer that others are waiting for gives up its slab after this many. Fewer would leave the ring
/// empty for much of the time.
constexpr size_t chunks_per_turn = 8;
constexpr size_t least_per_pipeline = 8 * MiB;

driver::Session *session_of(const Engine *engine) noexcept { return engine ? &engine->session() : nullptr; }

class Pipeline {
public:
  Pipeline(ChunkSource &chunks, size_t bytes)
      : chunks_(chunks), lease_(session_of(chunks.dst), session_of(chunks.src), bytes) {
    if (chunks.src)
      reader_ = &channels_[0].emplace(chunks.src->channels());
    // One allocation must not be used on two queues at once.
    if (chunks.dst)
      writer_ = chunks.dst == chunks.src ? reader_ : &channels_[1].emplace(chunks.dst->channels());
  }

  /// Returns false if it has stopped early, because others want its slab or its thread.
  bool run(Yield &yield) {
    // A device reads ahead while the host or the other device writes.
    const size_t lead = reader_ ? slots / 2 : 0;
    size_t written = 0;
    size_t begun = 0;
    bool interrupted = false;
    while (!interrupted && chunks_.has_next()) {
      read(begun++ % slots);
      if (begun > lead)
        write(written++ % slots);
      interrupted =
          begun >= chunks_per_turn && chunks_.may_pause() && (StagingLease::wanted() || yield.requested());
    }
    while (written < begun)
      write(written++ % slots);
    for (std::optional<Channel> &channel : channels_)
      if (channel)
        channel->finish();
    return !interrupted;
  }

private:
  void read(size_t slot) {
    process::check_running();
    if (writer_)
      writer_->await(slots + slot);
    chunks_.read({slot, lease_.slot(slot), reader_ ? &reader_->queue() : nullptr});
    if (reader_)
      reader_->signal(slot);
  }

  void write(size_t slot) {
    if (reader_)
      reader_->await(slot);
    chunks_.write({slot, lease_.slot(slot), writer_ ? &writer_->queue() : nullptr});
    if (writer_)
      writer_->signal(slots + slot);
  }

  ChunkSource &chunks_;
  const StagingLease lease_; // Before the channels, which drain when they are destroyed.
  std::array<std::optional<Channel>, 2> channels_;
  Channel *reader_ = nullptr;
  Channel *writer_ = nullptr;
};

/// Nothing overlaps the first chunk's read or the last one's write. A file is slow enough for that to show in
/// a copy of a few slots, as a tensor is, and for more calls not to.
size_t chunk_bytes_for(const driver::Address &dst, const driver::Address &src, size_t size) {
  const size_t most = StagingLease::slot_bytes();
  return dst.in_file() == src.in_file() ? most
                                        : std::min(most, std::max(std::bit_floor(size / 16), 128 * KiB));
}

/// A flat copy. Each of its pipelines takes the next stretch that no other has. That is one chunk, or as many
/// as the system needs to read ahead in a file.
struct FlatCopy {
  [[nodiscard]] size_t claim() noexcept {
    return claimed.fetch_add(stretch_bytes, std::memory_order_relaxed);
  }

  const driver::Address dst;
  const driver::Address src;
  const size_t size;
  const bool backwards;
  std::atomic<size_t> claimed;
  const size_t chunk_bytes = chunk_bytes_for(dst, src, size);
  const size_t stretch_bytes = src.in_file() ? cold_share_bytes / chunk_bytes * chunk_bytes : chunk_bytes;
  std::atomic<bool> started{false};
};

class FlatChunks final : public ChunkSource {
public:
  explicit FlatChunks(FlatCopy &copy)
      : ChunkSource(Engine::of(copy.dst), Engine::of(copy.src)), copy_(copy) {}

  bool has_next() noexcept override {
    if (next_ == stretch_end_) {
      next_ = copy_.claim();
      stretch_end_ = next_ + copy_.stretch_bytes;
    }
    return next_ < copy_.size;
  }
  [[nodiscard]] bool may_pause() const noexcept override { return next_ == stretch_end_; }

  void read(const Slot &slot) override {
    const size_t size = std::min(copy_.chunk_bytes, copy_.size - next_);
    const size_t offset = copy_.backwards ? copy_.size - next_ - size : next_;
    chunks_[slot.index] = {offset, size};
    if (slot.queue)
      slot.queue->copy({slot.bytes}, copy_.src + offset, size);
    else if (copy_.src.in_file())
      OpenFile::of(copy_.src).transfer(Direction::read, copy_.src.offset + offset, slot.bytes, size);
    else
      std::memcpy(slot.bytes, copy_.src.host + offset, size);
    next_ += copy_.chunk_bytes;
  }

  void write(const Slot &slot) override {
    const auto [offset, size] = chunks_[slot.index];
    if (slot.queue)
      slot.queue->copy(copy_.dst + offset, {slot.bytes}, size);
    else if (copy_.dst.in_file())
      OpenFile::of(copy_.dst).transfer(Direction::write, copy_.dst.offset + offset, slot.bytes, size);
    else
      copy_host_part(copy_.dst.host + offset, slot.bytes, size, copy_.size);
    copy_.started = true;
  }

private:
  FlatCopy &copy_;
  size_t next_ = 0;
  size_t stretch_end_ = 0;
  std::array<std::pair<size_t, size_t>, slots> chunks_{}; // The offset and size of what is in each slot.
};

/// One core cannot fill or empty slots as fast as a device's bus moves them, so a large copy between a
/// device and the host runs several pipelines, each with a thread, a slab and a queue. They never wait for
/// each other, which threads that shared each slot would do every few microseconds.
size_t pipelines_for(const driver::Address &dst, const driver::Address &src, size_t size) {
  if (dst.on_host() == src.on_host() || dst.in_file() ||
      (!dst.on_host() && dst.session->caps().whole_object_hazards))
    return 1;
  const size_t spare_slabs = StagingLease::most_at_once() * 3 / 4; // The rest are for other copies.
  return std::clamp<size_t>(size / least_per_pipeline, 1,
                            std::min(spare_slabs, Workers::assistants().width() + 1));
}

} // namespace

bool run_pipeline(ChunkSource &chunks, size_t bytes, Yield &yield) {
  while (chunks.has_next())
    if (!Pipeline(chunks, bytes).run(yield) && yield.requested())
      return false;
  return true;
}

bool copy_staged(const driver::Address &dst, const driver::Address &src, size_t size, size_t &done,
                 Yield &yield, bool &started) {
  FlatCopy copy{dst, src, size, overlap(dst, size, src, size) && location_of(dst) > location_of(src), done};
  const ScopeExit note_started([&] { started |= copy.started; });
  in_parallel_or_throw(Workers::assistants(), pipelines_for(dst, src, size - done), 1,
                       [&](size_t index, size_t) {
                         ScopeExit stop_the_others([&] { copy.claimed = size; });
                         FlatChunks chunks(copy);
                         if (index == 0 || !yield.requested())
                           run_pipeline(chunks, size, yield);
                         stop_the_others.dismiss();
                       });
  done = std::min<size_t>(copy.claimed, size);
  return done == size;
}

} // namespace ferry
