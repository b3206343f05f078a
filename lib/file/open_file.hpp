// A regular file whose bytes are an end of copies: its descriptor, and the system calls on it.
#pragma once

#include "driver/address.hpp"
#include "os/files.hpp"
#include "support/coverage.hpp"
#include "support/range.hpp"

#include <atomic>
#include <mutex>
#include <span>
#include <sys/uio.h>

namespace ferry {

enum class Direction : uint8_t { read, write };

/// What all the descriptors of one file share.
class Inode : Immovable {
  friend class OpenFile;

  std::mutex resizing_;
  std::mutex flushing_;
  // The system reports a failure to write its cache back only once, and does not say which bytes were lost.
  std::atomic<bool> has_lost_bytes_{false};
  std::mutex loss_mutex_;
  Failure loss_;
  Coverage<uint64_t> written_since_loss_;
};

/// All its failures are FERRY_ERR_IO, unless they say otherwise.
class OpenFile : public driver::FileHandle, Immovable {
public:
  using Id = std::pair<dev_t, ino_t>;

  /// Duplicates the caller's descriptor. One that is of no use is FERRY_ERR_INVALID.
  explicit OpenFile(int descriptor);
  /// For an address that is in_file().
  static const OpenFile &of(const driver::Address &address) noexcept {
    return static_cast<const OpenFile &>(*static_cast<const FileHandle *>(address.handle));
  }

  [[nodiscard]] Id id() const noexcept { return id_; }
  [[nodiscard]] bool readable() const noexcept { return (mode_ & O_ACCMODE) != O_WRONLY; }
  [[nodiscard]] bool writable() const noexcept { return (mode_ & O_ACCMODE) != O_RDONLY; }
  /// In quotes, for messages.
  [[nodiscard]] std::string name() const;
  [[nodiscard]] uint64_t size() const;
  /// Whether reads have lately had to go to the disk, or there have been too few to tell. The system then
  /// reads ahead well only for a thread that goes through the file, or a long stretch of it, in order.
  [[nodiscard]] bool is_cold() const noexcept { return until_warm_ > 0; }

  /// Before any of the rest.
  void attach(Inode &shared) noexcept { inode = &shared; }
  [[nodiscard]] driver::Address address(uint64_t offset) noexcept {
    return {nullptr, nullptr, static_cast<FileHandle *>(this), offset};
  }

  /// Makes the file reach to the end of `bytes`, with room on the disk for those of them that are new.
  void extend(Range bytes) const;
  /// Moves all the bytes of `vectors`, which it changes. They lie side by side in the file, from `offset`.
  void transfer(Direction direction, uint64_t offset, std::span<iovec> vectors) const;
  void transfer(Direction direction, uint64_t offset, std::byte *memory, size_t size) const {
    iovec vector{memory, size};
    transfer(direction, offset, {&vector, 1});
  }
  /// Blocks until those bytes are on the disk.
  void flush(Range bytes) const;

private:
  [[nodiscard]] Inode &shared() const noexcept { return *static_cast<Inode *>(inode); }
  void note_read(size_t bytes) const noexcept;
  void transfer_by(const File &file, Direction direction, uint64_t offset, std::span<iovec> vectors) const;
  [[noreturn]] void fail_transfer(Direction direction, uint64_t offset, std::span<const iovec> vectors,
                                  int error) const;

  const int mode_;
  const File given_;
  std::optional<File> buffered_; // If the given one has O_DIRECT.
  Id id_;
  mutable std::atomic<int64_t> until_warm_{MiB / 2}; // Bytes that must yet come from the system's cache.
};

} // namespace ferry
