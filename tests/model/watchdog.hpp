// Runs the programs in a child process, so that a crash or a hang still has its seed reported.
// A signal handler would not do: the library's threads block every signal.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>

namespace ferry::test::model {

/// Tells the watchdog that a program with this seed is about to run.
using Heartbeat = std::function<void(uint64_t seed)>;

struct Ending {
  std::optional<int> exit_status; ///< None after a signal or a hang.
  std::string description;        ///< "hung for 50 s", for example.
  std::optional<uint64_t> seed;   ///< Of the last heartbeat.
};

/// Calls `body` in a child, which exits with its result, and kills a child that goes `limit` without a
/// heartbeat. Call it before the library's first use.
Ending watch(const std::function<int(const Heartbeat &)> &body, std::chrono::seconds limit);

} // namespace ferry::test::model
