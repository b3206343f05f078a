#include "support/error.hpp"

#include <iterator>
#include <new>

namespace ferry {

Failure::Failure(ferry_status status, std::string message)
    : status_(status), storage_(std::make_shared<const std::string>(std::move(message))) {
  message_ = storage_->c_str();
}

Failure Failure::current() noexcept {
  try {
    try {
      throw;
    } catch (const Error &error) {
      return error.failure();
    } catch (const std::bad_alloc &) {
      throw;
    } catch (const std::exception &error) {
      return {FERRY_ERR_INTERNAL, concat("unexpected exception: ", error.what())};
    }
  } catch (const std::bad_alloc &) {
    return {FERRY_ERR_OUT_OF_MEMORY, "out of host memory for the library's own records"};
  } catch (...) {
    return {FERRY_ERR_INTERNAL, "unexpected exception of an unknown type"};
  }
}

void Failure::raise() const { throw Error(*this); }

void fail(ferry_status status, std::initializer_list<TextPart> parts) {
  Failure(status, TextPart::joined(parts)).raise();
}

const char *status_name(ferry_status status) noexcept {
  static constexpr const char *names[] = {
      "FERRY_OK",
      "FERRY_ERR_INVALID",
      "FERRY_ERR_RANGE",
      "FERRY_ERR_CONTEXT_MISMATCH",
      "FERRY_ERR_READ_ONLY",
      "FERRY_ERR_OUT_OF_MEMORY",
      "FERRY_ERR_NO_DEVICE",
      "FERRY_ERR_UNSUPPORTED",
      "FERRY_ERR_COMPILE",
      "FERRY_ERR_DRIVER",
      "FERRY_ERR_DEVICE_LOST",
      "FERRY_ERR_TIMEOUT",
      "FERRY_ERR_FORKED",
      "FERRY_ERR_INTERNAL",
      "FERRY_ERR_KERNEL",
      "FERRY_ERR_IO",
  };
  static_assert(std::size(names) == FERRY_ERR_IO + 1);
  return status >= 0 && status <= FERRY_ERR_IO ? names[status] : "unknown status";
}

} // namespace ferry
