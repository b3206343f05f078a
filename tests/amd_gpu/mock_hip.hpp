// What a test can see and set of the mock for HIP. It has three devices, and has used the first two.
#pragma once

#include <atomic>
#include <condition_variable>
#include <mutex>
#include <thread>
#include <vector>

struct MockHip {
  std::mutex mutex;
  std::condition_variable changed;
  bool busy = false;                                  ///< Every device has work that does not end.
  std::vector<std::pair<int, std::thread::id>> waits; ///< For which device, and by whom.
  std::atomic<bool> out_of_memory{false};
  std::atomic<bool> capture_spoilt{false}; ///< By a call that a graph capture in another thread forbids.
};
