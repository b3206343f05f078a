#include "api/guard.hpp"

#include "os/last_error.hpp"

namespace ferry::api {

ferry_status record_current_exception(const char *call) noexcept {
  const Failure failure = Failure::current();
  set_last_error(call, failure.message());
  return failure.status();
}

} // namespace ferry::api

uint32_t ferry_version(void) {
  return FERRY_VERSION_MAJOR << 16 | FERRY_VERSION_MINOR << 8 | FERRY_VERSION_PATCH;
}

const char *ferry_status_name(ferry_status status) { return ferry::status_name(status); }

const char *ferry_last_error(void) { return ferry::last_error(); }

ferry_status ferry_set_error(ferry_status status, const char *message) {
  ferry::set_last_error(message ? message : "");
  return status;
}
