// Sorts by an integer key. On thousands of shuffled addresses it is several times as fast as std::sort.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <numeric>
#include <vector>

namespace ferry {

/// Stable. Bits that are the same in all keys cost nothing.
template <class Item>
void radix_sort(std::vector<Item> &items, auto key) {
  if (std::is_sorted(items.begin(), items.end(),
                     [&](const Item &a, const Item &b) { return key(a) < key(b); }))
    return;
  uint64_t varying = 0;
  for (const Item &item : items)
    varying |= key(item) ^ key(items.front());
  std::vector<Item> sorted(items.size());
  while (varying != 0) {
    const int shift = std::countr_zero(varying);
    const auto digit = [&](const Item &item) { return key(item) >> shift & 255; };
    std::array<size_t, 256> next{};
    for (const Item &item : items)
      ++next[digit(item)];
    std::exclusive_scan(next.begin(), next.end(), next.begin(), size_t{0});
    for (const Item &item : items)
      sorted[next[digit(item)]++] = item;
    items.swap(sorted);
    varying &= ~(uint64_t{255} << shift);
  }
}

} // namespace ferry
