// The one place where the way from one memory to another is chosen.
#pragma once

#include "core/context.hpp"

namespace ferry {

enum class Route : uint8_t { device, peer, dma, direct, mapped, host, staged };
const char *route_name(Route route) noexcept;

/// One end of a copy.
struct Endpoint {
  Context *context = nullptr; ///< Null for a raw pointer. For host memory, valid only during the call.
  driver::Address address;
  bool on_host = true;
  /// Device memory never is. Host memory is, unless it is pinned for the device at the other end or,
  /// if there is none, was allocated or pinned by its own context.
  bool pageable = false;
};

/// Route::peer here means that it works or has not been tried yet: see peer.hpp.
Route choose_route(const Endpoint &dst, const Endpoint &src);

} // namespace ferry
