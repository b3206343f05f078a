// The boundary between C and the core: nothing is thrown across it.
#pragma once

#include "driver/profiler.hpp"
#include "os/process.hpp"
#include "support/error.hpp"

#include <gpuferry/ferry.h>

namespace ferry::api {

/// Sets ferry_last_error(), even with no memory left, and returns the exception's status.
ferry_status record_current_exception(const char *call) noexcept;

ferry_status guard(const char *call, auto body) noexcept try {
  const driver::profiler::Range range(call);
  body();
  return FERRY_OK;
} catch (...) {
  return record_current_exception(call);
}

} // namespace ferry::api
