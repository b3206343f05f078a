#include "core/event.hpp"

#include <gpuferry/event.h>

namespace ferry {
namespace {

Work::Kind marker_kind(const Stream &stream) noexcept {
  return stream.context().caps().queued ? Work::Kind::native : Work::Kind::quick;
}

struct Nothing final : WorkOf<Nothing> {
  using WorkOf::WorkOf;
};

class TakeTime final : public WorkOf<TakeTime> {
public:
  TakeTime(Kind work_kind, Moment &moment) noexcept : WorkOf(work_kind), moment_(moment) {}
  void submit(driver::Queue &queue) override { moment_->on_device = queue.stamp(); }
  void run(ferry_status) override { moment_->on_host = std::chrono::steady_clock::now(); }

private:
  Ref<Moment> moment_;
};

} // namespace

Event::Event(Stream &stream, bool timing)
    : Handle(type_tag), context_(stream.context()), report_(stream.lane().failures().share()),
      moment_(timing ? make_ref<Moment>() : Ref<Moment>()), mark_(stream.lane().tail()) {
  if (timing) {
    TakeTime work(marker_kind(stream), *moment_);
    mark_ = stream.lane().enqueue(work, Footprint());
  }
}

void Event::hold_up(Stream &stream) const {
  if (!mark_.pending() || mark_.clock == &stream.lane())
    return;
  Nothing work(marker_kind(stream));
  stream.lane().enqueue(work, Footprint(), mark_);
}

void Event::wait(uint64_t timeout_ns) const {
  Timeline &timeline = Timeline::of(mark_);
  const std::chrono::nanoseconds timeout(std::min<uint64_t>(timeout_ns, INT64_MAX));
  if (timeout_ns == FERRY_FOREVER)
    timeline.wait(mark_.number);
  else if (!timeline.poll(mark_.number) && (timeout_ns == 0 || !timeline.wait_for(mark_.number, timeout)))
    fail(FERRY_ERR_TIMEOUT, "the work before the event has not finished after ", timeout_ns, " ns");
  context_->health().check();
  report_->up_to(mark_.number).check();
}

const Moment &Event::reached_moment() const {
  Timeline::of(mark_).wait(mark_.number);
  context_->health().check();
  if (!moment_->on_device && !moment_->on_host) {
    report_->up_to(mark_.number).check();
    fail(FERRY_ERR_DRIVER, "the driver did not take the event's time");
  }
  return *moment_;
}

uint64_t Event::nanoseconds_since(const Event &start) const {
  const Moment &from = start.reached_moment();
  const Moment &to = reached_moment();
  if (to.on_device)
    return to.on_device->nanoseconds_since(*from.on_device);
  return std::max<int64_t>(0, std::chrono::nanoseconds(*to.on_host - *from.on_host).count());
}

} // namespace ferry
