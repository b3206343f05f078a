// Strided, converting and indexed copies between a file and host memory.
#pragma once

#include "array/cutter.hpp"
#include "array/pages.hpp"
#include "file/merged_io.hpp"

namespace ferry {

/// Walks the copy in the file's order, a share at a time. Long runs are read or written in place. Anything
/// else passes through a window, which holds the share's elements as the file has them, less the long gaps.
///
/// The axes that are slower in the file than the pages stay outside the loop over those. What is left of a
/// page is a cell, and a share is a box of one cell, or several whole cells.
class ArrayIo : Immovable {
public:
  /// The part is measured from `start` in the file and from `memory`. `pages` may be null, and otherwise
  /// outlives this. Each run() is lent `room_bytes` for its windows.
  ArrayIo(Direction direction, const driver::Address &start, std::byte *memory, const Part &part,
          const PageList *pages, size_t room_bytes);

  [[nodiscard]] bool done() const noexcept { return next_cell_ == cells_; }
  /// Moves about that many more bytes, or all that are left, on several threads if that is faster.
  void run(std::byte *room, uint64_t bytes = UINT64_MAX);

private:
  struct Share {
    Part box;
    uint64_t first_cell;
    uint64_t cells;
  };
  /// The pieces of a box that are each one range of the file, and of the window or the memory.
  struct Segments {
    struct Loop {
      uint64_t count;
      int64_t in_file;
      int64_t in_memory;
    };

    SmallVector<Loop, 6> loops; ///< From the fastest to the slowest.
    size_t bytes;               ///< Of each.
    size_t all_bytes;           ///< Those of the window.
  };

  Segments segments_in_place(const Part &box) const;
  /// Also gives the box's file side the window's strides.
  Segments segments_in_window(Part &box) const;
  [[nodiscard]] bool has_only_short_gaps() const noexcept;
  [[nodiscard]] uint64_t elements_that_fit() const;
  [[nodiscard]] Page offsets_of(uint64_t cell) const noexcept;
  std::optional<Share> next_share(uint64_t &bytes_left);
  void move(Share &share, std::byte *window, MergedIo &io) const;
  void add(const Segments &segments, size_t loops, int64_t position, std::byte *memory, MergedIo &io) const;

  const Direction direction_;
  const OpenFile &file_;
  const uint64_t start_;
  std::byte *const memory_;
  const PageList *const pages_;
  int64_t Axis::*const file_stride_;
  int64_t Axis::*const memory_stride_;
  const int64_t element_bytes_; // In the file.

  SmallVector<Axis, 6> outer_;
  Part cell_; // Its axes run from the slowest in the file to the fastest, and then those that it lacks.
  size_t broadcast_axes_ = 0;
  bool in_place_ = false;
  bool reads_through_ = false; // Whether all of its span is read if the file is cold.
  uint64_t cells_ = 1;
  size_t threads_ = 1;
  size_t share_bytes_ = file_share_bytes;
  uint64_t box_elements_ = 0;
  uint64_t cells_per_share_ = 1;

  std::mutex mutex_; // For the rest.
  uint64_t next_cell_ = 0;
  std::optional<Cutter> cutter_; // Of that cell.
};

} // namespace ferry
