// A call on another thread that is known to have begun its wait.
#pragma once

#include "process/case.hpp"
#include "process/inspect.hpp"

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <thread>

namespace ferry::test {

/// Starts `body` on a new thread, and returns once that sleeps. Nothing else may be calling the library, or
/// the thread might only be waiting for a lock.
inline std::thread start_and_let_block(std::function<void()> body) {
  std::atomic<pid_t> id = 0;
  std::thread thread([&id, run = std::move(body)] {
    id = gettid();
    run();
  });
  const auto is_asleep = [&](const ThreadStatus &each) {
    return each.id == std::to_string(id) && each.asleep;
  };
  const auto has_blocked = [&] { return id != 0 && std::ranges::any_of(all_threads(), is_asleep); };
  expect(eventually(has_blocked), "the call did not block");
  return thread;
}

} // namespace ferry::test
