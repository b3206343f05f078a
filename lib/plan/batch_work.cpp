#include "plan/batch_work.hpp"

#include "exec/host_view.hpp"
#include "os/host_copy.hpp"
#include "os/parallel.hpp"
#include "support/scope_exit.hpp"

namespace ferry {
namespace {

using BatchMethod = BatchStep::Method;

/// Less is not worth waking another thread for.
constexpr size_t share_bytes = 512 * KiB;

size_t bytes_of(const BatchPlan &plan) noexcept {
  size_t bytes = 0;
  for (const BatchStep &step : plan.steps)
    bytes += step.bytes;
  return bytes;
}

Work::Kind kind_of(const BatchPlan &plan, Context &stream) noexcept {
  const auto all = [&](auto holds) { return std::all_of(plan.steps.begin(), plan.steps.end(), holds); };
  const auto native = [&](const BatchStep &step) {
    return (step.method == BatchMethod::each || step.method == BatchMethod::kernel) &&
           CopyWork(step.model, &stream).kind == Work::Kind::native;
  };
  const auto on_host = [](const BatchStep &step) { return step.model.route == Route::host; };
  return all(native)                                          ? Work::Kind::native
         : all(on_host) && bytes_of(plan) <= most_quick_bytes ? Work::Kind::quick
                                                              : Work::Kind::task;
}

/// The context whose queue can take the whole step, if any can.
Context *device_of(const BatchStep &step) noexcept {
  const CopyPlan &model = step.model;
  const bool one_vendor_copy =
      model.route == Route::device || model.route == Route::dma || model.route == Route::direct;
  if (step.method != BatchMethod::kernel && (step.method != BatchMethod::each || !one_vendor_copy))
    return nullptr;
  return driving_end(model.dst, model.src).context;
}

void copy_on_cpu(const Pieces &pieces, size_t bytes) noexcept {
  if (pieces.size() == 1)
    return copy_host(pieces[0].dst.host, pieces[0].src.host, bytes);
  const size_t grain = share_bytes / (bytes / pieces.size()) + 1;
  const bool past_cache = bytes >= least_large_copy;
  in_parallel(Workers::assistants(), pieces.size(), grain, [&](size_t index, size_t end) {
    for (; index != end; ++index) {
      const Piece &piece = pieces[index];
      if (index + 1 != end) // The CPU cannot foresee where the next begins.
        __builtin_prefetch(pieces[index + 1].src.host);
      if (past_cache && piece.size >= least_streamed_run && piece.size < least_large_copy)
        stream_host(piece.dst.host, piece.src.host, piece.size);
      else
        copy_host(piece.dst.host, piece.src.host, piece.size);
    }
    if (past_cache)
      finish_streaming();
  });
}

} // namespace

BatchWork::BatchWork(BatchPlan plan, Context &stream)
    : WorkOf(kind_of(plan, stream), bytes_of(plan)), plan_(std::move(plan)) {}

void BatchWork::count(Tally &tally) const noexcept {
  for (const BatchStep &step : plan_.steps) {
    const bool mapped = step.method == BatchMethod::cpu && step.model.route != Route::host;
    tally.add_copy(mapped                               ? Route::mapped
                   : step.method == BatchMethod::staged ? Route::staged
                                                        : step.model.route,
                   step.bytes);
  }
}

void BatchWork::for_each_copy(const BatchStep &step, auto perform) {
  CopyPlan plan = step.model;
  for (const Piece &piece : step.pieces) {
    plan.dst.address = piece.dst;
    plan.src.address = piece.src;
    plan.size = piece.size;
    CopyWork work(plan, nullptr);
    const ScopeExit note([&] { started = started || work.started; });
    perform(work);
    started = true;
  }
}

void BatchWork::submit(driver::Queue &queue) {
  for (const BatchStep &step : plan_.steps)
    submit(step, queue);
}

void BatchWork::submit(const BatchStep &step, driver::Queue &queue) {
  if (step.method == BatchMethod::each)
    return for_each_copy(step, [&](CopyWork &work) { work.submit(queue); });
  // Just before its kernel, which then does not run if this copy fails.
  const size_t offset = step.entries.first * sizeof(device::GatherEntry);
  queue.copy(plan_.table.dst + offset, plan_.table.src + offset,
             step.entries.count * sizeof(device::GatherEntry));
  started = true; // A refused call would let the table's memory go while this copy uses it.
  const Piece &first = step.pieces.front();
  launch_gather(queue, *step.dst.gather, first.dst, first.src, plan_.table.dst, step.entries, started);
}

void BatchWork::run(ferry_status) {
  for (BatchStep &step : plan_.steps) {
    process::check_running();
    if (Context *device = device_of(step)) {
      driver::Channel channel(device->channels());
      submit(step, channel.queue());
      channel.finish();
    } else if (step.method == BatchMethod::each) {
      for_each_copy(step, [](CopyWork &work) { work.run(FERRY_OK); });
    } else {
      run_with_cpu(step);
    }
  }
}

void BatchWork::run_with_cpu(BatchStep &step) {
  HostView view;
  for (const Piece &piece : step.pieces) {
    if (!step.src.device)
      view.add(step.model.src.at(piece.src), piece.size, Access::read);
    if (!step.dst.device)
      view.add(step.model.dst.at(piece.dst), piece.size, Access::write);
  }
  view.open();
  for (Piece &piece : step.pieces) {
    if (!step.src.device)
      piece.src = {view.pointer(piece.src)};
    if (!step.dst.device)
      piece.dst = {view.pointer(piece.dst)};
  }
  if (step.method == BatchMethod::cpu) {
    started = true;
    copy_on_cpu(step.pieces, step.bytes);
  } else {
    copy_batch_staged(step.dst, step.src, step.pieces, started);
  }
  view.close();
}

} // namespace ferry
