#include "objects/event.hpp"

#include <gpuferry/event.h>

namespace ferry {
namespace {

Work::Kind marker_kind(const Stream &stream) noexcept {
  return stream.context().caps().queued ? Work::Kind::native : Work::Kind::quick;
}

struct Nothing final : WorkOf<Nothing> {
  using WorkOf::WorkOf;
  [[nodiscard]] const char *name() const noexcept override { return "wait for event"; }
};

class TakeTime final : public WorkOf<TakeTime> {
public:
  TakeTime(Kind work_kind, Moment &moment) noexcept : WorkOf(work_kind), moment_(moment) {}
  [[nodiscard]] const char *name() const noexcept override { return "timed event"; }
  void submit(driver::Queue &queue) override { moment_->on_device = queue.stamp(); }
  void run(ferry_status) override { moment_->on_host = std::chrono::steady_clock::now(); }

private:
  Ref<Moment> moment_;
};

} // namespace

Event::Event(Stream &stream, bool timing)
    : Handle(type_tag), context_(stream.context()), report_(stream.lane().failures().share()),
      moment_(timing ? make_ref<Moment>() : Ref<Moment>()) {
  Mark mark = stream.lane().tail();
  if (timing) {
    TakeTime work(marker_kind(stream), *moment_);
    mark = stream.lane().enqueue(work, Footprint());
  } else {
    marks_.add(stream.lane().owners_tail());
  }
  marks_.add(mark); // There is always room for two.
  number_ = mark.number;
}

Event::Event(const Buffer &buffer, size_t offset, size_t size, Access access)
    : Handle(type_tag), context_(buffer.context()) {
  Footprint footprint;
  if (size != 0)
    buffer.add_use(offset, size, access, footprint);
  footprint.collect(marks_);
  if (reads(access))
    for (const Use &use : footprint.uses())
      inputs_.emplace_back(Ref(*use.poison), use.bytes);
}

void Event::hold_up(Stream &stream) const {
  for (const Mark mark : marks_) {
    if (mark.pending() && mark.clock != &stream.lane()) {
      Nothing work(marker_kind(stream));
      stream.lane().enqueue(work, Footprint(), mark);
    }
  }
}

void Event::wait(uint64_t timeout_ns) const {
  const trace::Waiting waiting(timeout_ns != 0 ? "ferry_event_wait" : nullptr);
  std::chrono::nanoseconds left(std::min<uint64_t>(timeout_ns, INT64_MAX));
  for (const Mark mark : marks_) {
    Timeline &timeline = Timeline::of(mark);
    if (timeout_ns == FERRY_FOREVER) {
      timeline.wait(mark.number);
    } else if (!timeline.poll(mark.number)) {
      const auto start = std::chrono::steady_clock::now();
      if (left.count() <= 0 || !timeline.wait_for(mark.number, left))
        fail(FERRY_ERR_TIMEOUT, "the work before the event has not finished after ", timeout_ns, " ns");
      left -= std::chrono::steady_clock::now() - start;
    }
  }
  context_->health().check();
  if (report_)
    report_->up_to(number_).check();
  for (const auto &[poison, bytes] : inputs_)
    poison->find(bytes, true).check();
}

const Moment &Event::reached_moment() const {
  wait_for_all(marks_);
  context_->health().check();
  if (!moment_->on_device && !moment_->on_host) {
    report_->up_to(number_).check();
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
