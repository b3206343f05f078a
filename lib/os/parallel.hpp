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

/// The same for a `body` that may throw. No piece starts after the first failure, which is thrown at the end.
void in_parallel_or_throw(Workers &workers, uint64_t count, uint64_t grain, const auto &body) {
  std::atomic<bool> failed{false};
  Failure first_failure;
  in_parallel(workers, count, grain, [&](uint64_t first, uint64_t end) {
    if (Failure failure = failed ? Failure() : attempt([&] { body(first, end); });
        failure && !failed.exchange(true))
      first_failure = std::move(failure);
  });
  first_failure.check();
}

} // namespace ferry
