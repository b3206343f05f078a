// Catch2 assertions whose failures explain themselves, and loops over the devices.
#pragma once

#include "support/bytes.hpp"
#include "support/catch.hpp"
#include "support/devices.hpp"

#include <ostream>

namespace ferry::test {

/// A status that prints as its name.
struct Status {
  ferry_status code;
  friend std::ostream &operator<<(std::ostream &out, const Status &status) {
    return out << ferry_status_name(status.code);
  }
};

/// What a call returned. A failure prints with the message that came with it.
struct Outcome {
  explicit Outcome(ferry_status returned)
      : status{returned}, message(returned == FERRY_OK ? "" : ferry_last_error()) {}
  bool operator==(const Status &expected) const { return status.code == expected.code; }
  friend std::ostream &operator<<(std::ostream &out, const Outcome &outcome) {
    return out << outcome.status << (outcome.message.empty() ? "" : " (" + outcome.message + ")");
  }

  Status status;
  std::string message;
};

/// Text that is "equal" to any string that contains it. Catch2's own matcher has two names.
struct Containing {
  std::string part;
  friend bool operator==(const std::string &text, const Containing &wanted) {
    return text.find(wanted.part) != std::string::npos;
  }
  friend std::ostream &operator<<(std::ostream &out, const Containing &wanted) {
    return out << "text containing \"" << wanted.part << '"';
  }
};

/// What difference() gives for equal bytes. Comparing with it prints the difference; empty() would not.
inline const std::string no_difference;

} // namespace ferry::test

#define CHECK_STATUS(call, expected) CHECK(::ferry::test::Outcome(call) == ::ferry::test::Status{expected})
#define CHECK_OK(call) CHECK_STATUS(call, FERRY_OK)
#define REQUIRE_OK(call) REQUIRE(::ferry::test::Outcome(call) == ::ferry::test::Status{FERRY_OK})
#define CHECK_CONTAINS(text, part) CHECK(std::string(text) == ::ferry::test::Containing{part})
#define CHECK_LAST_ERROR(part) CHECK_CONTAINS(ferry_last_error(), part)
#define CHECK_BYTES(actual, expected)                                                                        \
  CHECK(::ferry::test::difference(actual, expected) == ::ferry::test::no_difference)

/// Runs the rest of the test case once for each device, whose name is `device`.
#define FOR_EACH_DEVICE()                                                                                    \
  const std::string device = GENERATE(from_range(::ferry::test::devices()));                                 \
  CAPTURE(device)

/// Runs the rest of the test case once for each ordered pair, `pair.from` and `pair.to`.
#define FOR_EACH_PAIR()                                                                                      \
  const ::ferry::test::DevicePair pair = GENERATE(from_range(::ferry::test::device_pairs()));                \
  CAPTURE(pair)
