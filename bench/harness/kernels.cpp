// Kernels: the cost of a launch, the loop of examples/pipeline.c, and the speed of code for the CPU.
#include "common/pattern.hpp"
#include "harness/add1.hpp"
#include "harness/cases.hpp"
#include "harness/openmp.hpp"
#include "harness/workbench.hpp"

#include <algorithm>

namespace cli::bench {
namespace {

constexpr Goal launch_goal{Goal::at_most, 1.25};
constexpr Goal pipeline_goal{Goal::at_most, 1.03};
constexpr Goal cpu_goal{Goal::at_least, 0.8};

constexpr size_t pipeline_count = 25'600'000;
constexpr size_t cached_size = 1 << 20;

/// The goals for launches and for the pipeline are set against OpenCL's calls alone.
std::optional<Goal> on_opencl(const Device &device, Goal goal) {
  return std::string_view(device.driver) == "opencl" ? std::optional(goal) : std::nullopt;
}

size_t words_in(size_t size) { return std::max<size_t>(size / sizeof(Word), 1); }

// The passes go back and forth, so that the check sees any one that was dropped. An odd number of them ends
// in the destination.
Result add1_beside_openmp(const char *name, const Context &context, const OpenMp &openmp, size_t size,
                          const Settings &settings) {
  const Add1 add1(context, words_in(size));
  const Workbench bench(context, context, open_raw_host(), add1.count * sizeof(Word));
  const size_t passes = settings.size / size | 1;
  const auto expected = changed(bench.data, [&](Word word) { return word + passes; });

  const auto queue_passes = [&] {
    const std::array buffers{&bench.source, &bench.destination};
    for (size_t i = 0; i < passes; ++i)
      add1.queue(*buffers[1 - i % 2], *buffers[i % 2]);
  };
  const auto run_passes = [&] {
    const std::array words{reinterpret_cast<Word *>(bench.raw_source),
                           reinterpret_cast<Word *>(bench.raw_destination)};
    for (size_t i = 0; i < passes; ++i)
      openmp.add1(words[1 - i % 2], words[i % 2], add1.count);
  };
  Contender baseline = bench.raw_contender(run_passes, expected, 0);
  baseline.prepare = [&] {
    bench.raw->write(bench.raw_source, 0, bench.data);
    openmp.start_threads();
  };
  baseline.tidy = openmp.stop_threads;
  const Comparison seconds =
      compare(add1.contender(bench, queue_passes, expected), baseline, settings.repetitions);

  const size_t read_and_written = 2 * passes * bench.size;
  return {.name = name,
          .unit = "GB/s",
          .value = gigabytes_per_second(read_and_written, seconds.ferry.finished),
          .baseline_name = "C with OpenMP",
          .baseline = gigabytes_per_second(read_and_written, seconds.baseline.finished),
          .goal = cpu_goal};
}

} // namespace

// Each launch adds to a total, so that the check sees any one that was dropped. The inputs change places
// every time, so that neither side gains by leaving its arguments set.
Results launches(const Device &device, const Settings &settings) {
  constexpr uint32_t threads = 16;
  constexpr std::array<uint8_t, threads * sizeof(Word)> zeros{};
  auto raw = open_raw(device);
  const char *raw_call = raw->traits().launch;
  if (!raw_call)
    return {};
  const Context context = make_context(device);
  const Kernel kernel = make_kernel(context, kernels_text, "accumulate");
  raw->load_kernels();

  const Workbench bench(context, context, std::move(raw), zeros.size());
  const Buffer other = make_buffer(context, bench.size);
  const RawDevice::Memory raw_other = bench.raw->allocate(bench.size);
  const auto doubled = changed(bench.data, [](Word word) { return 2 * word; });
  const auto expected = changed(bench.data, [&](Word word) { return settings.calls * 3 * word; });
  bench.load_sources();
  require(ferry_buffer_write(other.get(), 0, doubled.data(), bench.size));
  bench.raw->write(raw_other, 0, doubled);
  const Stream stream = make_stream(context);

  const auto queue_launches = [&] {
    const ferry_grid grid = ferry_grid_for(threads, threads);
    std::array args{ferry_arg_inout(bench.destination.get()), ferry_arg_in(bench.source.get()),
                    ferry_arg_in(other.get())};
    for (size_t i = 0; i < settings.calls; ++i, std::swap(args[1], args[2]))
      require(ferry_kernel_launch(kernel.get(), &grid, args.data(), args.size(), stream.get()));
  };
  const auto queue_raw_launches = [&] {
    RawDevice::Memory a = bench.raw_source, b = raw_other;
    for (size_t i = 0; i < settings.calls; ++i, std::swap(a, b))
      bench.raw->accumulate(bench.raw_destination, a, b, threads);
  };
  Contender ferry = bench.ferry_contender(queue_launches, expected, 0);
  Contender baseline = bench.raw_contender(queue_raw_launches, expected, 0);
  ferry.prepare = [&] { require(ferry_buffer_write(bench.destination.get(), 0, zeros.data(), bench.size)); };
  baseline.prepare = [&] { bench.raw->write(bench.raw_destination, 0, zeros); };
  ferry.wait = [&] { require(ferry_stream_sync(stream.get())); };
  baseline.wait = [&] { bench.raw->finish(); };
  const Comparison seconds = compare(ferry, baseline, settings.repetitions);

  const auto goal = on_opencl(device, launch_goal);
  return {cost("launch, submitted", raw_call, settings.calls, seconds, &Timing::submitted, goal),
          cost("launch, finished", raw_call, settings.calls, seconds, &Timing::finished, goal)};
}

// The upload and the download are not timed: beside so few rounds, they would hide the loop.
Results pipeline(const Device &device, const Settings &settings) {
  auto raw = open_raw(device);
  if (!raw->traits().launch)
    return {};
  const Context context = make_context(device);
  const Add1 add1(context, std::min(pipeline_count, words_in(settings.size)));
  raw->load_kernels();
  const Workbench bench(context, context, std::move(raw), add1.count * sizeof(Word));
  const auto expected = changed(bench.data, [&](Word word) { return word + settings.rounds; });

  const auto queue_rounds = [&] {
    for (size_t i = 0; i < settings.rounds; ++i) {
      add1.queue(bench.destination, bench.source);
      require(ferry_buffer_copy_async(bench.source.get(), 0, bench.destination.get(), 0, bench.size,
                                      add1.stream.get()));
    }
  };
  const auto queue_raw_rounds = [&] {
    for (size_t i = 0; i < settings.rounds; ++i) {
      bench.raw->add1(bench.raw_destination, bench.raw_source, add1.count, add1.grid);
      bench.raw->copy_async(bench.raw_source, 0, bench.raw_destination, 0, bench.size);
    }
  };
  Contender baseline = bench.raw_contender(queue_raw_rounds, expected, 0);
  baseline.prepare = [&] { bench.raw->write(bench.raw_source, 0, bench.data); };
  baseline.wait = [&] { bench.raw->finish(); };
  const Comparison seconds =
      compare(add1.contender(bench, queue_rounds, expected), baseline, settings.repetitions);

  const auto microseconds = [&](const Timing &timing) {
    return nanoseconds_each(settings.rounds, timing.finished) / 1e3;
  };
  return {{.name = "pipeline, per round",
           .unit = "us",
           .value = microseconds(seconds.ferry),
           .baseline_name = "the same loop, raw",
           .baseline = microseconds(seconds.baseline),
           .goal = on_opencl(device, pipeline_goal)}};
}

Results cpu_kernels(const Device &device, const Settings &settings) {
  const std::string_view driver = device.driver;
  if (device.is_gpu || (driver != "host" && driver != "hsa"))
    return {};
  static const OpenMp openmp = compile_openmp();
  const Context context = make_context(device);
  return {
      add1_beside_openmp("add1, large", context, openmp, settings.size, settings),
      add1_beside_openmp("add1, in cache", context, openmp, std::min(settings.size, cached_size), settings)};
}

} // namespace cli::bench
