// The counts behind ferry_ctx_get_stats.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>

namespace ferry {

/// The ways from one memory to another. plan/route.hpp chooses among them.
enum class Route : uint8_t { device, peer, dma, direct, mapped, host, staged, file };
inline constexpr std::array route_names{"device", "peer", "dma",    "direct",
                                        "mapped", "host", "staged", "file"};
inline const char *route_name(Route route) noexcept { return route_names[static_cast<size_t>(route)]; }

/// One thread at a time counts, with no atomic operation, and any may read.
class Tally {
public:
  void add_copy(Route route, uint64_t bytes) noexcept { add(static_cast<size_t>(route), bytes); }
  /// For an operation on memory.
  void add_waits(uint64_t waits) noexcept { waits == 0 ? add(avoided, 1) : add(inserted, waits); }
  /// Any number of threads may call this at once.
  void include(const Tally &other) noexcept {
    for (size_t index = 0; index < counts_.size(); ++index)
      if (const uint64_t count = other.get(index))
        counts_[index].fetch_add(count, std::memory_order_relaxed);
  }
  void clear() noexcept {
    for (auto &count : counts_)
      count.store(0, std::memory_order_relaxed);
  }

  [[nodiscard]] uint64_t copied(Route route) const noexcept { return get(static_cast<size_t>(route)); }
  [[nodiscard]] uint64_t waits_inserted() const noexcept { return get(inserted); }
  [[nodiscard]] uint64_t waits_avoided() const noexcept { return get(avoided); }

private:
  static constexpr size_t inserted = route_names.size();
  static constexpr size_t avoided = inserted + 1;

  [[nodiscard]] uint64_t get(size_t index) const noexcept {
    return counts_[index].load(std::memory_order_relaxed);
  }
  void add(size_t index, uint64_t count) noexcept {
    counts_[index].store(get(index) + count, std::memory_order_relaxed);
  }

  std::array<std::atomic<uint64_t>, avoided + 1> counts_{};
};

} // namespace ferry
