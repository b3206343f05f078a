#include "plan/fill.hpp"

#include "exec/staging.hpp"
#include "os/host_copy.hpp"
#include "plan/copy_work.hpp"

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

/// The shortest pattern that gives the same bytes.
std::span<const std::byte> shortest(std::span<const std::byte> pattern) noexcept {
  for (size_t half; (half = pattern.size() / 2) != 0; pattern = pattern.first(half))
    for (size_t index = 0; index < half; ++index)
      if (pattern[index] != pattern[half + index])
        return pattern;
  return pattern;
}

/// Tries Lane::repeat(), if one fill of the vendor's does it all.
bool repeat_fill(const Buffer &dst, size_t offset, size_t size, std::span<const std::byte> pattern,
                 Lane &lane) {
  const driver::Address start = dst.address() + offset;
  if (!dst.block() || dst.on_host() || size > longest_fill || (start.offset & (pattern.size() - 1)) != 0 ||
      pattern.size() > dst.context().caps().max_fill_pattern)
    return false;
  return lane.repeat(
      std::array{dst.use(offset, size, Access::write)}, size,
      [&](driver::Queue &queue, Tally &) { queue.fill(start, size, pattern.data(), pattern.size()); });
}

class FillWork final : public WorkOf<FillWork> {
public:
  FillWork(const Buffer &dst, size_t offset, size_t size, std::span<const std::byte> pattern) noexcept
      : WorkOf(kind_of(dst, size), size), context_(&dst.context()), dst_(dst.address() + offset),
        period_(pattern.size()) {
    for (size_t index = 0; index < twice_.size(); ++index)
      twice_[index] = pattern[index & (period_ - 1)];
  }

  [[nodiscard]] const char *name() const noexcept override { return "fill"; }

  void run(ferry_status) override {
    if (dst_.host) {
      fill_host(dst_.host, bytes, twice_.data(), period_);
      return;
    }
    const driver::Caps &caps = context_->caps();
    const bool vendor_can = period_ <= caps.max_fill_pattern && (dst_.offset | bytes) % caps.fill_unit == 0;
    std::optional<StagingLease> lease; // Before the channel, which drains when it is destroyed.
    if (!vendor_can)
      lease.emplace(&context_->session(), nullptr);
    driver::Channel channel(context_->channels());
    if (vendor_can) {
      submit(channel.queue());
    } else {
      const size_t seed = std::min(bytes, StagingLease::slot_bytes());
      fill_host(lease->slot(0), seed, twice_.data(), period_);
      channel.queue().copy(dst_, {lease->slot(0)}, seed);
      started = true;
      double_from(channel.queue(), seed);
    }
    channel.finish();
  }

  void submit(driver::Queue &queue) override {
    const size_t widest = context_->caps().max_fill_pattern;
    const size_t seed = period_ <= widest ? bytes : period_;
    fill_pieces(queue, seed, std::min(period_, widest));
    double_from(queue, seed);
  }

private:
  /// For what the vendor cannot fill: copies the `done` bytes that are filled over the rest.
  void double_from(driver::Queue &queue, size_t done) {
    while (done < bytes) {
      const size_t size = std::min(done, bytes - done);
      queue.copy(dst_ + done, dst_, size);
      done += size;
    }
  }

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
  size_t period_;
  std::array<std::byte, 2 * longest_pattern> twice_;
};

} // namespace

void fill(const Buffer &dst, size_t offset, size_t size, std::span<const std::byte> pattern, Lane &lane) {
  pattern = shortest(pattern);
  if (repeat_fill(dst, offset, size, pattern, lane))
    return;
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
    fill(buffer, 0, buffer.size(), nothing,
         stream ? stream->lane() : buffer.context().service_lane(buffer.size()));
}

} // namespace ferry
