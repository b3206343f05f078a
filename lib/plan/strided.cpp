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
void equip(StridedEnd &end, const Part &job, const Part &whole, Operation &operation) {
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
std::array<Command, 2> plan_through_temporary(const Endpoint &dst, const Endpoint &src, const Strided &copy,
                                              Operation &operation) {
  const Part first = packing(copy.part, true);
  const size_t size = first.elements() * size_of(first.dst_type);
  Endpoint between{{}, nullptr, true};
  if (!suits_cpu(dst.address) && kernels_for(*dst.owner, first))
    if (const auto memory = operation.scratch(*dst.owner, size))
      between = dst.at(*memory);
  std::array both{
      plan_strided(between, src, {{between.address, size}, copy.src, first}, operation),
      plan_strided(dst, between, {copy.dst, {between.address, size}, unpacking(copy.part)}, operation)};
  both[0].counted = false;
  if (both[1].route != Route::staged)
    both[1].bytes = wider_bytes(copy.part);
  return both;
}

/// Whether the elements are neighbours on both sides, and keep their type.
bool is_flat(const Part &part) noexcept {
  const int64_t size = size_of(part.dst_type);
  return !part.converts() && (part.axes.empty() || (part.axes.size() == 1 && part.axes[0].dst == size &&
                                                    part.axes[0].src == size));
}

} // namespace

Command plan_strided(const Endpoint &dst, const Endpoint &src, Strided copy, Operation &operation) {
  const Part &part = copy.part;
  const Route route = choose_route(dst, src);
  const size_t bytes = wider_bytes(part);
  const bool dst_is_device = !suits_cpu(dst.address);
  const bool src_is_device = !suits_cpu(src.address);
  if (!dst_is_device && !src_is_device && !(route == Route::staged && settings().force_staging))
    return {nullptr, dst.on_host() && src.on_host() ? Route::host : Route::mapped, bytes, std::move(copy)};
  if (route == Route::device && dst_is_device && (copy.dst.kernels = kernels_for(*dst.owner, part)))
    return {dst.owner, route, bytes, std::move(copy)};
  if (const Endpoint &device = dst_is_device ? dst : src;
      route == Route::dma && suits_boxes(part, device.address))
    return {device.owner, route, bytes, std::move(copy)};
  if (src_is_device)
    equip(copy.src, packing(part, dst_is_device), part, operation);
  if (dst_is_device)
    equip(copy.dst, unpacking(part), part, operation);
  const size_t staged = staged_bytes(copy);
  return {nullptr, Route::staged, staged, std::move(copy)};
}

void copy_strided(const Span &dst, const Span &src, Part part, Stream &stream) {
  part = simplified(std::move(part));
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
  const auto submit = [&](Commands commands) {
    if (const Command &last = commands.back(); logging)
      log_debug("strided copy of ", std::get<Strided>(last.payload).part.elements(), " elements from ",
                describe(from), " to ", describe(to), ": by ",
                last.route == Route::device   ? "kernel"
                : last.route == Route::dma    ? "boxes"
                : last.route == Route::staged ? "staged"
                                              : "cpu",
                commands.size() > 1 ? ", through a temporary array" : "");
    operation.submit("strided copy", commands);
  };
  Strided strided{{to.address, dst.size}, {from.address, src.size}, std::move(part)};
  if (overlap(to.address, dst.size, from.address, src.size))
    return submit(plan_through_temporary(to, from, strided, operation));
  const Command command = plan_strided(to, from, std::move(strided), operation);
  submit({&command, 1});
}

} // namespace ferry
