// What programs on a GPU do most: short steps that each depend on the last, and pages of a cache that go
// to and from pinned memory. Only CUDA has baselines for these.
#include "common/pattern.hpp"
#include "harness/add1.hpp"
#include "harness/cases.hpp"

#include <algorithm>

namespace cli::bench {
namespace {

bool is_cuda(const Device &device) { return std::string_view(device.driver) == "cuda"; }

/// A step takes longer than a call. An odd number of them, going back and forth, ends in the destination.
size_t steps_in(const Settings &settings) { return settings.calls / 5 | 1; }

/// add1 on a few words, for gpuferry and the baseline. Each step reads what the last one wrote.
struct Chain {
  static constexpr size_t words = 256;

  explicit Chain(const Device &device)
      : context(make_context(device)), add1(context, words),
        bench(context, context, open_raw(device), words * sizeof(Word)) {
    bench.raw->load_kernels();
  }

  /// Both return what they write.
  const Buffer &step(size_t number) const {
    const std::array buffers{&bench.source, &bench.destination};
    add1.queue(*buffers[1 - number % 2], *buffers[number % 2]);
    return *buffers[1 - number % 2];
  }
  RawDevice::Memory raw_step(size_t number) const {
    const std::array blocks{bench.raw_source, bench.raw_destination};
    bench.raw->add1(blocks[1 - number % 2], blocks[number % 2], words, add1.grid);
    return blocks[1 - number % 2];
  }

  Comparison compare_runs(std::function<void()> run, std::function<void()> raw_run,
                          const Settings &settings) const {
    const auto expected = changed(bench.data, [&](Word word) { return word + steps_in(settings); });
    Contender baseline = bench.raw_contender(std::move(raw_run), expected, 0);
    baseline.prepare = [&] { bench.raw->write(bench.raw_source, 0, bench.data); };
    baseline.wait = [&] { bench.raw->finish(); };
    return compare(add1.contender(bench, std::move(run), expected), baseline, settings.repetitions);
  }

