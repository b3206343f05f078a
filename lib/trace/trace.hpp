// FERRY_TRACE: the timeline of operations, and of the waits between them.
#pragma once

#include "support/immovable.hpp"
#include "trace/device_clock.hpp"
#include "trace/tally.hpp"

#include <map>

namespace ferry::trace {

using Time = DeviceClock::Time;
class Track;
struct Operation;

/// Opens the file, if the user has asked for one and it is not open yet.
void start();

/// Operation `number` of that track comes first.
struct Wait {
  Track *track;
  uint64_t number;
  const char *reason;
};

struct Description {
  std::string name;
  const char *category = nullptr;
  uint64_t bytes = 0; ///< 0 if that means nothing.
  std::string route;
  bool held = false;
  std::vector<Wait> waits;
};

/// A lane's operations that have not finished. Each is written, and forgotten, when it has. A failure here
/// leaves something out of the trace, and changes nothing else.
class Track {
public:
  /// Null if there is no trace. It lives for ever, as its lane does.
  static Track *make();

  /// Until close(), it is a stream's. At other times its operations go on their caller's track.
  void open(std::string name, const driver::Session &session, driver::Queue *queue) noexcept;
  void close() noexcept;

  void queued(uint64_t number, Description description);
  /// With a `queue`, the operation's commands are about to be put on it.
  void starting(uint64_t number, driver::Queue *queue) noexcept;
  /// They have been.
  void submitted(uint64_t number, driver::Queue &queue) noexcept;
  void concluded(uint64_t number, const Failure &outcome) noexcept;
  /// For all operations up to that one, and so for all that they waited for, which are written first.
  void finished(uint64_t number) noexcept;
  /// Writes the rest of every track, and calls no vendor.
  static void abandon_all() noexcept;

private:
  /// Calls `change` under the trace's lock, if the operation is being traced.
  void update(uint64_t number, const auto &change) noexcept;
  void read_times(Operation &operation) noexcept;
  /// Writes its operations up to that one. Stops early at a wait for an unwritten one, and returns it.
  std::optional<Wait> write_up_to(uint64_t number) noexcept;
  /// Makes its times agree with the order, since they come from several clocks.
  void place(Operation &operation) noexcept;
  void write(Operation &operation);

  /// Any lane's thread may write this track. Taken before the trace's lock, and never with another track's.
  std::mutex writing_;
  uint64_t id_ = 0;  // In the file, while it is open.
  std::string name_; // Until it has been written.
  std::shared_ptr<DeviceClock> clock_;
  DeviceClock::Stamp origin_; // Taken while the queue is idle, which sets the clock.
  Time free_from_;
  std::map<uint64_t, std::shared_ptr<Operation>> operations_;
};

/// Shows, on the calling thread's track, a call that does nothing but wait. With no name, it shows nothing.
class Waiting : Immovable {
public:
  explicit Waiting(const char *name) noexcept;
  ~Waiting();

private:
  const char *const name_; // Null if there is no trace.
  const Time start_;
};

} // namespace ferry::trace
