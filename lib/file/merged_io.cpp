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

// File systems let one thread at a time write to a file, and a cold one is read fastest by one too. So a read
// goes in steps, each of which tells how to take the next. They end at round offsets, as O_DIRECT needs.
void transfer_flat(Direction direction, const OpenFile &file, uint64_t offset, std::byte *memory,
                   size_t size) {
  constexpr size_t cold_step = MiB, warm_step = 128 * MiB;
  if (direction == Direction::write || size < 2 * file_share_bytes)
    return file.transfer(direction, offset, memory, size);
  for (size_t done = 0, step = 0; done != size; done += step) {
    const bool cold = file.is_cold();
    const size_t lead = (offset + done) % file_share_bytes;
    step = std::min(size - done, (cold ? cold_step : warm_step) - lead);
    const size_t share = cold ? cold_step : file_share_bytes;
    in_parallel_or_throw(Workers::assistants(), lead + step, share, [&](uint64_t first, uint64_t end) {
      first = std::max(first, lead);
      const size_t start = done + (first - lead);
      file.transfer(direction, offset + start, memory + start, end - first);
    });
  }
}

} // namespace ferry
