// One job on several cores.
#pragma once

#include "os/workers.hpp"

namespace ferry {

/// Calls `body(first, end)` for pieces of [0, count) of up to `grain`, on the calling thread and on
/// those of `workers` that are free in time, and returns when all are done. `body` must not throw.
void in_parallel(Workers &workers, uint64_t count, uint64_t grain,
                 void (*body)(const void *data, uint64_t first, uint64_t end), const void *data) noexcept;

void in_parallel(Workers &workers, uint64_t count, uint64_t grain, const auto &body) noexcept {
  const auto call = [](const void *data, uint64_t first, uint64_t end) {
    (*static_cast<decltype(&body)>(data))(first, end);
  };
  in_parallel(workers, count, grain, call, &body);
}

} // namespace ferry
