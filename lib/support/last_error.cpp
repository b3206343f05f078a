#include "support/last_error.hpp"

#include <cstdio>
#include <cstring>

namespace ferry {
namespace {

// It has no destructor, so it is still there when another thread-local object's destructor runs.
thread_local constinit char text[2048] = "";

} // namespace

const char *last_error() noexcept { return text; }

void set_last_error(const char *message) noexcept {
  const size_t length = strnlen(message, sizeof text - 1);
  std::memmove(text, message, length);
  text[length] = '\0';
}

void set_last_error(const char *call, const char *message) noexcept {
  std::snprintf(text, sizeof text, "%s: %s", call, message);
}

} // namespace ferry
