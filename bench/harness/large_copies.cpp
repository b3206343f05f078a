// Bandwidth: write, read and copy within one context, and copy between two.
#include "common/pattern.hpp"
#include "harness/cases.hpp"
#include "harness/workbench.hpp"

#include <algorithm>

namespace cli::bench {
namespace {

constexpr Goal within_context_goal{Goal::at_least, 0.97};
constexpr Goal cuda_goal{Goal::at_least, 0.98};
constexpr Goal cuda_pageable_goal{Goal::at_least, 1.5};
constexpr Goal between_contexts_goal{Goal::at_least, 0.9};
constexpr Goal extra_mebibytes_goal{Goal::at_most, 64};

Result bandwidth(std::string name, const char *baseline_name, size_t size, const Comparison &seconds,
                 std::optional<Goal> goal, std::string route) {
  return {.name = std::move(name),
          .unit = "GB/s",
          .value = gigabytes_per_second(size, seconds.ferry.finished),
          .baseline_name = baseline_name,
          .baseline = gigabytes_per_second(size, seconds.baseline.finished),
          .goal = goal,
          .route = std::move(route)};
}

Comparison compare_writes(const Workbench &bench, std::span<uint8_t> host, int repetitions) {
  const auto raw_write = [&](size_t shift) {
    bench.raw->write(bench.raw_destination, 0, host.subspan(shift, bench.size));
  };
  fill_with_noise(host);
  const size_t shift = best_shift(raw_write);
  const auto bytes = host.subspan(shift, bench.size);
  const auto write = [&] {
    require(ferry_buffer_write(bench.destination.get(), 0, bytes.data(), bench.size));
  };
  return compare(bench.ferry_contender(write, bytes, 0),
                 bench.raw_contender([&] { raw_write(shift); }, bytes, 0), repetitions);
}

Comparison compare_reads(const Workbench &bench, std::span<uint8_t> host, int repetitions) {
  const auto raw_read = [&](size_t shift) {
    bench.raw->read(host.subspan(shift, bench.size), bench.raw_source, 0);
  };
  const size_t shift = best_shift(raw_read);
  const auto bytes = host.subspan(shift, bench.size);
  const auto reader = [&](const char *who, std::function<void()> run) {
    return Contender{.run = std::move(run),
                     .wipe = [&] { std::fill(bytes.begin(), bytes.end(), 0); },
                     .check = [&, who] { require_same_bytes(bytes, bench.data, who); }};
  };
  const auto read = [&] { require(ferry_buffer_read(bytes.data(), bench.source.get(), 0, bench.size)); };
  return compare(reader("gpuferry", read), reader("the baseline", [&] { raw_read(shift); }), repetitions);
}

// A GPU copies in little more time than a sync takes.
Comparison compare_queued_copies(const Workbench &bench, const Context &context, const Settings &settings) {
  const Stream stream = make_stream(context);
  const auto copy = [&] {
    for (size_t round = 0; round < settings.rounds; ++round)
      require(ferry_buffer_copy_async(bench.destination.get(), 0, bench.source.get(), 0, bench.size,
                                      stream.get()));
    require(ferry_stream_sync(stream.get()));
  };
  const auto raw_copy = [&] {
    for (size_t round = 0; round < settings.rounds; ++round)
      bench.raw->copy_async(bench.raw_destination, 0, bench.raw_source, 0, bench.size);
    bench.raw->finish();
  };
  return compare(bench.ferry_contender(copy, bench.data, 0), bench.raw_contender(raw_copy, bench.data, 0),
                 settings.repetitions);
}

/// Host memory that both contenders use, as plain bytes.
struct HostSide {
  const char *suffix;
  std::span<uint8_t> bytes;
  std::string write_route, read_route;
};

HostSide describe_host_side(const Workbench &bench, const char *suffix, const Buffer &buffer) {
  return {suffix, host_bytes(buffer), route_between(bench.destination, buffer),
          route_between(buffer, bench.source)};
}

// The wrap serves only to ask for the routes. It is gone before the timing, which is of a plain pointer.
HostSide pageable_side(const Workbench &bench, const Context &context, std::span<uint8_t> bytes) {
  ferry_buffer *wrap = nullptr;
  require(ferry_buffer_wrap(context.get(), bytes.data(), bytes.size(), 0, nullptr, nullptr, &wrap));
  return describe_host_side(bench, "", Buffer(wrap));
}

} // namespace

Results large_copies(const Device &device, const Settings &settings) {
  const Context context = make_context(device);
  const Workbench bench(context, context, open_raw(device), settings.size);
  bench.load_sources();
  const RawDevice::Traits raw = bench.raw->traits();
  const auto goal = [&](const std::string &route) -> std::optional<Goal> {
    if (raw.driver != device.driver)
      return std::nullopt;
    return raw.driver != "cuda" ? within_context_goal : route == "staged" ? cuda_pageable_goal : cuda_goal;
  };

  Results results;
  const auto add = [&](std::string name, const char *call, const Comparison &seconds,
                       const std::string &route, size_t copies = 1) {
    results.push_back(bandwidth(std::move(name), call, copies * bench.size, seconds, goal(route), route));
  };
  const auto add_write_and_read = [&](const HostSide &host) {
    add(std::string("write") + host.suffix, raw.write,
        compare_writes(bench, host.bytes, settings.repetitions), host.write_route);
    add(std::string("read") + host.suffix, raw.read, compare_reads(bench, host.bytes, settings.repetitions),
        host.read_route);
  };
  const HostMemory pageable(bench.size + shift_room);
  add_write_and_read(pageable_side(bench, context, pageable.bytes()));
  if (raw.shares_pinned_memory) {
    const Buffer pinned = make_buffer(context, bench.size + shift_room, FERRY_BUFFER_PINNED);
    add_write_and_read(describe_host_side(bench, ", pinned", pinned));
  }
  add("device copy", raw.copy, bench.compare_copies(settings.repetitions),
      route_between(bench.destination, bench.source));
  if (raw.driver == "cuda")
    add("device copy, queued", raw.copy, compare_queued_copies(bench, context, settings),
        route_between(bench.destination, bench.source), settings.rounds);
  return results;
}

Results between_contexts(const Device &device, const Settings &settings) {
  const Workbench bench(make_context(device, FERRY_CTX_PRIVATE), make_context(device, FERRY_CTX_PRIVATE),
                        open_raw_host(), settings.size);
  const ResidentPeak peak; // Before the source is loaded, which may already make the staging ring.
  bench.load_sources();
  const Comparison seconds = bench.compare_copies(settings.repetitions);
  const auto extra_bytes = peak.growth();

  Results results{bandwidth("between contexts", "best-placed memcpy", bench.size, seconds,
                            between_contexts_goal, route_between(bench.destination, bench.source))};
  if (extra_bytes)
    results.push_back({.name = "between contexts, extra memory",
                       .unit = "MiB",
                       .value = mebibytes(*extra_bytes),
                       .goal = extra_mebibytes_goal});
  return results;
}

} // namespace cli::bench
