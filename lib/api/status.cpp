#include "api/guard.hpp"

#include <cstdio>

namespace ferry::api {
namespace {

// It has no destructor, so it is still there when another thread-local object's destructor runs.
thread_local constinit char last_error[2048] = "";

} // namespace

ferry_status record_current_exception(const char *call) noexcept {
  const Failure failure = Failure::current();
  std::snprintf(last_error, sizeof last_error, "%s: %s", call, failure.message());
  return failure.status();
}

} // namespace ferry::api

uint32_t ferry_version(void) {
  return FERRY_VERSION_MAJOR << 16 | FERRY_VERSION_MINOR << 8 | FERRY_VERSION_PATCH;
}

const char *ferry_status_name(ferry_status status) { return ferry::status_name(status); }

const char *ferry_last_error(void) { return ferry::api::last_error; }
