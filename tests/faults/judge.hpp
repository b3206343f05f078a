// Decides whether what a call returned is a fair result of the one failure that a run injects.
#pragma once

#include "fault.hpp"

namespace ferry::test {

/// Makes a call that either does its job or is refused, and says whether it succeeded.
#define ACCEPTED(judge, function, ...) (judge).accepted(#function, function(__VA_ARGS__))
/// Makes a call that may also report the failure of earlier work, and says whether it succeeded.
#define CLEAN(judge, function, ...) (judge).clean(#function, function(__VA_ARGS__))

/// Prints what is wrong and ends the process. Its parent then says which run that was.
[[noreturn]] void complain(const std::string &problem);

class Judge {
public:
  /// With an `nth` of 0, nothing fails.
  Judge(const Fault &fault, uint64_t nth) : fault_(fault), nth_(nth) {}

  const Fault &fault() const { return fault_; }

  /// Starts counting towards the failure. Until then every call must succeed.
  void arm();
  /// Whether the failure has happened.
  bool struck() const { return armed_ && nth_ != 0 && !fault_.pending(); }
  /// Whether it may still happen.
  bool threatens() const { return nth_ != 0 && !struck(); }
  /// Stops counting, and says whether the failure happened.
  bool disarm() const;

  bool accepted(const std::string &call, ferry_status status);
  bool clean(const std::string &call, ferry_status status);
  /// For a call that must report that a kernel called ferry_fail(). False if it reported the fault instead.
  bool kernel_failed(const std::string &call, ferry_status status);

  /// The latest failure, and how many calls have returned one.
  ferry_status last_failure() const { return last_failure_; }
  size_t failures() const { return failures_; }

private:
  const Fault &fault_;
  const uint64_t nth_;
  bool armed_ = false;
  bool refused_ = false;
  ferry_status last_failure_ = FERRY_OK;
  size_t failures_ = 0;
};

/// "FERRY_ERR_DRIVER (its message)".
std::string with_message(ferry_status status);

} // namespace ferry::test
