// The one place where the way from one memory to another is chosen.
#pragma once

#include "objects/context.hpp"

namespace ferry {

/// One end of a copy.
struct Endpoint {
  Context *context = nullptr; ///< Null for a raw pointer. For host memory, valid only during the call.
  driver::Address address;
  bool on_host = true;
  /// Device memory never is. Host memory is, unless it is pinned for the device at the other end or,
  /// if there is none, was allocated or pinned by its own context.
  bool pageable = false;

  /// Null for host memory.
  [[nodiscard]] Context *device() const noexcept { return on_host ? nullptr : context; }
  /// For device memory.
  [[nodiscard]] bool mappable() const noexcept {
    return context->caps().mappable && !address.is_adopted_pointer();
  }
  /// Other memory of the same kind.
  [[nodiscard]] Endpoint at(const driver::Address &other) const noexcept {
    return {context, other, on_host, pageable};
  }
};

/// The end whose device performs a vendor's copy. They must not both be on the host.
inline const Endpoint &driving_end(const Endpoint &dst, const Endpoint &src) noexcept {
  return dst.on_host ? src : dst;
}

/// For the log.
std::string describe(const Endpoint &end);

/// Where a byte is. Two addresses have the same location exactly if they are the same byte.
struct Location {
  uintptr_t space;
  uint64_t position;

  auto operator<=>(const Location &) const = default;
};
inline Location location_of(const driver::Address &address) noexcept {
  if (address.host)
    return {0, reinterpret_cast<uintptr_t>(address.host)};
  return {address.handle ? reinterpret_cast<uintptr_t>(address.handle) : 1, address.offset};
}

/// Whether that many bytes at each end share any.
bool overlap(const Endpoint &dst, size_t dst_size, const Endpoint &src, size_t src_size) noexcept;

/// Route::peer here means that it works or has not been tried yet: see peer.hpp.
Route choose_route(const Endpoint &dst, const Endpoint &src);

} // namespace ferry
