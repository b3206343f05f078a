// Host functions for tests: any callable, and a gate that orders work without sleeping.
#pragma once

#include <gpuferry/ferry.h>

#include <chrono>
#include <functional>
#include <memory>
#include <vector>

namespace ferry::test {

/// How long a test waits for something that must happen, before it calls it a hang.
constexpr std::chrono::seconds patience{60};

/// Polls until `condition` holds. False if it still does not once `patience` has run out.
bool eventually(const std::function<bool()> &condition);

/// Queues `body` as a host function, and throws if it is refused. Catch2's macros are not for use in it.
void call(ferry_stream *stream, std::function<ferry_status(ferry_status)> body,
          const std::vector<ferry_arg> &args = {});

/// Holds a stream, and the bytes in `args`, until it is opened or destroyed. Declare it after anything
/// whose destructor waits for the stream.
///
/// A test shows that a call does not wait by making it while a gate is shut. If the call does wait, the
/// gate ends the deadlock: it aborts the process once `patience` has run out.
class Gate {
public:
  explicit Gate(ferry_stream *stream, const std::vector<ferry_arg> &args = {});
  Gate(Gate &&) = default;
  ~Gate() { open(); }

  /// Lets the host function return `result`. Only the first call counts.
  void open(ferry_status result = FERRY_OK);

  /// Whether the host function has started, which it does once the work before it has finished.
  bool reached() const;
  void wait_until_reached() const;

private:
  struct State;
  std::shared_ptr<State> state_;
};

} // namespace ferry::test
