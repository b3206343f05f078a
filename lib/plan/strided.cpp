#include "plan/strided.hpp"

#include "exec/boxes.hpp"
#include "exec/host_view.hpp"
#include "os/log.hpp"
#include "plan/copy.hpp"
#include "plan/scratch.hpp"
#include "plan/strided_work.hpp"

namespace ferry {
namespace {

using StridedMethod = StridedStep::Method;

const char *method_name(StridedMethod method) noexcept {
  static constexpr const char *names[] = {"cpu", "boxes", "kernel", "staged"};
  return names[static_cast<size_t>(method)];
}

/// Everything that the copy's work will need is found here, in the call.
class StridedPlanner {
public:
  StridedPlanner(const Stream &stream, Footprint &footprint) noexcept : scratch_(&stream, footprint) {}

  StridedWork::Steps plan(const StridedEnd &dst, const StridedEnd &src, const Part &part) {
    if (!overlap(dst.start, dst.span, src.start, src.span))
      return {step(dst, src, part)};
    const Part first = packing(part, true);
    StridedEnd between{{nullptr, {}, true, true}, first.elements() * size_of(first.dst_type)};
    if (!suits_cpu(dst.start) && StridedKernels(*dst.start.context, first))
      if (const Buffer *memory = scratch_.exclusive(*dst.start.context, between.span))
        between.start = {dst.start.context, memory->address(), false};
    return {step(between, src, first), step(dst, between, unpacking(part))};
  }

private:
  StridedStep step(const StridedEnd &dst, const StridedEnd &src, const Part &part) {
    StridedStep result{StridedMethod::staged, dst, src, part};
    const Route route = choose_route(dst.start, src.start);
    const bool dst_is_device = dst.start.context && !suits_cpu(dst.start);
    const bool src_is_device = src.start.context && !suits_cpu(src.start);
    if (!dst_is_device && !src_is_device) {
      result.method =
          route == Route::staged && settings().force_staging ? StridedMethod::staged : StridedMethod::cpu;
    } else if (route == Route::device && dst_is_device &&
               (result.dst.kernels = StridedKernels(*dst.start.context, part))) {
      result.method = StridedMethod::kernel;
    } else if (route == Route::dma && suits_boxes(part, (dst_is_device ? dst : src).start.address)) {
      result.method = StridedMethod::boxes;
    } else {
      if (src_is_device)
        equip(result.src, packing(part, dst_is_device), part);
      if (dst_is_device)
        equip(result.dst, unpacking(part), part);
    }
    return result;
  }

  /// Gives a device's end of a staged copy what it needs for its `job`, unless the vendor's copies serve.
  void equip(StridedEnd &end, const Part &job, const Part &whole) {
    Context &device = *end.start.context;
    if (job.elements() == job.source_elements() && suits_boxes(job, end.start.address))
      return;
    const StridedKernels kernels(device, job);
    if (const Buffer *memory = kernels ? scratch_.exclusive(device, packed_chunk_bytes(whole)) : nullptr) {
      end.kernels = kernels;
      end.scratch = memory->address();
    }
  }

  Scratch scratch_;
};

} // namespace

void copy_strided(const Span &dst, const Span &src, const Part &given, Stream &stream) {
  const Part part = simplified(given);
  const Place to(dst.buffer, dst.offset);
  const Place from(src.buffer, src.offset);
  if (!part.converts() && as_runs(part).axes.size() == 1)
    return copy(to, from, dst.size, &stream);

  Footprint footprint(&stream.lane().failures().raw_poison());
  src.buffer.add_use(src.offset, src.size, Access::read, footprint);
  dst.buffer.add_use(dst.offset, dst.size, Access::write, footprint);
  if (!part.dense())
    footprint.mark_sparse();
  const StridedEnd dst_end{endpoint(to, from, dst.size, footprint), dst.size};
  const StridedEnd src_end{endpoint(from, to, src.size, footprint), src.size};
  StridedPlanner planner(stream, footprint);
  StridedWork::Steps steps = planner.plan(dst_end, src_end, part);
  if (settings().debug)
    log_debug("strided copy of ", part.elements(), " elements from ", describe(src_end.start), " to ",
              describe(dst_end.start), ": by ", method_name(steps.back().method),
              steps.size() > 1 ? ", through a temporary array" : "");
  StridedWork work(std::move(steps), stream.context());
  stream.lane().enqueue(work, footprint);
}

} // namespace ferry
