// Where bytes are.
#pragma once

#include <compare>
#include <cstddef>
#include <cstdint>

namespace ferry::driver {

class Session;

/// What the `handle` of an address in a file points to. No backend is given such an address.
struct FileHandle {
  void *inode = nullptr; ///< The same for every descriptor of the file.
};

/// Host memory if `host` is set, otherwise `offset` bytes into an allocation. Device memory that was adopted
/// by its pointer has no `handle`: `offset` is then that pointer, which may have any alignment. A file has
/// a `handle` and no `session`.
struct Address {
  std::byte *host = nullptr;
  Session *session = nullptr;
  void *handle = nullptr;
  size_t offset = 0;

  /// Whether no device has the bytes, so it holds for a file too.
  [[nodiscard]] bool on_host() const noexcept { return !session; }
  [[nodiscard]] bool in_file() const noexcept { return !session && handle; }
  [[nodiscard]] bool is_adopted_pointer() const noexcept { return !host && !handle; }

  Address operator+(size_t bytes) const noexcept {
    Address moved = *this;
    if (host)
      moved.host += bytes;
    else
      moved.offset += bytes;
    return moved;
  }
};

/// Two addresses have the same location exactly if they are the same byte.
struct Location {
  uintptr_t space;
  uint64_t position;

  auto operator<=>(const Location &) const = default;
};
inline Location location_of(const Address &address) noexcept {
  if (address.host)
    return {0, reinterpret_cast<uintptr_t>(address.host)};
  if (address.in_file())
    return {reinterpret_cast<uintptr_t>(static_cast<const FileHandle *>(address.handle)->inode),
            address.offset};
  return {address.handle ? reinterpret_cast<uintptr_t>(address.handle) : 1, address.offset};
}

/// Whether that many bytes at each address share any.
inline bool overlap(const Address &one, size_t one_size, const Address &other, size_t other_size) noexcept {
  if (one.session != other.session ||
      (one.handle != other.handle && (one.session || location_of(one).space != location_of(other).space)))
    return false;
  const uint64_t first = location_of(one).position;
  const uint64_t second = location_of(other).position;
  return first < second + other_size && second < first + one_size;
}

} // namespace ferry::driver
