// Where bytes are.
#pragma once

#include <cstddef>

namespace ferry::driver {

class Session;

/// Host memory if `host` is set, otherwise `offset` bytes into an allocation. Device memory that was adopted
/// by its pointer has no `handle`: `offset` is then that pointer, which may have any alignment.
struct Address {
  std::byte *host = nullptr;
  Session *session = nullptr;
  void *handle = nullptr;
  size_t offset = 0;

  [[nodiscard]] bool is_adopted_pointer() const noexcept { return !host && !handle; }

  Address operator+(size_t bytes) const noexcept {
    return host ? Address{host + bytes} : Address{nullptr, session, handle, offset + bytes};
  }
};

} // namespace ferry::driver
