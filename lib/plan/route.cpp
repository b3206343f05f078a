#include "plan/route.hpp"

#include "exec/peer.hpp"
#include "os/settings.hpp"

namespace ferry {

std::string describe(const Endpoint &end) {
  if (!end.context)
    return "a raw pointer";
  const bool hosts_own = !end.on_host || end.context->caps().host_memory;
  return concat(hosts_own ? "" : "host memory of ", end.context->description());
}

bool overlap(const Endpoint &dst, size_t dst_size, const Endpoint &src, size_t src_size) noexcept {
  const auto [to_space, to] = location_of(dst.address);
  const auto [from_space, from] = location_of(src.address);
  return to_space == from_space && dst.address.session == src.address.session &&
         Range{to, to + dst_size}.overlaps({from, from + src_size});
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
    const driver::Caps &caps = driving_end(dst, src).context->caps();
    return !pageable ? Route::dma : caps.direct_pageable ? Route::direct : Route::staged;
  }
  if (dst.mappable() && src.mappable())
    return Route::mapped;
  return known_peer_copy(*dst.context, *src.context).value_or(true) ? Route::peer : Route::staged;
}
// NOLINTEND(clang-analyzer-core.*)

} // namespace ferry
