// Failures: as values that are stored and passed between threads, and as the exception that carries one.
#pragma once

#include "support/immovable.hpp"
#include "support/text.hpp"

#include <gpuferry/status.h>

#include <exception>
#include <memory>

namespace ferry {

/// A status with its message, or success. Copying never allocates.
class Failure {
public:
  Failure() = default;
  /// `literal` must live for ever.
  Failure(ferry_status status, const char *literal) noexcept : status_(status), message_(literal) {}
  Failure(ferry_status status, std::string message);

  /// The exception that is being handled.
  static Failure current() noexcept;

  /// This failure with `prefix` before its message, or as it is if there is no memory for that.
  [[nodiscard]] Failure prefixed(const auto &...prefix) const noexcept try {
    return {status_, concat(prefix..., message_)};
  } catch (...) {
    return *this;
  }

  explicit operator bool() const noexcept { return status_ != FERRY_OK; }
  [[nodiscard]] ferry_status status() const noexcept { return status_; }
  [[nodiscard]] const char *message() const noexcept { return message_; }

  /// Throws an Error, unless this is success.
  void check() const {
    if (*this)
      raise();
  }
  [[noreturn]] void raise() const;

private:
  ferry_status status_ = FERRY_OK;
  const char *message_ = "";
  std::shared_ptr<const std::string> storage_;
};

class Error : public std::exception {
public:
  explicit Error(Failure failure) noexcept : failure_(std::move(failure)) {}
  [[nodiscard]] const Failure &failure() const noexcept { return failure_; }
  [[nodiscard]] ferry_status status() const noexcept { return failure_.status(); }
  [[nodiscard]] const char *what() const noexcept override { return failure_.message(); }

private:
  Failure failure_;
};

/// Throws an Error whose message is the parts, joined.
[[noreturn, gnu::cold]] void fail(ferry_status status, std::initializer_list<TextPart> parts);
[[noreturn, gnu::cold, gnu::noinline]] void fail_with(ferry_status status, const auto &...parts) {
  fail(status, {TextPart(parts)...});
}

/// Numbers and pointers are copied first, so that a caller need not keep them in memory just in case.
[[noreturn, gnu::always_inline]] inline void fail(ferry_status status, const auto &...parts) {
  fail_with(status, std::conditional_t<std::is_trivially_copyable_v<std::decay_t<decltype(parts)>>,
                                       std::decay_t<decltype(parts)>, decltype(parts)>(parts)...);
}

/// Runs `body`, and returns what it threw.
Failure attempt(auto &&body) noexcept try {
  body();
  return {};
} catch (...) {
  return Failure::current();
}

/// "FERRY_ERR_RANGE" and so on.
const char *status_name(ferry_status status) noexcept;

} // namespace ferry
