// What a benchmark case finds.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace cli::bench {

/// A bound on a result's ratio, or on its value if it has no baseline.
struct Goal {
  enum Kind { at_least, at_most } kind;
  double bound;
};

/// One line of the report.
struct Result {
  std::string name;
  std::string unit;
  double value = 0;
  std::string baseline_name{};
  std::optional<double> baseline{};
  std::optional<Goal> goal{};
  std::string route{};

  std::optional<double> ratio() const { return baseline ? std::optional(value / *baseline) : std::nullopt; }

  std::optional<bool> met() const {
    if (!goal)
      return std::nullopt;
    const double reached = ratio().value_or(value);
    return goal->kind == Goal::at_least ? reached >= goal->bound : reached <= goal->bound;
  }
};

inline double gigabytes_per_second(size_t bytes, double seconds) {
  return static_cast<double>(bytes) / seconds / 1e9;
}

inline double mebibytes(uint64_t bytes) { return static_cast<double>(bytes) / (1 << 20); }

inline double nanoseconds_each(size_t count, double seconds) {
  return seconds * 1e9 / static_cast<double>(count);
}

} // namespace cli::bench
