// Named ranges for a vendor's profiler. backends/nvtx.cpp implements it.
#pragma once

#include "support/immovable.hpp"

#include <atomic>

namespace ferry::driver::profiler {

namespace detail {
[[gnu::visibility("hidden")]] extern constinit std::atomic<bool> attached;
void push(const char *name) noexcept;
void pop() noexcept;
} // namespace detail

/// Looks for a profiler in the process, the first time.
void attach() noexcept;

/// Lasts for a scope of the calling thread.
class Range : Immovable {
public:
  explicit Range(const char *name) noexcept : pushed_(detail::attached.load(std::memory_order_acquire)) {
    if (pushed_) [[unlikely]]
      detail::push(name);
  }
  ~Range() {
    if (pushed_) [[unlikely]]
      detail::pop();
  }

private:
  const bool pushed_;
};

} // namespace ferry::driver::profiler
