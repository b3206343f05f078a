// The benchmark cases. To add one, write a function like these and list it in `cases`.
#pragma once

#include "bench/result.hpp"
#include "common/library.hpp"

#include <array>
#include <vector>

namespace cli::bench {

/// The size of a large copy that the goals are set for.
constexpr size_t standard_size = 256 << 20;

/// No case holds more than this many buffers of Settings::size at once.
constexpr size_t most_large_buffers = 8;

struct Settings {
  size_t size;     ///< Of a large copy.
  size_t calls;    ///< In a run of small copies.
  int repetitions; ///< That a median is taken of.
};

using Results = std::vector<Result>;

Results between_contexts(const Device &device, const Settings &settings);
Results large_copies(const Device &device, const Settings &settings);
Results small_copies(const Device &device, const Settings &settings);
Results cached_allocation(const Device &device, const Settings &settings);

struct Case {
  const char *name;
  Results (*run)(const Device &, const Settings &); ///< Throws on a failure or a wrong byte.
};

// between_contexts is first so that it is charged for the staging ring, which a process makes only once.
inline constexpr std::array cases{
    Case{"between contexts", between_contexts},
    Case{"large copies", large_copies},
    Case{"small copies", small_copies},
    Case{"cached allocation", cached_allocation},
};

} // namespace cli::bench
