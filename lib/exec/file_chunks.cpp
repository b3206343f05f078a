#include "exec/file_chunks.hpp"

#include "file/array_io.hpp"
#include "os/host_copy.hpp"
#include "os/parallel.hpp"

namespace ferry {
namespace {

ArrayIo array_io(const driver::Address &dst, const driver::Address &src, const Part &part,
                 const PageList *pages, size_t room_bytes) {
  if (dst.in_file())
    return {Direction::write, dst, src.host, part, pages, room_bytes};
  return {Direction::read, src, dst.host, part, pages, room_bytes};
}

class FileArrayChunks final : public ChunkSource {
public:
  FileArrayChunks(const Strided &copy, const PageList *pages)
      : ChunkSource(nullptr, nullptr),
        io_(array_io(copy.dst.start, copy.src.start, copy.part, pages, StagingLease::slot_bytes())) {}

  bool has_next() noexcept override { return !io_.done(); }
  void read(const Slot &slot) override {
    constexpr size_t chunk_bytes = 16 * MiB; // The threads wait for each other at the end of each.
    io_.run(slot.bytes, chunk_bytes);
  }
  void write(const Slot &) override {}

private:
  ArrayIo io_;
};

class FileFillChunks final : public ChunkSource {
public:
  FileFillChunks(const Fill &fill, size_t size) : ChunkSource(nullptr, nullptr), fill_(fill), size_(size) {}

  bool has_next() noexcept override { return done_ != size_; }
  void read(const Slot &slot) override { fill_host(slot.bytes, step(), fill_.pattern.data(), fill_.period); }
  void write(const Slot &slot) override {
    copy_with_file(fill_.dst + done_, {slot.bytes}, step());
    done_ += step();
  }

private:
  [[nodiscard]] size_t step() const { return std::min(size_ - done_, StagingLease::slot_bytes()); }

  const Fill &fill_;
  const size_t size_;
  size_t done_ = 0;
};

} // namespace

void copy_with_file(const driver::Address &dst, const driver::Address &src, size_t size) {
  if (dst.in_file())
    transfer_flat(Direction::write, OpenFile::of(dst), dst.offset, src.host, size);
  else
    transfer_flat(Direction::read, OpenFile::of(src), src.offset, dst.host, size);
}

void copy_with_file(const driver::Address &dst, const driver::Address &src, const Part &part,
                    const PageList *pages, std::span<std::byte> room) {
  array_io(dst, src, part, pages, room.size()).run(room.data());
}

void copy_with_files(const Pieces &pieces, size_t bytes, const HostView &view) {
  const Direction direction = pieces.front().dst.in_file() ? Direction::write : Direction::read;
  const auto in_file = direction == Direction::write ? &Piece::dst : &Piece::src;
  const auto in_memory = direction == Direction::write ? &Piece::src : &Piece::dst;
  const size_t share = OpenFile::of(pieces.front().*in_file).is_cold() ? cold_share_bytes : file_share_bytes;
  const size_t grain = direction == Direction::write ? pieces.size() : share / (bytes / pieces.size()) + 1;
  in_parallel_or_throw(Workers::assistants(), pieces.size(), grain, [&](size_t first, size_t end) {
    MergedIo io(direction);
    for (const Piece &piece : std::span(pieces).subspan(first, end - first)) {
      const driver::Address &place = piece.*in_file;
      std::byte *const memory = view.pointer(piece.*in_memory);
      if (piece.size >= 2 * file_share_bytes) {
        io.finish(); // So that the file is gone through in order.
        transfer_flat(direction, OpenFile::of(place), place.offset, memory, piece.size);
      } else {
        io.add(OpenFile::of(place), place.offset, memory, piece.size);
      }
    }
    io.finish();
  });
}

std::unique_ptr<ChunkSource> file_chunks_of(const Strided &copy, const PageList *pages) {
  return std::make_unique<FileArrayChunks>(copy, pages);
}

std::unique_ptr<ChunkSource> file_chunks_of(const Fill &fill, size_t size) {
  return std::make_unique<FileFillChunks>(fill, size);
}

} // namespace ferry
