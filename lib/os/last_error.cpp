#include "os/last_error.hpp"

#include <cstdio>
#include <cstring>

namespace ferry {
namespace {

// It has no destructor, so it is still there when another thread-local object's destructor runs.
thread_local constinit char last_message[2048] = "";

} // namespace

const char *last_error() noexcept { return last_message; }

void set_last_error(const char *message) noexcept {
  const size_t length = strnlen(message, sizeof last_message - 1);
  std::memmove(last_message, message, length);
  last_message[length] = '\0';
}

void set_last_error(const char *call, const char *message) noexcept {
  std::snprintf(last_message, sizeof last_message, "%s: %s", call, message);
}

} // namespace ferry
