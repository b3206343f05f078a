// Host memory for benchmarks, and how much of it and how many threads the process holds.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

namespace cli::bench {

/// Zeroed, page-aligned memory with every page in place, and in huge pages where the system allows.
class HostMemory {
public:
  explicit HostMemory(size_t size);
  ~HostMemory();
  HostMemory(const HostMemory &) = delete;
  HostMemory &operator=(const HostMemory &) = delete;

  std::span<uint8_t> bytes() const { return bytes_; }

private:
  std::span<uint8_t> bytes_;
};

uint64_t physical_memory_bytes();

/// Gives the free part of the heap back to the system, where the C library can.
void trim_heap();

/// Empty if the system does not tell.
std::optional<uint64_t> thread_count();

/// Watches the peak of the process's resident memory, from its construction on.
class ResidentPeak {
public:
  ResidentPeak();

  /// How far the peak lies above the start, in bytes. Empty if the system does not tell.
  std::optional<uint64_t> growth() const;

private:
  std::optional<uint64_t> start_;
};

} // namespace cli::bench
