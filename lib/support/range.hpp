// A half-open range of byte offsets or addresses.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <iterator>

namespace ferry {

inline constexpr size_t KiB = size_t{1} << 10;
inline constexpr size_t MiB = size_t{1} << 20;
inline constexpr size_t GiB = size_t{1} << 30;

struct Range {
  uint64_t begin = 0;
  uint64_t end = 0;

  static constexpr Range everything() noexcept { return {0, UINT64_MAX}; }
  static Range at(const void *address, size_t size) noexcept {
    const auto first = reinterpret_cast<uintptr_t>(address);
    return {first, first + size};
  }

  [[nodiscard]] bool empty() const noexcept { return begin >= end; }
  [[nodiscard]] bool overlaps(Range other) const noexcept { return begin < other.end && other.begin < end; }
  [[nodiscard]] bool contains(Range other) const noexcept { return begin <= other.begin && other.end <= end; }
  [[nodiscard]] Range within(Range other) const noexcept {
    return {std::max(begin, other.begin), std::min(end, other.end)};
  }
  bool operator==(const Range &) const = default;
};

/// In a map of disjoint ranges, keyed by their begin: the first whose `end` is after `position`.
auto first_ending_after(auto &ranges, uint64_t position) noexcept {
  const auto next = ranges.upper_bound(position);
  return next != ranges.begin() && std::prev(next)->second.end > position ? std::prev(next) : next;
}

} // namespace ferry
