#include "file/merged_io.hpp"

#include "os/parallel.hpp"

#include <climits>

namespace ferry {

void MergedIo::add(const OpenFile &file, uint64_t offset, std::byte *memory, size_t size) {
  uint64_t gap = offset - bytes_.end; // It is huge for a piece that lies earlier.
  const bool cold = direction_ == Direction::read && file.is_cold();
  const size_t longest = direction_ == Direction::write ? 0 : cold ? longest_cold_gap : longest_gap;
  const bool follows = &file == file_ && gap <= longest;
  if (!follows || vectors_.empty() || vectors_.size() >= IOV_MAX) {
    finish();
    file_ = &file;
    gap = follows && cold ? gap : 0; // To skip even one would end the system's reading ahead.
    bytes_.begin = offset - gap;
  }
  if (gap != 0 && !discarded_)
    discarded_ = std::make_unique_for_overwrite<Discarded>();
  for (; gap != 0; gap -= vectors_.back().iov_len)
    vectors_.push_back({discarded_->data(), std::min(gap, discarded_->size())});
  if (!vectors_.empty() &&
      static_cast<std::byte *>(vectors_.back().iov_base) + vectors_.back().iov_len == memory)
    vectors_.back().iov_len += size;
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
  const size_t share = file.is_cold() ? cold_share_bytes : file_share_bytes;
  if (direction == Direction::write || size < 2 * share)
    return file.transfer(direction, offset, memory, size);
  const uint64_t lead = offset % file_share_bytes; // Shares start at round offsets, as O_DIRECT needs.
  in_parallel_or_throw(Workers::assistants(), lead + size, share, [&](uint64_t first, uint64_t end) {
    first = std::max(first, lead);
    file.transfer(direction, offset + (first - lead), memory + (first - lead), end - first);
  });
}

} // namespace ferry
