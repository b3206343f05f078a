#include "exec/batch_chunks.hpp"

#include "file/merged_io.hpp"
#include "os/host_copy.hpp"
#include "os/parallel.hpp"

#include <cstring>

namespace ferry {
namespace {

using device::GatherEntry;
using PieceSide = driver::Address Piece::*;

/// More calls than this cost more than a table, a kernel and a copy.
constexpr size_t most_calls = 4;
constexpr size_t longest_piece = GatherEntries::longest(8);

/// A slot holds the source's table, the destination's, then the bytes. Scratch memory starts at its table.
size_t table_bytes() { return StagingLease::slot_bytes() / 16; }

/// Calls `visit(address, position, size)` for each run of a device's pieces that are neighbours there.
void for_each_run(const Pieces &chunk, PieceSide side, auto visit) {
  size_t position = 0;
  for (auto next = chunk.begin(); next != chunk.end();) {
    const driver::Address &start = (*next).*side;
    size_t size = (next++)->size;
    for (; next != chunk.end() && follows((*next).*side, start, size); ++next)
      size += next->size;
    visit(start, std::exchange(position, position + size), size);
  }
}

class BatchChunks final : public ChunkSource {
public:
  BatchChunks(const Batch &batch, const HostView &view, bool &started)
      : ChunkSource(batch.dst.device, batch.src.device), dst_(batch.dst), src_(batch.src), view_(view),
        next_(batch.pieces->begin()), end_(batch.pieces->end()), started_(started) {}

  bool has_next() noexcept override { return next_ != end_; }

  void read(const Slot &slot) override {
    Chunk &chunk = chunks_[slot.index];
    cut(chunk);
    std::byte *bytes = slot.bytes + 2 * table_;
    if (chunk.pieces[0].src.in_file()) {
      transfer(Direction::read, chunk, &Piece::src, bytes);
    } else if (!slot.queue) {
      for (const Piece &piece : chunk.pieces)
        std::memcpy(std::exchange(bytes, bytes + piece.size), view_.pointer(piece.src), piece.size);
    } else if (wants_kernel(src_, chunk, &Piece::src)) {
      const GatherEntries entries = write_table(slot.bytes, table_, chunk, &Piece::src);
      bool queued = false;
      slot.queue->copy(src_.scratch, {slot.bytes}, entries.count * sizeof(GatherEntry));
      submit(Gather{src_.gather, src_.scratch, chunk.pieces[0].src, src_.scratch, entries}, 0, *slot.queue,
             queued);
      slot.queue->copy({bytes}, src_.scratch + table_, chunk.size);
    } else {
      for_each_run(chunk.pieces, &Piece::src, [&](const driver::Address &from, size_t position, size_t size) {
        slot.queue->copy({bytes + position}, from, size);
      });
    }
  }

  void write(const Slot &slot) override {
    const Chunk &chunk = chunks_[slot.index];
    std::byte *bytes = slot.bytes + 2 * table_;
    if (chunk.pieces[0].dst.in_file()) {
      transfer(Direction::write, chunk, &Piece::dst, bytes);
    } else if (!slot.queue) {
      started_ = true;
      for (const Piece &piece : chunk.pieces)
        std::memcpy(view_.pointer(piece.dst), std::exchange(bytes, bytes + piece.size), piece.size);
    } else if (wants_kernel(dst_, chunk, &Piece::dst)) {
      // The table ends where the bytes begin, so one copy takes both and little else.
      const size_t lead = std::min(table_, (chunk.pieces.size() * sizeof(GatherEntry) + 255) / 256 * 256);
      const GatherEntries entries = write_table(bytes - lead, lead, chunk, &Piece::dst);
      slot.queue->copy(dst_.scratch, {bytes - lead}, lead + chunk.size);
      submit(Gather{dst_.gather, chunk.pieces[0].dst, dst_.scratch, dst_.scratch, entries}, 0, *slot.queue,
             started_);
    } else {
      for_each_run(chunk.pieces, &Piece::dst, [&](const driver::Address &to, size_t position, size_t size) {
        slot.queue->copy(to, {bytes + position}, size);
        started_ = true;
      });
    }
  }

private:
  struct Chunk {
    Pieces pieces;
    size_t size = 0;
  };

