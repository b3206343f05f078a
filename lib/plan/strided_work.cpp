#include "plan/strided_work.hpp"

#include "array/cpu.hpp"
#include "exec/boxes.hpp"
#include "exec/host_view.hpp"
#include "os/host_memory.hpp"
#include "plan/copy_work.hpp"
#include "support/scope_exit.hpp"

namespace ferry {
namespace {

using StridedMethod = StridedStep::Method;

/// The context whose queue takes the whole step, if any does.
Context *device_of(const StridedStep &step) noexcept {
  if (step.method != StridedMethod::boxes && step.method != StridedMethod::kernel)
    return nullptr;
  return driving_end(step.dst.start, step.src.start).context;
}

size_t bytes_of(const StridedWork::Steps &steps) noexcept {
  const Part &part = steps.back().part;
  return part.elements() * std::max(size_of(part.dst_type), size_of(steps.front().part.src_type));
}

/// What crosses the busier link. A device with no kernel sends or receives its own type, not broadcast.
size_t staged_bytes(const StridedStep &step) noexcept {
  const Part &part = step.part;
  const auto unaided = [](const StridedEnd &end) { return !suits_cpu(end.start) && !end.kernels; };
  const size_t to = size_of(part.dst_type);
  const size_t from = size_of(part.src_type);
  return std::max(part.source_elements() * (unaided(step.src) ? from : std::min(to, from)),
                  unaided(step.dst) ? part.elements() * to : 0);
}

Work::Kind kind_of(const StridedWork::Steps &steps, const Context &stream) noexcept {
  const auto all = [&](auto holds) { return std::all_of(steps.begin(), steps.end(), holds); };
  if (stream.caps().queued && all([&](const StridedStep &step) { return device_of(step) == &stream; }))
    return Work::Kind::native;
  const auto on_host = [](const StridedStep &step) {
    return step.method == StridedMethod::cpu && step.dst.start.on_host && step.src.start.on_host;
  };
  return bytes_of(steps) <= most_quick_bytes && all(on_host) ? Work::Kind::quick : Work::Kind::task;
}

} // namespace

StridedWork::StridedWork(Steps steps, const Context &stream)
    : WorkOf(kind_of(steps, stream), bytes_of(steps)), steps_(std::move(steps)) {}

void StridedWork::count(Tally &tally) const noexcept {
  const StridedStep &step = steps_.back();
  const Route on_cpu = step.dst.start.on_host && step.src.start.on_host ? Route::host : Route::mapped;
  tally.add_copy(step.method == StridedMethod::cpu      ? on_cpu
                 : step.method == StridedMethod::kernel ? Route::device
                 : step.method == StridedMethod::boxes  ? Route::dma
                                                        : Route::staged,
                 step.method == StridedMethod::staged ? staged_bytes(step) : bytes);
}

void StridedWork::submit(driver::Queue &queue) {
  for (const StridedStep &step : steps_)
    submit(step, queue);
}

void StridedWork::submit(const StridedStep &step, driver::Queue &queue) {
  const driver::Address &dst = step.dst.start.address;
  const driver::Address &src = step.src.start.address;
  if (step.method == StridedMethod::kernel)
    step.dst.kernels.launch(queue, dst, src, step.part, started);
  else
    copy_boxes(queue, dst, src, step.part, started);
}

void StridedWork::run(ferry_status) {
  StridedEnd &between = steps_.front().dst;
  std::byte *temporary = nullptr;
  if (steps_.size() > 1 && between.start.on_host) {
    temporary = allocate_host_memory(between.span);
    between.start.address.host = steps_.back().src.start.address.host = temporary;
  }
  const ScopeExit free([&] {
    if (temporary)
      free_host_memory(temporary, between.span);
  });
  for (StridedStep &step : steps_)
    run(step);
}

void StridedWork::run(StridedStep &step) {
  if (Context *device = device_of(step)) {
    driver::Channel channel(device->channels());
    submit(step, channel.queue());
    channel.finish();
    return;
  }
  HostView view;
  if (suits_cpu(step.src.start))
    view.add(step.src.start, step.src.span, Access::read);
  if (suits_cpu(step.dst.start))
    view.add(step.dst.start, step.dst.span, step.part.dense() ? Access::write : Access::read_write);
  view.open();
  for (Endpoint *end : {&step.dst.start, &step.src.start})
    if (suits_cpu(*end))
      *end = {nullptr, {view.pointer(end->address)}};
  if (step.method == StridedMethod::cpu) {
    started = true;
    copy_on_cpu(step.dst.start.address.host + step.part.dst, step.src.start.address.host + step.part.src,
                step.part);
  } else {
    copy_strided_staged(step.dst, step.src, step.part, started);
  }
  view.close();
}

} // namespace ferry
