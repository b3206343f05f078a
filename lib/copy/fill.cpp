#include "copy/fill.hpp"

#include "copy/copy_work.hpp"
#include "support/host_copy.hpp"

#include <bit>
#include <cstring>

namespace ferry {
namespace {

/// Some OpenCL drivers count a fill's bytes in 32 bits.
constexpr size_t longest_fill = GiB;

Work::Kind kind_of(const Buffer &dst, size_t size) noexcept {
  if (dst.on_host())
    return size <= most_quick_bytes ? Work::Kind::quick : Work::Kind::task;
  return dst.context().caps().queued ? Work::Kind::native : Work::Kind::task;
}

class FillWork final : public WorkOf<FillWork> {
public:
  FillWork(const Buffer &dst, size_t offset, size_t size, std::span<const std::byte> pattern) noexcept
      : WorkOf(kind_of(dst, size), size), context_(&dst.context()), dst_(dst.address() + offset),
        period_(pattern.size()) {
    for (size_t index = 0; index < twice_.size(); ++index)
      twice_[index] = pattern[index % period_];
    while (period_ > 1 && std::memcmp(twice_.data(), twice_.data() + period_ / 2, period_ / 2) == 0)
      period_ /= 2;
  }

  void run(ferry_status) override {
    if (dst_.host) {
      fill_host(dst_.host, bytes, twice_.data(), period_);
      return;
    }
    driver::Channel channel(context_->channels());
    submit(channel.queue());
    channel.finish();
  }

  void submit(driver::Queue &queue) override {
    const size_t widest = context_->caps().max_fill_pattern;
    if (period_ <= widest) {
      fill_pieces(queue, bytes, period_);
      return;
    }
    // The pattern is too long for the vendor: write it once, then double what is there.
    fill_pieces(queue, period_, widest);
    for (size_t done = period_; done < bytes;) {
      const size_t size = std::min(done, bytes - done);
      queue.copy(dst_ + done, dst_, size);
      done += size;
    }
  }

private:
  /// Fills the first `size` bytes. Each piece is aligned to its own pattern, which is the caller's,
  /// turned to start where the piece does: a few short pieces at the ends, and long ones between.
  void fill_pieces(driver::Queue &queue, size_t size, size_t widest) {
    for (size_t done = 0; done < size;) {
      const size_t alignment = size_t{1} << std::countr_zero((dst_.offset + done) | widest);
      const size_t width = std::min(alignment, std::bit_floor(size - done));
      const size_t piece = width == period_ ? std::min(size - done, longest_fill) / width * width : width;
      queue.fill(dst_ + done, piece, twice_.data() + done % period_, width);
      started = true;
      done += piece;
    }
  }

  Context *context_;
  driver::Address dst_;
  size_t period_; // The shortest that the pattern has.
  std::array<std::byte, 2 * longest_pattern> twice_;
};

} // namespace

void fill(const Buffer &dst, size_t offset, size_t size, std::span<const std::byte> pattern, Lane &lane) {
  Footprint footprint;
  dst.add_use(offset, size, Access::write, footprint);
  FillWork work(dst, offset, size, pattern);
  lane.enqueue(work, footprint);
}

void zero(const Buffer &buffer, Stream *stream) {
  constexpr std::array<std::byte, 1> nothing{};
  if (buffer.size() == 0)
    return;
  if (!stream && buffer.on_host())
    std::memset(buffer.address().host, 0, buffer.size());
  else
    fill(buffer, 0, buffer.size(), nothing, stream ? stream->lane() : buffer.context().service_lane());
}

} // namespace ferry
