// The one table that chooses the way from one memory to another.
#pragma once

#include "exec/executor.hpp"
#include "exec/peer.hpp"
#include "os/settings.hpp"

namespace ferry {

/// One end of a copy.
struct Endpoint {
  driver::Address address;
  Engine *owner = nullptr; ///< Of its buffer. Null for a raw pointer.
  /// Device memory never is. Host memory is, unless it is pinned for the device at the other end or,
  /// if there is none, was allocated or pinned by its own context.
  bool pageable = false;

  [[nodiscard]] bool on_host() const noexcept { return address.on_host(); }
  /// Other memory of the same kind.
  [[nodiscard]] Endpoint at(const driver::Address &other) const noexcept { return {other, owner, pageable}; }
};

/// The first row that fits. Route::peer means that the vendor's copy works or has not been tried yet.
inline Route choose_memory_route(const Endpoint &dst, const Endpoint &src) {
  // NOLINTBEGIN(clang-analyzer-core.*): an end that is not on the host always has an owner.
  const bool pageable = dst.pageable || src.pageable;
  if (!dst.on_host() && !src.on_host() && dst.owner == src.owner)
    return Route::device;
  if ((pageable || (dst.owner && src.owner && dst.owner != src.owner)) && settings().force_staging)
    return Route::staged;
  if (dst.on_host() && src.on_host())
    return Route::host;
  if (dst.on_host() || src.on_host())
    return !pageable                                                         ? Route::dma
           : (dst.on_host() ? src.owner : dst.owner)->caps().direct_pageable ? Route::direct
                                                                             : Route::staged;
  if (mappable(dst.address) && mappable(src.address))
    return Route::mapped;
  return known_peer_copy(*dst.owner, *src.owner).value_or(true) ? Route::peer : Route::staged;
  // NOLINTEND(clang-analyzer-core.*)
}

/// The same, for ends that may be files.
inline Route choose_route(const Endpoint &dst, const Endpoint &src) {
  return dst.address.in_file() || src.address.in_file() ? Route::file : choose_memory_route(dst, src);
}

/// The engine whose queue takes a copy by that route, if any. A peer copy goes to `preferred` if it can.
inline Engine *engine_for(Route route, const Endpoint &dst, const Endpoint &src, Engine *preferred) noexcept {
  if (route == Route::device || route == Route::dma || route == Route::direct)
    return dst.on_host() ? src.owner : dst.owner;
  if (route != Route::peer || !known_peer_copy(*dst.owner, *src.owner).value_or(false))
    return nullptr;
  return preferred == src.owner ? src.owner : dst.owner;
}

} // namespace ferry