  void cut(Chunk &chunk) {
    const size_t room = StagingLease::slot_bytes() - 2 * table_;
    chunk.pieces.clear();
    chunk.size = 0;
    while (next_ != end_ && chunk.size < room && chunk.pieces.size() < table_ / sizeof(GatherEntry)) {
      const size_t size = std::min({next_->size - taken_, room - chunk.size, longest_piece});
      chunk.pieces.push_back({next_->dst + taken_, next_->src + taken_, size});
      chunk.size += size;
      if ((taken_ += size) == next_->size) {
        ++next_;
        taken_ = 0;
      }
    }
  }

  static void transfer(Direction direction, const Chunk &chunk, PieceSide side, std::byte *bytes) {
    MergedIo io(direction);
    for (const Piece &piece : chunk.pieces)
      io.add(OpenFile::of(piece.*side), (piece.*side).offset, std::exchange(bytes, bytes + piece.size),
             piece.size);
    io.finish();
  }

  static bool wants_kernel(const BatchEnd &end, const Chunk &chunk, PieceSide side) {
    if (!end.gather)
      return false;
    size_t calls = 0;
    for_each_run(chunk.pieces, side, [&](const driver::Address &, size_t, size_t) { ++calls; });
    return calls > most_calls;
  }

  /// For the kernel that copies between that side and its scratch memory, where the bytes start at `lead`.
  static GatherEntries write_table(std::byte *table, size_t lead, const Chunk &chunk,
                                   PieceSide side) noexcept {
    auto packed = static_cast<int64_t>(lead);
    for (const Piece &piece : chunk.pieces) {
      const int64_t apart = distance(chunk.pieces[0].*side, piece.*side);
      const GatherEntry entry = side == &Piece::dst ? GatherEntry{apart, packed, piece.size}
                                                    : GatherEntry{packed, apart, piece.size};
      std::memcpy(std::exchange(table, table + sizeof entry), &entry, sizeof entry);
      packed += static_cast<int64_t>(piece.size);
    }
    return {0, chunk.pieces.size(), GatherEntries::team_bits_for(chunk.size / chunk.pieces.size())};
  }

  const BatchEnd &dst_;
  const BatchEnd &src_;
  const HostView &view_;
  const size_t table_ = table_bytes();
  Pieces::const_iterator next_;
  const Pieces::const_iterator end_;
  size_t taken_ = 0; // Of that piece.
  bool &started_;
  std::array<Chunk, StagingLease::slots> chunks_;
};

} // namespace

size_t batch_chunk_bytes(size_t total) {
  return std::min(table_bytes() + total, StagingLease::slot_bytes() - table_bytes());
}

void submit(const Batch &batch, size_t, driver::Queue &queue, bool &started) {
  if (batch.at_once) {
    started = true; // A call that fails may have queued some.
    return queue.copy_batch(*batch.pieces);
  }
  const Piece &first = batch.pieces->front();
  const driver::CurrentScope current(first.dst.host ? first.src.session : first.dst.session);
  for (const Piece &piece : *batch.pieces) {
    queue.copy(piece.dst, piece.src, piece.size);
    started = true;
  }
}

std::unique_ptr<ChunkSource> chunks_of(const Batch &batch, const HostView &view, bool &started) {
  return std::make_unique<BatchChunks>(batch, view, started);
}

void copy_on_cpu(const Pieces &pieces, size_t bytes, const HostView &view) noexcept {
  constexpr size_t least_per_thread = 512 * KiB; // Less is not worth waking one for.
  const size_t grain = least_per_thread / (bytes / pieces.size()) + 1;
  const bool past_cache = bytes >= least_large_copy;
  in_parallel(Workers::assistants(), pieces.size(), grain, [&](size_t index, size_t end) {
    for (; index != end; ++index) {
      const Piece &piece = pieces[index];
      if (index + 1 != end) // The CPU cannot foresee where the next begins.
        __builtin_prefetch(view.pointer(pieces[index + 1].src));
      const bool streams = past_cache && piece.size >= least_streamed_run && piece.size < least_large_copy;
      (streams ? stream_host : copy_host)(view.pointer(piece.dst), view.pointer(piece.src), piece.size);
    }
    if (past_cache)
      finish_streaming();
  });
}

} // namespace ferry
