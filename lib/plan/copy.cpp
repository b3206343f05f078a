#include "plan/copy.hpp"

#include "exec/peer.hpp"
#include "memory/address_index.hpp"
#include "memory/pins.hpp"
#include "objects/host_function.hpp"
#include "os/log.hpp"
#include "plan/scratch.hpp"

namespace ferry {
namespace {

bool on_host(const Place &place) noexcept { return !place.buffer || place.buffer->on_host(); }

Endpoint device_end(const Place &place) noexcept {
  return {&place.buffer->context(), place.buffer->address() + place.offset, false};
}

bool pageable(const Place &place, const Range &bytes, const Place &other, Footprint &footprint) {
  const bool allocated = place.buffer && !place.buffer->wrapped();
  const bool pinned_flag = place.buffer && (place.buffer->flags() & FERRY_BUFFER_PINNED) != 0;
  if (on_host(other))
    return !allocated && !pinned_flag;
  const driver::Session &device = other.buffer->context().session();
  if (!allocated)
    return !pins::cover(device, bytes, footprint);
  return !pinned_flag || place.buffer->context().session().pin_domain() != device.pin_domain();
}

void add_use(const Place &place, size_t size, Access access, Footprint &footprint) {
  if (place.buffer)
    place.buffer->add_use(place.offset, size, access, footprint);
  else
    address_index::add_raw_uses(Range::at(place.raw, size), access, footprint);
}

} // namespace

Endpoint endpoint(const Place &place, const Place &other, size_t size, Footprint &footprint) {
  Endpoint end;
  if (place.buffer)
    end = {&place.buffer->context(), place.buffer->address() + place.offset, place.buffer->on_host()};
  else
    end.address.host = place.raw;
  end.pageable = end.on_host && pageable(place, Range::at(end.address.host, size), other, footprint);
  return end;
}

CopyPlan plan_copy(const Place &dst, const Place &src, size_t size, Footprint &footprint) {
  if (!on_host(dst) && !on_host(src) && &dst.buffer->context() == &src.buffer->context())
    return {Route::device, device_end(dst), device_end(src), size}; // As below, but it is the commonest.
  CopyPlan plan{Route::staged, endpoint(dst, src, size, footprint), endpoint(src, dst, size, footprint),
                size};
  plan.route = choose_route(plan.dst, plan.src);
  return plan;
}

void copy(const Place &dst, const Place &src, size_t size, Stream *stream) {
  if (size == 0)
    return;
  Footprint footprint(stream ? &stream->lane().failures().raw_poison() : nullptr);
  add_use(src, size, Access::read, footprint);
  add_use(dst, size, Access::write, footprint);
  CopyPlan plan = plan_copy(dst, src, size, footprint);
  Scratch scratch(stream, footprint);
  if (plan.route == Route::device && overlap(plan.dst, size, plan.src, size))
    plan.pass_through(scratch.exclusive(*plan.dst.context, std::min(size, most_scratch_bytes)));
  if (settings().debug)
    log_debug("copy of ", size, " bytes from ", describe(plan.src), " to ", describe(plan.dst), ": route ",
              route_name(plan.route));

  CopyWork work(plan, stream ? &stream->context() : nullptr);
  if (stream)
    stream->lane().enqueue(work, footprint);
  else
    Lane::run_blocking(work, footprint, (dst.buffer ? dst : src).buffer->context().streamless_tally());
}

Route route_between(const Buffer &dst, const Buffer &src) {
  Footprint footprint;
  const Route route = plan_copy({dst, 0}, {src, 0}, std::min(dst.size(), src.size()), footprint).route;
  return route == Route::peer && !peer_copy_works(dst.context(), src.context()) ? Route::staged : route;
}

Ref<Buffer> transfer(Context &to, Buffer &src, size_t offset, size_t size, bool may_share, Stream &stream) {
  if (may_share && &to == &src.context())
    return size == src.size() ? Ref(src) : src.view(offset, size, 0);
  Ref<Buffer> result = Buffer::allocate(to, size, false, &stream.lane(), callers_wait_policy());
  copy({*result, 0}, {src, offset}, size, &stream);
  return result;
}

} // namespace ferry
