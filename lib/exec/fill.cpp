#include "exec/fill.hpp"

#include "os/host_copy.hpp"

#include <bit>

namespace ferry {
namespace {

/// Some OpenCL drivers count a fill's bytes in 32 bits.
constexpr size_t longest_fill = GiB;

/// Copies the `done` bytes that are filled over the rest.
void double_from(driver::Queue &queue, const driver::Address &dst, size_t done, size_t size) {
  for (; done < size; done *= 2)
    queue.copy(dst + done, dst, std::min(done, size - done));
}

class FillChunks final : public ChunkSource {
public:
  FillChunks(const Fill &fill, size_t size, bool &started)
      : ChunkSource(Engine::of(fill.dst), nullptr), fill_(fill), size_(size), started_(started) {}

  bool has_next() noexcept override { return seed_ == 0; }
  void read(const Slot &slot) override {
    seed_ = std::min(size_, StagingLease::slot_bytes());
    fill_host(slot.bytes, seed_, fill_.pattern.data(), fill_.period);
  }
  void write(const Slot &slot) override {
    slot.queue->copy(fill_.dst, {slot.bytes}, seed_);
    started_ = true;
    double_from(*slot.queue, fill_.dst, seed_, size_);
  }

private:
  const Fill &fill_;
  const size_t size_;
  bool &started_;
  size_t seed_ = 0;
};

} // namespace

// Each piece is aligned to its own pattern, the caller's rotated to start where the piece does: a few short
// pieces at the ends, and long ones between. A pattern too long for the vendor is written once, then doubled.
void submit(const Fill &fill, size_t size, driver::Queue &queue, bool &started) {
  const auto &[dst, period, pattern] = fill;
  const size_t widest = period == 1 ? 1 : std::min(period, dst.session->caps().max_fill_pattern);
  const size_t seed = period == widest ? size : period;
  const driver::CurrentScope current(dst.session, period > 1);
  for (size_t done = 0; done < seed;) {
    const size_t alignment = size_t{1} << std::countr_zero((dst.offset + done) | widest);
    const size_t width = std::min(alignment, std::bit_floor(seed - done));
    const size_t piece = width == period ? std::min(seed - done, longest_fill) & ~(width - 1) : width;
    std::array<std::byte, Fill::longest_pattern> rotated;
    for (size_t index = 0; index < width; ++index)
      rotated[index] = pattern[(done + index) & (period - 1)];
    queue.fill(dst + done, piece, rotated.data(), width);
    started = true;
    done += piece;
  }
  double_from(queue, dst, seed, size);
}

std::unique_ptr<ChunkSource> Fill::chunks(size_t size, bool &started) const {
  return std::make_unique<FillChunks>(*this, size, started);
}

} // namespace ferry
