// The benchmark's side of bench/null_cuda.c, the CUDA driver that does nothing.
#pragma once

#include "harness/raw.hpp"

#include <optional>

namespace cli::bench {

inline bool does_nothing(const Device &device) {
  return std::string_view(device.model).ends_with("does nothing");
}

/// What this thread has given to that driver, which has no bytes to check.
struct NullCounts {
  /// Throws unless exactly that many operations have come since, with `size` bytes in all if that is given.
  void require_since(size_t count, std::optional<size_t> size) const {
    const NullCounts end;
    if (end.operations - operations != count || (size && end.bytes - bytes != *size))
      throw std::runtime_error("the driver was given " + std::to_string(end.bytes - bytes) + " bytes in " +
                               std::to_string(end.operations - operations) + " operations, not " +
                               (size ? std::to_string(*size) + " in " : "") + std::to_string(count));
  }

  static uint64_t ask(const char *name) {
    return reinterpret_cast<uint64_t (*)()>(vendor_symbol("libcuda.so.1", name))();
  }

  const uint64_t operations = ask("ferry_null_operations"), bytes = ask("ferry_null_bytes");
};

} // namespace cli::bench
