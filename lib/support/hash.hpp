// A checksum against accidents.
#pragma once

#include <cstdint>
#include <string_view>

namespace ferry {

/// FNV-1a.
inline uint64_t hash(std::string_view bytes) noexcept {
  uint64_t value = 0xcbf29ce484222325;
  for (const char byte : bytes)
    value = (value ^ static_cast<unsigned char>(byte)) * 0x100000001b3;
  return value;
}

} // namespace ferry
