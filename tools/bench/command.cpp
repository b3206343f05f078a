// `gpuferry bench`: reads the options, and runs every case on every chosen device.
#include "bench/host_memory.hpp"
#include "bench/report.hpp"
#include "commands.hpp"
#include "common/text.hpp"

#include <cstdlib>
#include <iostream>
#include <unistd.h>

namespace cli {
namespace bench {
namespace {

constexpr Settings full_settings{.size = standard_size, .calls = 10'000, .repetitions = 15};
constexpr Settings quick_settings{.size = 32 << 20, .calls = 1'000, .repetitions = 3};

size_t large_copy_size(const std::string &text) {
  const auto size = parse_size(text);
  if (!size || *size == 0)
    throw UsageError("--size takes a size above 0, such as 1048576, 64M, 64MiB or 1G, not '" + text + "'");
  const uint64_t limit = physical_memory_bytes() / most_large_buffers;
  if (*size > limit)
    throw UsageError("--size " + text + " is too large: this machine has memory for " + format_size(limit));
  return *size;
}

/// Replaces the line of progress, if a person is watching.
void show_progress(const std::string &text) {
  if (isatty(STDERR_FILENO))
    std::cerr << "\r\033[K" << text << std::flush;
}

DeviceReport run_cases(const Device &device, const Settings &settings) {
  DeviceReport report{device};
  for (const Case &each : cases) {
    show_progress(std::string(device.name) + ": " + each.name + "...");
    try {
      const Results results = each.run(device, settings);
      report.results.insert(report.results.end(), results.begin(), results.end());
    } catch (const std::exception &error) {
      report.failures.push_back(std::string(each.name) + ": " + error.what());
    }
  }
  show_progress("");
  return report;
}

int run(Arguments &arguments) {
  const auto size = arguments.take_value("--size");
  const bool json = arguments.take_flag("--json");
  Report report{arguments.take_flag("--quick") ? quick_settings : full_settings};
  if (size)
    report.settings.size = large_copy_size(*size);
  const auto names = arguments.take_words();

  bool failed = false;
  for (const Device &device : names.empty() ? all_devices() : named_devices(names)) {
    if (names.empty() && is_simulated(device)) {
      report.left_out.push_back(device);
      continue;
    }
    report.devices.push_back(run_cases(device, report.settings));
    failed |= !report.devices.back().failures.empty();
  }
  (json ? print_json : print_text)(std::cout, report);
  return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}

} // namespace
} // namespace bench

const Command bench_command{"bench", "measure gpuferry beside the vendors' own calls",
                            R"(usage: gpuferry bench [DEVICE...] [--json] [--size N] [--quick]

Measures the named devices, or all that are not simulators. Each figure stands beside a baseline from the
same run: the two take turns, and the medians are shown. Every case checks its bytes.

  between contexts  a copy between two private contexts, beside the best-placed memcpy; and how far
                    the resident memory of the process rose meanwhile
  write, read       beside the vendor's call (memcpy on host), with the same host memory, placed
                    within a page where the baseline is fastest; on CUDA, also with pinned memory
  device copy       within one context, beside the vendor's call
  64 B copy_async   the time per call of a run on one stream, until it is submitted and until it has
                    finished, beside the vendor's enqueue
  cached alloc      ferry_buffer_alloc and ferry_buffer_release, beside malloc and free of 64 bytes

The ratio is gpuferry's figure divided by the baseline's. A driver with no baseline of its own stands
beside memcpy, with no goal.

  --json    print one JSON object
  --size N  the size of a large copy, such as 1048576, 64M or 1GiB (default: 256M)
  --quick   fewer repetitions, and 32M unless --size is given; the figures are rougher

The exit status is 1 if a case fails or gives wrong data. A missed goal is shown, but is not a failure.
)",
                            bench::run};

} // namespace cli
