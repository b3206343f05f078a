// For C++ tests that link to the checking layer: its reports, and the calls an application would make.
#pragma once

#include "control.h"
#include "support/catch.hpp"

#include <hsa/hsa.h>
#include <hsa/hsa_ext_amd.h>

#include <array>
#include <cstdlib>
#include <string>

#define REQUIRE_HSA(call) REQUIRE((call) == HSA_STATUS_SUCCESS)

namespace hsa_client {

inline const std::string no_violation;

inline std::string take_violations() {
  std::array<char, 4096> text{};
  ferry_hsa_take_violations(text.data(), text.size());
  return text.data();
}

/// FERRY_HSA_GPU's value.
inline std::string gpu_mode() {
  const char *mode = std::getenv("FERRY_HSA_GPU");
  return mode ? mode : "off";
}

/// Locks host memory for every agent, and gives their address for it.
inline uint8_t *lock(void *host, size_t size) {
  void *address = nullptr;
  REQUIRE_HSA(hsa_amd_memory_lock(host, size, nullptr, 0, &address));
  return static_cast<uint8_t *>(address);
}

inline hsa_amd_pointer_info_t pointer_info(const void *address) {
  hsa_amd_pointer_info_t info{};
  info.size = sizeof info;
  REQUIRE_HSA(hsa_amd_pointer_info(address, &info, nullptr, nullptr, nullptr));
  return info;
}

/// A test case that starts with no counts, and must leave no violation and no failure unused.
struct Checked {
  Checked() { ferry_hsa_reset_counts(); }
  ~Checked() {
    CHECK_FALSE(ferry_hsa_failure_pending());
    ferry_hsa_restore();
    CHECK(take_violations() == no_violation);
  }
};

} // namespace hsa_client
