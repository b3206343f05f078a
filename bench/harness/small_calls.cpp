// The cost of one call: a small asynchronous copy, and an allocation from the cache.
#include "common/pattern.hpp"
#include "harness/cases.hpp"
#include "harness/workbench.hpp"

#include <cstdlib>
#include <new>

namespace cli::bench {
namespace {

constexpr size_t small_size = 64;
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

// Each copy has bytes of its own, so that the check sees any one that was dropped.
Results small_copies(const Device &device, const Settings &settings) {
  const Context context = make_context(device);
  const Workbench bench(context, context, open_raw(device), settings.calls * small_size);
  bench.load_sources();
  const Stream stream = make_stream(context);

  const auto queue_copies = [&] {
    for (size_t at = 0; at < bench.size; at += small_size)
      require(ferry_buffer_copy_async(bench.destination.get(), at, bench.source.get(), at, small_size,
                                      stream.get()));
  };
  const auto queue_raw_copies = [&] {
    for (size_t at = 0; at < bench.size; at += small_size)
      bench.raw->copy_async(bench.raw_destination, at, bench.raw_source, at, small_size);
  };
  Contender ferry = bench.ferry_contender(queue_copies, bench.data, 0);
  Contender baseline = bench.raw_contender(queue_raw_copies, bench.data, 0);
  ferry.wait = [&] { require(ferry_stream_sync(stream.get())); };
  baseline.wait = [&] { bench.raw->finish(); };
  const Comparison seconds = compare(ferry, baseline, settings.repetitions);

  const RawDevice::Traits raw = bench.raw->traits();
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
