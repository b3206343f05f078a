#include "plan/strided_methods.hpp"

#include "exec/boxes.hpp"
#include "plan/in_place.hpp"

namespace ferry {
namespace {

/// What crosses the busier link. A device with no kernel sends or receives its own type, not broadcast.
size_t staged_bytes(const Strided &copy) noexcept {
  const Part &part = copy.part;
  const auto unaided = [](const StridedEnd &end) { return !suits_cpu(end.start) && !end.kernels; };
  const size_t to = size_of(part.dst_type);
  const size_t from = size_of(part.src_type);
  return std::max(part.source_elements() * (unaided(copy.src) ? from : std::min(to, from)),
                  unaided(copy.dst) ? part.elements() * to : 0);
}

/// Those of the elements in the file, or in the larger of two.
size_t file_bytes(const Strided &copy) noexcept {
  const Part &part = copy.part;
  return std::max(copy.src.start.in_file() ? part.source_elements() * size_of(part.src_type) : 0,
                  copy.dst.start.in_file() ? part.elements() * size_of(part.dst_type) : 0);
}

} // namespace

bool StridedMethods::by_boxes() {
  if (command.route != Route::dma)
    return false;
  const Endpoint &device = dst_.on_host() ? src_ : dst_;
  if (suits_boxes(command.payload.part, device.address))
    command.engine = device.owner;
  return command.engine != nullptr;
}

[[gnu::noinline]] bool StridedMethods::by_kernel_in_place() {
  Strided &copy = command.payload;
  for (Engine *engine : kernel_engines(command.route, dst_, src_, operation_.context())) {
    const auto to = engine ? as_seen_by(*engine, dst_.address, copy.dst.span) : std::nullopt;
    const auto from = to ? as_seen_by(*engine, src_.address, copy.src.span) : std::nullopt;
    if (!to || !from || !(copy.dst.kernels = strided_kernels(*engine, copy.part)))
      continue;
    copy.dst.kernels.most_blocks = most_blocks_for(command.route);
    copy.dst.start = *to;
    copy.src.start = *from;
    command.engine = engine;
    return true;
  }
  return false;
}

[[gnu::noinline]] void StridedMethods::staged() {
  Strided &copy = command.payload;
  copy.dst = {dst_.address, copy.dst.span};
  copy.src = {src_.address, copy.src.span};
  const bool in_dst_order = travels_in_dst_order(dst_.address, src_.address);
  if (!suits_cpu(src_.address))
    equip(copy.src, packing(copy.part, in_dst_order));
  if (!suits_cpu(dst_.address))
    equip(copy.dst, unpacking(copy.part, in_dst_order));
  command.engine = nullptr;
  if (command.route != Route::file)
    command.route = Route::staged;
  command.bytes = pages_ * (command.route == Route::file ? file_bytes(copy) : staged_bytes(copy));
}

// Gives a device's end what it needs for its job, unless the vendor's copies serve.
void StridedMethods::equip(StridedEnd &end, const Part &job) {
  Engine &device = *Engine::of(end.start);
  if (job.elements() == job.source_elements() && suits_boxes(job, end.start, pages_))
    return;
  const StridedKernels kernels = strided_kernels(device, job);
  const size_t size = packed_chunk_bytes(command.payload.part, pages_);
  if (const auto memory = kernels ? operation_.scratch(device, size) : std::nullopt) {
    end.kernels = kernels;
    end.scratch = *memory;
  }
}

const char *method_name(const Command &command) noexcept {
  if (command.route == Route::staged || command.route == Route::file)
    return route_name(command.route);
  if (const auto *batch = std::get_if<Batch>(&command.payload))
    return batch->at_once ? "vendor's batch" : "each";
  const auto *copy = std::get_if<Strided>(&command.payload);
  return !command.engine ? "cpu" : !copy || copy->dst.kernels ? "kernel" : "boxes";
}

} // namespace ferry
