#include "plan/strided.hpp"

#include "exec/boxes.hpp"
#include "os/log.hpp"
#include "plan/built_in_kernels.hpp"
#include "plan/copy.hpp"

namespace ferry {
namespace {

StridedKernels kernels_for(Engine &engine, const Layout &layout) {
  StridedKernels kernels{built_in(engine, layout.converts() ? BuiltIn::convert : BuiltIn::move)};
  if (const auto special = kernels ? StridedKernels::special_for(layout) : std::nullopt)
    kernels.special = built_in(engine, *special);
  return kernels;
}

/// Gives a device's end of a staged copy what it needs for its `job`, unless the vendor's copies serve.
[[gnu::noinline]] void equip(StridedEnd &end, const Part &job, const Part &whole, Operation &operation) {
  Engine &device = *Engine::of(end.start);
  if (job.elements() == job.source_elements() && suits_boxes(job, end.start))
    return;
  const StridedKernels kernels = kernels_for(device, job);
  if (const auto memory = kernels ? operation.scratch(device, packed_chunk_bytes(whole)) : std::nullopt) {
    end.kernels = kernels;
    end.scratch = *memory;
  }
}

/// What crosses the busier link. A device with no kernel sends or receives its own type, not broadcast.
size_t staged_bytes(const Strided &copy) noexcept {
  const Part &part = copy.part;
  const auto unaided = [](const StridedEnd &end) { return !suits_cpu(end.start) && !end.kernels; };
  const size_t to = size_of(part.dst_type);
  const size_t from = size_of(part.src_type);
  return std::max(part.source_elements() * (unaided(copy.src) ? from : std::min(to, from)),
                  unaided(copy.dst) ? part.elements() * to : 0);
}

size_t wider_bytes(const Part &part) noexcept {
  return part.elements() * std::max(size_of(part.dst_type), size_of(part.src_type));
}

/// Arrays that overlap take two commands, with a temporary array between them.
[[gnu::noinline]] std::array<Command, 2> plan_through_temporary(const Endpoint &dst, size_t dst_span,
                                                                const Endpoint &src, size_t src_span,
                                                                const Part &part, Operation &operation) {
  const Part first = packing(part, true);
  const size_t size = first.elements() * size_of(first.dst_type);
  Endpoint between{{}, nullptr, true};
  if (!suits_cpu(dst.address) && kernels_for(*dst.owner, first))
    if (const auto memory = operation.scratch(*dst.owner, size))
      between = dst.at(*memory);
  std::array<Command, 2> both{plan_strided(between, size, src, src_span, first, operation),
                              plan_strided(dst, dst_span, between, size, unpacking(part), operation)};
  both[0].counted = false;
  if (both[1].route != Route::staged)
    both[1].bytes = wider_bytes(part);
  return both;
}

/// Whether the elements are neighbours on both sides, and keep their type.
bool is_flat(const Part &part) noexcept {
  const int64_t size = size_of(part.dst_type);
  return !part.converts() && (part.axes.empty() || (part.axes.size() == 1 && part.axes[0].dst == size &&
                                                    part.axes[0].src == size));
}

} // namespace

CommandOf<Strided> plan_strided(const Endpoint &dst, size_t dst_span, const Endpoint &src, size_t src_span,
                                const Part &part, Operation &operation) {
  CommandOf<Strided> command;
  command.route = choose_route(dst, src);
  command.bytes = wider_bytes(part);
  Strided &copy = command.payload;
  copy.dst = {dst.address, dst_span};
  copy.src = {src.address, src_span};
  copy.part = part;
  const bool dst_is_device = !suits_cpu(dst.address);
  const bool src_is_device = !suits_cpu(src.address);
  if (!dst_is_device && !src_is_device && !(command.route == Route::staged && settings().force_staging)) {
    command.route = dst.on_host() && src.on_host() ? Route::host : Route::mapped;
  } else if (command.route == Route::device && dst_is_device &&
             (copy.dst.kernels = kernels_for(*dst.owner, part))) {
    command.engine = dst.owner;
  } else if (const Endpoint &device = dst_is_device ? dst : src;
             command.route == Route::dma && suits_boxes(part, device.address)) {
    command.engine = device.owner;
  } else {
    if (src_is_device)
      equip(copy.src, packing(part, dst_is_device), part, operation);
    if (dst_is_device)
      equip(copy.dst, unpacking(part), part, operation);
    command.route = Route::staged;
    command.bytes = staged_bytes(copy);
  }
  return command;
}

[[gnu::flatten]] void copy_strided(const Span &dst, const Span &src, Part &part, Stream &stream) {
  simplify(part);
  const Place dst_place(dst.buffer, dst.offset);
  const Place src_place(src.buffer, src.offset);
  if (is_flat(part))
    return copy(dst_place, src_place, dst.size, &stream);

  Operation operation(&stream);
  operation.use(src_place, src.size, Access::read, "src");
  operation.use(dst_place, dst.size, Access::write, "dst");
  if (!part.dense())
    operation.footprint.mark_sparse();
  const Endpoint to = operation.endpoint(dst_place, src_place, dst.size);
  const Endpoint from = operation.endpoint(src_place, dst_place, src.size);
  const auto log = [&](Route route, uint64_t elements, const char *detour) {
    log_debug("strided copy of ", elements, " elements from ", describe(&src.buffer), " to ",
              describe(&dst.buffer), ": by ",
              route == Route::device   ? "kernel"
              : route == Route::dma    ? "boxes"
              : route == Route::staged ? "staged"
                                       : "cpu",
              detour);
  };
  if (overlap(to.address, dst.size, from.address, src.size)) {
    const auto both = plan_through_temporary(to, dst.size, from, src.size, part, operation);
    log(both[1].route, part.elements(), ", through a temporary array");
    return operation.submit("strided copy", both);
  }
  const auto command = plan_strided(to, dst.size, from, src.size, part, operation);
  if (logging)
    log(command.route, part.elements(), "");
  operation.submit("strided copy", command);
}

} // namespace ferry
