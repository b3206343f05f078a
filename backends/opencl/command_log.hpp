// The commands of a queue that are not yet known to have succeeded.
//
// A command's failure shows only in its own event, and need not stop later ones. So each command has an
// event, and a point in a queue is good only if all before it are, and all that they followed elsewhere.
#pragma once

#include "opencl/session.hpp"

#include <span>

namespace ferry::opencl {

using Events = std::vector<cl_event>;

/// So that adding them cannot fail once the vendor has made an event.
void make_room(auto &items, size_t more = 1) {
  if (items.size() + more > items.capacity())
    items.reserve(2 * (items.size() + more));
}

void release_all(const Api &cl, Events &events) noexcept;
/// Loses the context, and throws, if one of them has failed.
void wait_for(const Session &session, std::span<const cl_event> events);

/// Any threads may use it at once.
class CommandLog final : public RefCounted {
public:
  /// The end of a queue's first `count` commands.
  struct Point {
    Ref<CommandLog> log;
    uint64_t count = 0;
  };

  explicit CommandLog(const Session &session) noexcept : session_(session) {}

  /// Empties the arguments, unless it throws. `events` is not empty, and comes after all of `followed`.
  /// Returns how many commands there have been.
  uint64_t append(Events &events, std::vector<Point> &followed);
  /// For the end of its queue. Other logs may refer to it for longer.
  void close() noexcept;

  /// The event that ends there. Null if it has been checked.
  Owned<cl_event> event_at(uint64_t count);
  /// These throw if work has failed.
  bool reached(uint64_t count);
  void await(uint64_t count);

private:
  struct Dependency {
    uint64_t first; ///< How many commands came before those that follow it.
    Point point;
  };

  [[nodiscard]] bool checked(uint64_t count) const noexcept {
    return count <= checked_.load(std::memory_order_acquire);
  }
  void check(uint64_t count);
  Point check_own(uint64_t count);
  // These need the mutex.
  bool has_ended(uint64_t count);
  [[nodiscard]] size_t index_of(uint64_t count) const noexcept { return count - dropped_; }

  const Session &session_;
  std::atomic<uint64_t> checked_{0};
  std::mutex mutex_;
  Events events_; // Those that have been checked are released, and dropped in bulk.
  uint64_t dropped_ = 0;
  std::vector<Dependency> dependencies_;
  size_t dependencies_met_ = 0;
};

} // namespace ferry::opencl
