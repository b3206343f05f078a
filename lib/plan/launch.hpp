// Queues kernels.
#pragma once

#include "objects/kernel.hpp"
#include "plan/operation.hpp"

namespace ferry {

/// What the caller gave, checked as far as it can be without the kernel.
struct KernelArgument {
  enum class Kind : uint8_t { value, buffer, host };

  Kind kind;
  Access access;
  const Buffer *buffer; ///< Of the kernel's context.
  const void *data;     ///< If it is not a buffer.
  size_t offset;
  size_t size;

  [[nodiscard]] Place place() const noexcept { return buffer ? Place(*buffer, offset) : Place(data); }
};

void launch(const Kernel &kernel, const driver::Grid &grid, std::span<const KernelArgument> arguments,
            Stream &stream);

} // namespace ferry
