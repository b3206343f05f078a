// Plans flat copies between any two memories.
#pragma once

#include "os/host_copy.hpp"
#include "plan/operation.hpp"

namespace ferry {

/// Within one device, the ranges must not overlap. For `preferred`, see engine_for().
inline Command plan_copy(const Endpoint &dst, const Endpoint &src, size_t size, Engine *preferred) {
  const Route route = choose_route(dst, src);
  Engine *engine = engine_for(route, dst, src, preferred);
  // A CPU device's own copy is one thread's memcpy, which at some offsets within a page is four times slower
  // than usual.
  if (size >= least_large_copy && (route == Route::direct || route == Route::dma))
    if (const driver::Address &device = (dst.on_host() ? src : dst).address;
        mappable(device) && suits_cpu(device))
      engine = nullptr;
  return {engine, route, size, Copy{dst.address, src.address}};
}

inline bool overlap_on_device(const Endpoint &dst, const Endpoint &src, size_t size) noexcept {
  return !dst.on_host() && overlap(dst.address, size, src.address, size);
}
inline constexpr size_t most_scratch_bytes = 16 * MiB;
/// No vendor copies between ranges that do. The bytes pass through `scratch`, which has room for them all or
/// for most_scratch_bytes, or through the ring if there is none.
void plan_overlapping_copy(const Endpoint &dst, const Endpoint &src, size_t size,
                           const std::optional<driver::Address> &scratch, std::vector<Command> &commands);

/// Queues the copy on `stream`, or with none runs it and blocks.
void copy(const Place &dst, const Place &src, size_t size, Stream *stream);

/// The route between two buffers, with the peer copy tried if that is in question.
Route route_between(const Buffer &dst, const Buffer &src);

/// See ferry_buffer_transfer().
Ref<Buffer> transfer(Context &to, Buffer &src, size_t offset, size_t size, bool may_share, Stream &stream);

} // namespace ferry
