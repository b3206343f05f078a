#include "plan/copy_work.hpp"

#include "exec/host_view.hpp"
#include "exec/peer.hpp"
#include "exec/pipeline.hpp"
#include "os/host_copy.hpp"

namespace ferry {
namespace {

using driver::Channel;

/// A CPU device's own copy is one thread's memcpy, which at some offsets within a page is four times slower
/// than usual.
bool cpu_is_faster(const CopyPlan &plan) noexcept {
  if (plan.size < least_large_copy || (plan.route != Route::direct && plan.route != Route::dma))
    return false;
  const Endpoint &device = driving_end(plan.dst, plan.src);
  return device.mappable() && suits_cpu(device);
}

Work::Kind kind_of(const CopyPlan &plan, Context *stream) noexcept {
  const auto is_streams_device = [&](const Endpoint &end) { return !end.on_host && end.context == stream; };
  const bool on_own_queue =
      (is_streams_device(plan.dst) || is_streams_device(plan.src)) && stream->caps().queued;
  switch (plan.route) {
  case Route::device:
  case Route::dma:
  case Route::direct:
    return on_own_queue && !cpu_is_faster(plan) ? Work::Kind::native : Work::Kind::task;
  case Route::peer:
    return on_own_queue && known_peer_copy(*plan.dst.context, *plan.src.context).value_or(false)
               ? Work::Kind::native
               : Work::Kind::task;
  case Route::host:
    // On a stream with a vendor's queue too, since that may be idle.
    return plan.size <= most_quick_bytes ? Work::Kind::quick : Work::Kind::task;
  default:
    return Work::Kind::task;
  }
}

} // namespace

CopyWork::CopyWork(const CopyPlan &plan, Context *stream) noexcept
    : WorkOf(kind_of(plan, stream), plan.size), plan_(plan) {}

void CopyWork::submit(driver::Queue &queue) {
  const driver::Address &dst = plan_.dst.address;
  const driver::Address &src = plan_.src.address;
  if (plan_.scratch_size == 0) {
    queue.copy(dst, src, bytes);
    started = true;
    return;
  }
  for (size_t done = 0; done < bytes;) {
    const size_t size = std::min(plan_.scratch_size, bytes - done);
    const size_t offset = dst.offset > src.offset ? bytes - done - size : done;
    queue.copy(plan_.scratch, src + offset, size);
    started = true; // A refused call would let the scratch memory go while this copy writes it.
    queue.copy(dst + offset, plan_.scratch, size);
    done += size;
  }
}

void CopyWork::run(ferry_status) {
  const Endpoint &dst = plan_.dst;
  const Endpoint &src = plan_.src;
  if (plan_.route == Route::peer && !peer_copy_works(*dst.context, *src.context))
    plan_.route = Route::staged;
  if (plan_.route == Route::host)
    copy_host(dst.address.host, src.address.host, bytes);
  else if (plan_.route == Route::staged)
    copy_staged(dst, src, bytes, started);
  else if (plan_.route == Route::mapped || cpu_is_faster(plan_))
    run_mapped();
  else
    run_on(*driving_end(dst, src).context);
}

void CopyWork::run_on(Context &device) {
  Channel channel(device.channels());
  submit(channel.queue());
  channel.finish();
}

void CopyWork::run_mapped() {
  HostView view;
  view.add(plan_.src, bytes, Access::read);
  view.add(plan_.dst, bytes, Access::write);
  view.open();
  started = true;
  copy_host(view.pointer(plan_.dst.address), view.pointer(plan_.src.address), bytes);
  view.close();
}

} // namespace ferry
