// Plans flat copies between any two memories.
#pragma once

#include "os/host_copy.hpp"
#include "plan/operation.hpp"

namespace ferry {

/// Within one device, the ranges must not overlap. For `preferred`, see engine_for().
inline CommandOf<Copy> plan_copy(Route route, const Endpoint &dst, const Endpoint &src, size_t size,
                                 Engine *preferred) {
  Engine *engine = engine_for(route, dst, src, preferred);
  // A CPU device's own copy is one thread's memcpy, which is four times slower at some page offsets.
  if (size >= least_large_copy && (route == Route::direct || route == Route::dma))
    if (const driver::Address device = dst.on_host() ? src.address : dst.address;
        mappable(device) && suits_cpu(device))
      engine = nullptr;
  return {engine, route, size, Copy{dst.address, src.address}};
}
inline CommandOf<Copy> plan_copy(const Endpoint &dst, const Endpoint &src, size_t size, Engine *preferred) {
  return plan_copy(choose_route(dst, src), dst, src, size, preferred);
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
[[gnu::cold]] void log_copy(const Buffer *dst, const Buffer *src, size_t size, Route route);

/// The same on a stream, compiled into its caller. Between two blocks of the stream's context, whose host
/// memory is pinned for it, the uses are known to be two, and no Operation is needed.
[[gnu::always_inline]] inline void copy(const Place dst, const Place src, size_t size, Stream &stream) {
  Context &context = stream.context();
  Ref<Allocation> kept;
  const auto use_of = [&](const Place &place, Access access) __attribute__((always_inline)) {
    const Range bytes = place.buffer ? place.buffer->bytes(place.offset, size) : Range::at(place.raw, size);
    Allocation *block = nullptr;
    if (!place.buffer)
      block = this_caller.task ? nullptr : (kept = address_index::block_of(bytes, context.id())).get();
    else if (place.buffer->block() && &place.buffer->context() == &context)
      block = &place.buffer->block()->allocation();
    return Use{block, block ? block->poison.get() : nullptr, bytes, context.id(), access};
  };
  const std::array uses{use_of(src, Access::read), use_of(dst, Access::write)};
  const Endpoint to{dst.address(), &context};
  const Endpoint from{src.address(), &context};
  if (size == 0 || !uses[0].allocation || !uses[1].allocation || uses[0].allocation == uses[1].allocation ||
      (to.on_host() && from.on_host())) [[unlikely]]
    return copy(Place(dst), Place(src), size, &stream);
  const CommandOf<Copy> command = plan_copy(choose_memory_route(to, from), to, from, size, &context);
  if (logging.load(std::memory_order_relaxed)) [[unlikely]]
    log_copy(dst.buffer, src.buffer, size, command.route);
  if (!stream.lane().submit_at_once("copy", uses, command))
    stream.lane().submit({"copy", std::array<Command, 1>{command}, std::array{uses[0], uses[1]}});
}

/// The route between two buffers, with the peer copy tried if that is in question.
Route route_between(const Buffer &dst, const Buffer &src);

/// See ferry_buffer_transfer().
Ref<Buffer> transfer(Context &to, Buffer &src, size_t offset, size_t size, bool may_share, Stream &stream);

} // namespace ferry
