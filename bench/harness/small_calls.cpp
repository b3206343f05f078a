// The cost of one call: a small asynchronous copy, and an allocation from the cache.
#include "common/pattern.hpp"
#include "harness/cases.hpp"
#include "harness/side_by_side.hpp"

#include <cstdlib>
#include <new>

namespace cli::bench {
namespace {

constexpr Goal enqueue_goal{Goal::at_most, 1.1};
constexpr Goal allocation_goal{Goal::at_most, 10};

void allocate_and_release(ferry_ctx *ctx, size_t calls) {
  for (size_t i = 0; i < calls; ++i) {
    ferry_buffer *buffer = nullptr;
    require(ferry_buffer_alloc(ctx, small_size, 0, &buffer));
    ferry_buffer_release(buffer);
  }
}

void malloc_and_free(size_t calls) {
  for (size_t i = 0; i < calls; ++i) {
    void *block = std::malloc(small_size);
    if (!block)
      throw std::bad_alloc();
    asm volatile("" : : "r"(block) : "memory"); // Or the compiler would drop the pair.
    std::free(block);
  }
}

void check_recycled_buffer(const Context &context) {
  std::array<uint8_t, small_size> sent{}, got{};
  fill_with_noise(sent);
  const Buffer buffer = make_buffer(context, small_size);
  require(ferry_buffer_write(buffer.get(), 0, sent.data(), small_size));
  require(ferry_buffer_read(got.data(), buffer.get(), 0, small_size));
  require_same_bytes(got, sent, "a buffer from the cache");
}

} // namespace

Results small_copies(const Device &device, const Settings &settings) {
  const Job job{Job::copy, small_size, settings.calls};
  SideBySide rigs(device, open_raw(device), job.bytes());
  const Comparison seconds =
      rigs.compare_each([&](Rig &rig) { return rig.contender(job); }, settings.repetitions);

  const RawDevice::Traits raw = rigs.raw.device().traits();
  const auto goal = raw.queues_copies ? std::optional(enqueue_goal) : std::nullopt;
  return {cost("64 B copy_async, submitted", raw.copy, settings.calls, seconds, &Timing::submitted, goal),
          cost("64 B copy_async, finished", raw.copy, settings.calls, seconds, &Timing::finished, goal)};
}

Results cached_allocation(const Device &device, const Settings &settings) {
  const size_t calls = 10 * settings.calls; // These are far quicker than copies.
  const Context context = make_context(device);
  const Contender ferry{.run = [&] { allocate_and_release(context.get(), calls); },
                        .check = [&] { check_recycled_buffer(context); }};
  const Contender baseline{.run = [&] { malloc_and_free(calls); }, .check = [] {}};
  return {cost("cached alloc + release", "malloc + free", calls,
               compare(ferry, baseline, settings.repetitions), &Timing::finished, allocation_goal)};
}

} // namespace cli::bench
