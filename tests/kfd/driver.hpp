// The state of the driver and its GPUs, behind one mutex.
#pragma once

#include "control.h"
#include "events.hpp"
#include "memory.hpp"

#include <string>
#include <vector>

namespace kfd {

// As in Topology.cmake.
constexpr uint32_t first_gpu_id = 1000;
constexpr int first_render_minor = 128;
constexpr uint64_t vram_bytes = uint64_t{8} << 30;

struct Gpu {
  uint32_t id;
  PageTable pages = {};
  uint64_t vram_used = 0;
  bool acquired = false;
  bool faulted = false; ///< Its queues never run again.
};

struct Buffer {
  uint64_t address; ///< Where GPUs find it, once it is mapped for them.
  Store::Block block;
  bool applications; ///< The bytes are locked memory of the process, and not the store's.
  Gpu *vram_of;      ///< Null for system memory.
};

struct Queue {
  Gpu &gpu;
  kfd_ioctl_create_queue_args settings;
  const uint64_t *doorbell;
  uint64_t read_position = 0; ///< In bytes for SDMA, and in packets for AQL.
};

struct Driver {
  /// It is made when a device file is first opened, and never destroyed.
  static Driver &instance();
  Driver();

  Gpu &gpu(uint32_t id) { return gpus.at(id - first_gpu_id); }

  std::mutex mutex;
  Store store;
  Events events;
  std::vector<Gpu> gpus;
  std::map<uint64_t, Buffer> buffers; ///< By handle.
  uint64_t last_handle = 0;
  std::map<uint32_t, Queue> queues;
  std::map<int, Gpu *> render_nodes; ///< By descriptor, as is the next.
  std::map<int, uint64_t> dma_bufs;  ///< The handles of exported buffers.
  ferry_kfd_stats stats{};
};

// interpose.cpp
/// The folder that stands for the driver's part of /sys.
const char *topology_folder();
/// Opens /dev/dri/renderD`minor`.
int open_render_node(int minor);

// ioctls.cpp
/// Returns 0, or a value for errno.
int serve_ioctl(unsigned long request, void *arguments);

// engines.cpp
/// Starts the thread that runs the queues, unless it is running.
void start_engines();

// sdma.cpp and aql.cpp. Each runs the queue's next packet, or returns false if none can run yet.
bool run_sdma_packet(Driver &driver, Queue &queue);
bool run_aql_packet(Driver &driver, Queue &queue);

/// For what ROCr's threads read and write with no lock.
template <class Value>
Value load_shared(const Value *place) {
  return __atomic_load_n(place, __ATOMIC_ACQUIRE);
}
template <class Value>
void store_shared(Value *place, Value value) {
  __atomic_store_n(place, value, __ATOMIC_RELEASE);
}

} // namespace kfd
