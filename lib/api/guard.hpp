// The boundary between C and the core: nothing is thrown across it.
#pragma once

#include "driver/profiler.hpp"
#include "order/lane.hpp"
#include "support/error.hpp"

#include <gpuferry/ferry.h>

namespace ferry::api {

/// Sets ferry_last_error(), even with no memory left, and returns the exception's status.
ferry_status record_current_exception(const char *call) noexcept;

ferry_status guard(const char *call, auto body) noexcept try {
  const process::CancelDelay uncancelled;
  const driver::profiler::Range range(call);
  body();
  return FERRY_OK;
} catch (...) {
  return record_current_exception(call);
}

/// For a call after which the caller may take back its memory, whatever the status.
ferry_status guard_wait(const char *call, auto body) noexcept {
  const ferry_status status = guard(call, body);
  if (status != FERRY_OK && process::stopped()) {
    const process::CancelDelay uncancelled;
    Lane::outlast_work();
  }
  return status;
}

} // namespace ferry::api