  const Context context;
  const Add1 add1;
  const Workbench bench;
};

/// Pages at scattered places, on the device and in pinned memory alike.
Results pages_of_size(const Device &device, size_t page, const Settings &settings) {
  constexpr size_t spread = 4;
  const size_t count = std::clamp<size_t>(settings.size / (spread * page), 2, 4096);
  const Context context = make_context(device);
  const Workbench bench(context, context, open_raw(device), spread * count * page);
  const Buffer pinned = make_buffer(context, bench.size, FERRY_BUFFER_PINNED);
  const std::span<uint8_t> host = host_bytes(pinned);
  const Stream stream = make_stream(context);
  bench.load_sources();

  const std::vector<size_t> to = shuffled(spread * count, 1), from = shuffled(spread * count, 2);
  std::vector<ferry_copy> ups, downs;
  std::vector<uint8_t> expected(bench.size, wiped_byte);
  for (size_t index = 0; index < count; ++index) {
    ups.push_back({bench.destination.get(), to[index] * page, pinned.get(), from[index] * page, page});
    downs.push_back({pinned.get(), to[index] * page, bench.source.get(), from[index] * page, page});
    std::memcpy(&expected[to[index] * page], &bench.data[from[index] * page], page);
  }

  const auto queue_batch = [&](const std::vector<ferry_copy> &copies) {
    return [&] { require(ferry_buffer_copy_batch_async(copies.data(), count, stream.get())); };
  };
  const auto measure = [&](const char *direction, const char *raw_call, Contender ferry, Contender baseline) {
    ferry.wait = [&] { require(ferry_stream_sync(stream.get())); };
    baseline.wait = [&] { bench.raw->finish(); };
    const Comparison seconds = compare(ferry, baseline, settings.repetitions);
    return Result{.name =
                      std::to_string(count) + " pages of " + std::to_string(page >> 10) + " KiB " + direction,
                  .unit = "GB/s",
                  .value = gigabytes_per_second(count * page, seconds.ferry.finished),
                  .baseline_name = std::string(raw_call) + " loop",
                  .baseline = gigabytes_per_second(count * page, seconds.baseline.finished)};
  };
  const auto write_each = [&] {
    for (const ferry_copy &copy : ups)
      bench.raw->write_async(bench.raw_destination, copy.dst_offset, host.subspan(copy.src_offset, page));
  };
  const auto read_each = [&] {
    for (const ferry_copy &copy : downs)
      bench.raw->read_async(host.subspan(copy.dst_offset, page), bench.raw_source, copy.src_offset);
  };
  const auto into_pinned = [&](std::function<void()> run, const char *who) {
    return Contender{.run = std::move(run),
                     .wipe = [&] { std::ranges::fill(host, wiped_byte); },
                     .check = [&, who] { require_same_bytes(host, expected, who); }};
  };

  std::ranges::copy(bench.data, host.begin());
  const RawDevice::Traits raw = bench.raw->traits();
  const Result up = measure("from pinned", raw.write, bench.ferry_contender(queue_batch(ups), expected, 0),
                            bench.raw_contender(write_each, expected, 0));
  return {up, measure("to pinned", raw.read, into_pinned(queue_batch(downs), "gpuferry"),
                      into_pinned(read_each, "the baseline"))};
}

} // namespace

// Each step writes bytes of its own, and adds them to a total twice, so that the check sees any that were
// dropped or came late.
Results write_and_launch(const Device &device, const Settings &settings) {
  if (!is_cuda(device))
    return {};
  constexpr uint32_t threads = 16;
  constexpr std::array<uint8_t, threads * sizeof(Word)> zeros{};
  const size_t steps = steps_in(settings);
  const Context context = make_context(device);
  const Kernel kernel = make_kernel(context, kernels_text, "accumulate");
  const Workbench bench(context, context, open_raw(device), zeros.size());
  bench.raw->load_kernels();

  std::vector<uint8_t> pageable(steps * bench.size);
  fill_with_noise(pageable);
  const Buffer pinned = make_buffer(context, pageable.size(), FERRY_BUFFER_PINNED);
  std::ranges::copy(pageable, host_bytes(pinned).begin());
  std::array<Word, threads> totals{}, input{};
  for (size_t step = 0; step < steps; ++step) {
    std::memcpy(input.data(), &pageable[step * bench.size], bench.size);
    for (size_t index = 0; index < threads; ++index)
      totals[index] += 2 * input[index];
  }
  const std::span expected(reinterpret_cast<const uint8_t *>(totals.data()), bench.size);
  const Stream stream = make_stream(context);

  const auto measure = [&](const char *name, std::span<const uint8_t> inputs) {
    const auto run = [&] {
      const ferry_grid grid = ferry_grid_for(threads, threads);
      const std::array args{ferry_arg_inout(bench.destination.get()), ferry_arg_in(bench.source.get()),
                            ferry_arg_in(bench.source.get())};
      for (size_t at = 0; at < inputs.size(); at += bench.size) {
        require(ferry_buffer_write_async(bench.source.get(), 0, &inputs[at], bench.size, stream.get()));
        require(ferry_kernel_launch(kernel.get(), &grid, args.data(), args.size(), stream.get()));
      }
    };
    const auto raw_run = [&] {
      for (size_t at = 0; at < inputs.size(); at += bench.size) {
        bench.raw->write_async(bench.raw_source, 0, inputs.subspan(at, bench.size));
        bench.raw->accumulate(bench.raw_destination, bench.raw_source, bench.raw_source, threads);
      }
    };
    Contender ferry = bench.ferry_contender(run, expected, 0);
    Contender baseline = bench.raw_contender(raw_run, expected, 0);
    ferry.prepare = [&] {
      require(ferry_buffer_write(bench.destination.get(), 0, zeros.data(), bench.size));
    };
    baseline.prepare = [&] { bench.raw->write(bench.raw_destination, 0, zeros); };
    ferry.wait = [&] { require(ferry_stream_sync(stream.get())); };
    baseline.wait = [&] { bench.raw->finish(); };
    return cost(name, "the same loop, raw", steps, compare(ferry, baseline, settings.repetitions),
                &Timing::finished, std::nullopt);
  };
  return {measure("64 B pageable write and launch", pageable),
          measure("64 B pinned write and launch", host_bytes(pinned))};
}

Results chain_of_launches(const Device &device, const Settings &settings) {
  if (!is_cuda(device))
    return {};
  const Chain chain(device);
  const size_t steps = steps_in(settings);
  const auto run = [&] {
    for (size_t number = 0; number < steps; ++number)
      chain.step(number);
  };
  const auto raw_run = [&] {
    for (size_t number = 0; number < steps; ++number)
      chain.raw_step(number);
  };
  return {cost("chain of short launches", "the same loop, raw", steps,
               chain.compare_runs(run, raw_run, settings), &Timing::finished, std::nullopt)};
}

// As a solver reads its residual. Every value that comes back is checked.
Results read_after_kernel(const Device &device, const Settings &settings) {
  if (!is_cuda(device))
    return {};
  const Chain chain(device);
  const size_t steps = steps_in(settings);
  Word first = 0, got = 0;
  std::memcpy(&first, chain.bench.data.data(), sizeof first);
  const std::span bytes(reinterpret_cast<uint8_t *>(&got), sizeof got);
  const auto check = [&](size_t number, const char *who) {
    const auto expected = static_cast<Word>(first + number + 1);
    if (got != expected)
      require_same_bytes(bytes, {reinterpret_cast<const uint8_t *>(&expected), sizeof expected}, who);
  };
  const auto run = [&] {
    for (size_t number = 0; number < steps; ++number) {
      require(ferry_buffer_read(&got, chain.step(number).get(), 0, sizeof got));
      check(number, "gpuferry");
    }
  };
  const auto raw_run = [&] {
    for (size_t number = 0; number < steps; ++number) {
      chain.bench.raw->read(bytes, chain.raw_step(number), 0);
      check(number, "the baseline");
    }
  };
  return {cost("launch and 4 B read", "the same loop, raw", steps, chain.compare_runs(run, raw_run, settings),
               &Timing::finished, std::nullopt)};
}

Results pinned_pages(const Device &device, const Settings &settings) {
  if (!is_cuda(device))
    return {};
  Results results;
  for (const size_t page : {4 << 10, 64 << 10})
    std::ranges::copy(pages_of_size(device, page, settings), std::back_inserter(results));
  return results;
}

} // namespace cli::bench
