// Many pieces of files, in few system calls.
#pragma once

#include "file/open_file.hpp"
#include "support/small_vector.hpp"

#include <memory>

namespace ferry {

/// Pieces that follow each other in a file are moved by one call. A read also goes through short gaps.
class MergedIo : Immovable {
public:
  /// To read this many bytes from the system's cache takes about as long as another call.
  static constexpr size_t longest_gap = 8 * KiB;
  /// The same for a disk.
  static constexpr size_t longest_cold_gap = 128 * KiB;

  explicit MergedIo(Direction direction) noexcept : direction_(direction) {}

  /// The piece may not have been moved until finish().
  void add(const OpenFile &file, uint64_t offset, std::byte *memory, size_t size);
  void finish();

private:
  using Discarded = std::array<std::byte, longest_gap>;

  const Direction direction_;
  const OpenFile *file_ = nullptr;
  Range bytes_; // Of the file, for those vectors.
  SmallVector<iovec, 8> vectors_;
  std::unique_ptr<Discarded> discarded_;
};

/// Moves one piece, on several threads if that is faster.
void transfer_flat(Direction direction, const OpenFile &file, uint64_t offset, std::byte *memory,
                   size_t size);

/// What a thread takes at once. Waking one pays from about two of these.
inline constexpr size_t file_share_bytes = 512 * KiB;
/// The same for a cold file.
inline constexpr size_t cold_share_bytes = 8 * MiB;

} // namespace ferry
