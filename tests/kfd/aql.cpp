// The packet processor of an AQL queue.
#include "driver.hpp"

#include <hsa/amd_hsa_signal.h>
#include <hsa/hsa.h>

namespace kfd {
namespace {

struct KernelDescriptor {
  uint32_t group_segment_bytes, private_segment_bytes, argument_bytes, reserved;
  int64_t code_offset;
};

// ROCr's own kernels work in phases. Their arguments give where each starts, and end with the grid's size.
struct BlitPhase {
  uint64_t src, dst;
};
template <size_t Phases>
struct BlitCopy {
  BlitPhase starts[Phases], end;
  uint32_t threads;
};
struct BlitFill {
  uint64_t starts[2], end;
  uint32_t word, threads;
};

/// Returns false if those are not the arguments of this kind of copy.
template <size_t Phases>
bool try_blit_copy(Driver &driver, const PageTable &pages, uint64_t arguments, uint32_t threads) {
  const auto &copy = *pages.at<BlitCopy<Phases>>(arguments);
  if (copy.threads != threads)
    return false;
  const uint64_t size = copy.end.src - copy.starts[0].src;
  pages.copy(copy.starts[0].dst, copy.starts[0].src, size);
  driver.stats.blit_bytes += size;
  return true;
}

void dispatch(Driver &driver, const PageTable &pages, const hsa_kernel_dispatch_packet_t &packet) {
  // ROCr's own are assembled by hand: they declare no arguments, and their code follows a 256-byte header.
  const auto &kernel = *pages.at<KernelDescriptor>(packet.kernel_object);
  const auto arguments = reinterpret_cast<uint64_t>(packet.kernarg_address);
  if (kernel.argument_bytes != 0 || kernel.code_offset != 256) {
    if (kernel.argument_bytes != 0)
      static_cast<void>(pages.translate(arguments + kernel.argument_bytes - 1)); // Or it faults.
    ++driver.stats.kernels;
    driver.stats.last_grid[0] = packet.grid_size_x;
    driver.stats.last_grid[1] = packet.grid_size_y;
    driver.stats.last_grid[2] = packet.grid_size_z;
  } else if (const auto &fill = *pages.at<BlitFill>(arguments); fill.threads == packet.grid_size_x) {
    pages.fill(fill.starts[0], fill.word, fill.end - fill.starts[0]);
  } else if (!try_blit_copy<2>(driver, pages, arguments, packet.grid_size_x) &&
             !try_blit_copy<4>(driver, pages, arguments, packet.grid_size_x)) {
    give_up("one of ROCr's kernels has arguments of an unknown form", arguments);
  }
}

bool is_open(const PageTable &pages, const hsa_barrier_and_packet_t &barrier) {
  for (const hsa_signal_t signal : barrier.dep_signal)
    if (signal.handle != 0 &&
        __atomic_load_n(&pages.at<amd_signal_t>(signal.handle)->value, __ATOMIC_ACQUIRE) != 0)
      return false;
  return true;
}

// Its owner may destroy the signal as soon as the value has changed.
void complete(Driver &driver, amd_signal_t &signal) {
  const bool wakes = signal.event_mailbox_ptr != 0;
  const uint32_t event = signal.event_id;
  __atomic_fetch_sub(&signal.value, 1, __ATOMIC_ACQ_REL);
  if (wakes)
    driver.events.raise(event);
}

} // namespace

// Like the hardware, it takes a packet as soon as that has a type, doorbell or not.
bool run_aql_packet(Driver &driver, Queue &queue) {
  const PageTable &pages = queue.gpu.pages;
  if (queue.read_position >= load_shared(reinterpret_cast<uint64_t *>(queue.settings.write_pointer_address)))
    return false;
  const uint64_t address = queue.settings.ring_base_address +
                           queue.read_position * sizeof(hsa_barrier_and_packet_t) % queue.settings.ring_size;
  auto &packet =
      *pages.at<hsa_barrier_and_packet_t>(address); // Every type has its header and its signal there.
  const auto type = static_cast<uint8_t>(load_shared(&packet.header));
  if (type == HSA_PACKET_TYPE_INVALID || (type == HSA_PACKET_TYPE_BARRIER_AND && !is_open(pages, packet)))
    return false;
  if (type == HSA_PACKET_TYPE_KERNEL_DISPATCH)
    dispatch(driver, pages, *pages.at<hsa_kernel_dispatch_packet_t>(address));

  const hsa_signal_t signal = packet.completion_signal;
  store_shared<uint16_t>(&packet.header, HSA_PACKET_TYPE_INVALID);
  store_shared(reinterpret_cast<uint64_t *>(queue.settings.read_pointer_address), ++queue.read_position);
  if (signal.handle != 0)
    complete(driver, *pages.at<amd_signal_t>(signal.handle));
  return true;
}

} // namespace kfd
