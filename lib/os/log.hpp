// FERRY_LOG=debug.
#pragma once

#include "os/settings.hpp"

#include <cstdio>

namespace ferry {

/// Prints one line to stderr if the user asked for that. It never fails.
[[gnu::cold, gnu::noinline]] void log_debug(const auto &...parts) noexcept {
  attempt([&] {
    if (settings(); logging)
      std::fputs(concat("gpuferry: ", parts..., "\n").c_str(), stderr);
  });
}

} // namespace ferry
