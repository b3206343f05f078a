// What a packet must be like, and the life of a kernel, which executes nothing.
#include "layer.hpp"

#include <algorithm>
#include <cstring>

namespace hsa_layer {
namespace {

void check_header(Entry &entry, uint16_t header) {
  const auto scope = [&](int position) { return header >> position & 3; };
  entry.require((header >> HSA_PACKET_HEADER_BARRIER & 1) != 0, "the barrier bit is not set");
  entry.require(scope(HSA_PACKET_HEADER_SCACQUIRE_FENCE_SCOPE) == HSA_FENCE_SCOPE_SYSTEM &&
                    scope(HSA_PACKET_HEADER_SCRELEASE_FENCE_SCOPE) == HSA_FENCE_SCOPE_SYSTEM,
                "a fence is not of system scope, which copies and the host need");
  entry.require(header >> 13 == 0, "reserved bits of the header are set");
}

void check_shape(Entry &entry, const hsa_kernel_dispatch_packet_t &packet, const Kernel &kernel) {
  const std::vector<uint64_t> block{packet.workgroup_size_x, packet.workgroup_size_y,
                                    packet.workgroup_size_z};
  const std::vector<uint64_t> grid{packet.grid_size_x, packet.grid_size_y, packet.grid_size_z};
  entry.require(packet.setup >= 1 && packet.setup <= 3, "there are not 1 to 3 dimensions");
  for (size_t axis = 0; axis < 3; ++axis) {
    entry.require(block[axis] != 0 && grid[axis] != 0, "a size is 0");
    entry.require(grid[axis] % block[axis] == 0, "the grid is not of whole blocks");
    entry.require(axis < packet.setup || grid[axis] == 1, "an unused dimension is not 1");
  }
  entry.require(block[0] * block[1] * block[2] <= kernel.entries.number(".max_flat_workgroup_size"),
                "the block is larger than the kernel allows");
  entry.require(kernel.required_block.empty() || block == kernel.required_block,
                "the block is not the one that the kernel requires");
  entry.require(packet.private_segment_size >= kernel.entries.number(".private_segment_fixed_size"),
                "the private segment is too small");
  entry.require(packet.group_segment_size >= kernel.entries.number(".group_segment_fixed_size") &&
                    packet.group_segment_size <= group_segment_bytes,
                "the group segment is too small or too large");
}

Extent require_reachable(Entry &entry, const char *what, const void *address, size_t size) {
  const Extent extent = require_extent(entry, what, address, size);
  entry.require(reaches(entry.layer.agents.back(), *extent.region), "the GPU has no access to ", what);
  return extent;
}

Extent require_block(Entry &entry, const void *address, const Kernel &kernel) {
  const uint64_t alignment = std::max<uint64_t>(16, kernel.entries.number(".kernarg_segment_align"));
  entry.require(reinterpret_cast<uintptr_t>(address) % alignment == 0, "the argument block is misaligned");
  const Extent block =
      require_reachable(entry, "the argument block", address, kernel.entries.number(".kernarg_segment_size"));
  entry.require(block.region->pool && block.region->pool->kernarg,
                "the argument block is not from a pool for kernel arguments");
  for (const Dispatch &other : entry.layer.dispatches)
    entry.require(!block.overlaps(other.block), "the argument block is in use by a running kernel");
  return block;
}

void check_pointers(Entry &entry, const Launch &launch, Dispatch &dispatch) {
  for (const Kernel::Entries &argument : launch.kernel.arguments) {
    const std::string kind = argument.text(".value_kind");
    if (kind == "dynamic_shared_pointer") {
      uint32_t start = 0;
      std::memcpy(&start, &launch.arguments.at(argument.number(".offset")), sizeof start);
      entry.require(start >= launch.kernel.entries.number(".group_segment_fixed_size") &&
                        start <= launch.packet.group_segment_size &&
                        start % argument.number(".pointee_align") == 0,
                    "a shared pointer is misaligned, or outside the dynamic group segment");
    } else if (kind == "global_buffer") {
      const void *pointer = nullptr;
      std::memcpy(static_cast<void *>(&pointer), &launch.arguments.at(argument.number(".offset")),
                  sizeof pointer);
      if (!pointer)
        continue;
      const Dispatch::Use use{require_reachable(entry, "a pointer argument", pointer, 1),
                              !argument.contains(".is_const")};
      for (const auto &[signal, copy] : entry.layer.copies)
        entry.require(dispatch.dependencies.contains(signal) || !copy.conflicts(use.first_byte, use.write),
                      "the kernel races with a running copy of the same bytes");
      dispatch.uses.push_back(use);
    }
  }
}

void accept_barrier(Entry &entry, AqlQueue &queue, const hsa_barrier_and_packet_t &packet) {
  entry.require(packet.reserved0 == 0 && packet.reserved1 == 0 && packet.reserved2 == 0,
                "a reserved field is not 0");
  entry.require(packet.completion_signal.handle == 0, "the layer completes no barrier's signal");
  for (const hsa_signal_t signal : packet.dep_signal) {
    if (signal.handle == 0)
      continue;
    require_signal(entry, signal);
    entry.require(entry.layer.copies.contains(signal.handle) || entry.layer.dispatch_of(signal.handle) ||
                      entry.layer.real.hsa_signal_load_scacquire(signal) == 0,
                  "nothing that has been submitted will complete a dependency");
  }
  queue.barriers.push_back(packet);
}

void accept_dispatch(Entry &entry, AqlQueue &queue, const hsa_kernel_dispatch_packet_t &packet) {
  Launch launch{packet,
                &queue.shown,
                std::exchange(queue.barriers, {}),
                {},
                require_kernel(entry, packet.kernel_object)};
  entry.require(packet.reserved0 == 0 && packet.reserved2 == 0, "a reserved field is not 0");
  check_shape(entry, packet, launch.kernel);
  require_idle(entry, packet.completion_signal);
  entry.require(entry.layer.real.hsa_signal_load_scacquire(packet.completion_signal) == 1,
                "the completion signal is not 1");

  Dispatch dispatch{&queue, queue.rung, packet.kernel_object, packet.completion_signal.handle,
                    require_block(entry, packet.kernarg_address, launch.kernel)};
  dispatch.arguments = launch.arguments = dispatch.block.text();
  for (const hsa_barrier_and_packet_t &barrier : launch.barriers)
    for (const hsa_signal_t signal : barrier.dep_signal)
      if (signal.handle != 0)
        dispatch.dependencies.insert(signal.handle);
  check_pointers(entry, launch, dispatch);
  entry.layer.dispatches.push_back(dispatch);
  entry.layer.launches.push_back(launch);
}

void run(Layer &layer, Dispatch &dispatch) {
  AqlQueue &queue = *dispatch.queue;
  switch (std::exchange(layer.next_kernel, FERRY_HSA_KERNEL_SUCCEEDS)) {
  case FERRY_HSA_KERNEL_TRAPS:
    return stop(layer, queue, static_cast<hsa_status_t>(HSA_STATUS_ERROR_ILLEGAL_INSTRUCTION));
  case FERRY_HSA_KERNEL_FAULTS:
    queue.stopped = true;
    return raise_fault(layer, layer.agents.back(), nullptr);
  default:
    if (dispatch.block.text() != dispatch.arguments)
      layer.report("the argument block was changed before its kernel had finished");
    retire_packets(queue, dispatch.end);
    dispatch.finished = true;
    layer.real.hsa_signal_store_screlease({dispatch.signal}, 0);
  }
}

} // namespace

void accept_packet(Entry &entry, AqlQueue &queue, const Packet &packet) {
  const uint16_t header = packet.dispatch.header;
  const int type = header >> HSA_PACKET_HEADER_TYPE & 0xff;
  entry.require(type == HSA_PACKET_TYPE_KERNEL_DISPATCH || type == HSA_PACKET_TYPE_BARRIER_AND,
                "a packet is not written yet, or is of a type that the layer lacks");
  check_header(entry, header);
  if (type == HSA_PACKET_TYPE_BARRIER_AND)
    accept_barrier(entry, queue, packet.barrier);
  else
    accept_dispatch(entry, queue, packet.dispatch);
}

bool run_kernels(Layer &layer) {
  std::set<const AqlQueue *> blocked;
  for (Dispatch &dispatch : layer.dispatches) {
    if (dispatch.finished || dispatch.queue->stopped || layer.holding_kernels ||
        layer.faulted.contains(layer.agents.back()))
      continue;
    const auto met = [&](Handle signal) { return layer.real.hsa_signal_load_scacquire({signal}) == 0; };
    if (!blocked.contains(dispatch.queue) &&
        std::all_of(dispatch.dependencies.begin(), dispatch.dependencies.end(), met))
      run(layer, dispatch);
    else
      blocked.insert(dispatch.queue);
  }
  return !blocked.empty();
}

} // namespace hsa_layer
