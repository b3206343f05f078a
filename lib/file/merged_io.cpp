#include "file/merged_io.hpp"

#include "os/parallel.hpp"

#include <climits>

namespace ferry {

void MergedIo::add(const OpenFile &file, uint64_t offset, std::byte *memory, size_t size) {
  const uint64_t gap = offset - bytes_.end; // It is huge for a piece that lies earlier.
  if (vectors_.empty() || &file != file_ || gap > (direction_ == Direction::read ? longest_gap : 0) ||
      vectors_.size() + 2 > IOV_MAX) {
    finish();
    file_ = &file;
    bytes_.begin = offset;
    vectors_.push_back({memory, 0});
  } else if (gap != 0) {
    if (!discarded_)
      discarded_ = std::make_unique_for_overwrite<std::array<std::byte, longest_gap>>();
    vectors_.push_back({discarded_->data(), gap});
  }
  if (iovec &last = vectors_.back(); static_cast<std::byte *>(last.iov_base) + last.iov_len == memory)
    last.iov_len += size;
  else
    vectors_.push_back({memory, size});
  bytes_.end = offset + size;
}

void MergedIo::finish() {
  if (!vectors_.empty())
    file_->transfer(direction_, bytes_.begin, vectors_);
  vectors_.clear();
}

// File systems let one thread at a time write to a file.
void transfer_flat(Direction direction, const OpenFile &file, uint64_t offset, std::byte *memory,
                   size_t size) {
  if (direction == Direction::write || size < 2 * file_share_bytes)
    return file.transfer(direction, offset, memory, size);
  const uint64_t lead = offset % file_share_bytes; // Shares start at round offsets, as O_DIRECT needs.
  in_parallel_or_throw(
      Workers::assistants(), lead + size, file_share_bytes, [&](uint64_t first, uint64_t end) {
        first = std::max(first, lead);
        file.transfer(direction, offset + (first - lead), memory + (first - lead), end - first);
      });
}

} // namespace ferry
