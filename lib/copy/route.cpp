#include "copy/route.hpp"

#include "copy/peer.hpp"
#include "support/settings.hpp"

namespace ferry {

const char *route_name(Route route) noexcept {
  static constexpr const char *names[] = {"device", "peer", "dma", "direct", "mapped", "host", "staged"};
  return names[static_cast<size_t>(route)];
}

// NOLINTBEGIN(clang-analyzer-core.*): an end that is not on the host always has a context.
Route choose_route(const Endpoint &dst, const Endpoint &src) {
  if (!dst.on_host && !src.on_host && dst.context == src.context)
    return Route::device;
  const bool two_contexts = dst.context && src.context && dst.context != src.context;
  const bool pageable = dst.pageable || src.pageable;
  if (settings().force_staging && (two_contexts || pageable))
    return Route::staged;
  if (dst.on_host && src.on_host)
    return Route::host;
  if (dst.on_host || src.on_host) {
    const driver::Caps &caps = (dst.on_host ? src : dst).context->caps();
    return !pageable ? Route::dma : caps.direct_pageable ? Route::direct : Route::staged;
  }
  if (dst.context->caps().mappable && src.context->caps().mappable)
    return Route::mapped;
  return known_peer_copy(*dst.context, *src.context).value_or(true) ? Route::peer : Route::staged;
}
// NOLINTEND(clang-analyzer-core.*)

} // namespace ferry
