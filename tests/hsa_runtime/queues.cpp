// The GPU's AQL queues: their rings, indices and doorbells. dispatch.cpp judges the packets.
#include "layer.hpp"

#include <bit>
#include <cstring>

namespace hsa_layer {
namespace {

AqlQueue &require_queue(Entry &entry, const hsa_queue_t *shown) {
  for (AqlQueue &queue : entry.layer.queues)
    if (&queue.shown == shown)
      return queue;
  entry.refuse("the queue is destroyed, or never was one");
}

/// What is not written again shows up as nonsense.
void invalidate(Packet &slot) {
  std::memset(&slot, 0xCD, sizeof slot);
  slot.dispatch.header = HSA_PACKET_TYPE_INVALID;
}

/// The body of an index function, which has no status with which to refuse.
uint64_t on_queue(const char *function, const hsa_queue_t *queue, auto body) try {
  Entry entry(function);
  entry.admit();
  return body(entry, require_queue(entry, queue));
} catch (hsa_status_t) {
  return 0;
}

} // namespace

void retire_packets(AqlQueue &queue, uint64_t end) {
  while (queue.read < end)
    invalidate(queue.slot(queue.read++));
}

void stop(Layer &layer, AqlQueue &queue, hsa_status_t error) {
  if (std::exchange(queue.stopped, true))
    return;
  if (queue.on_error)
    queue.reporter = std::thread(queue.on_error, error, &queue.shown, queue.error_data);
  else
    layer.report("a queue with no callback had an error, so ROCr would abort the process");
}

void ring_doorbell(Entry &entry, AqlQueue &queue, uint64_t index) try {
  entry.require(index < queue.written, "the doorbell names a packet that has not been reserved");
  entry.require(index + 1 >= queue.rung, "the doorbell goes backwards");
  entry.require(index - queue.seen_read < queue.shown.size,
                "the read index has not shown that the slot is free");
  while (queue.rung <= index && !queue.stopped) {
    const Packet &packet = queue.slot(queue.rung++);
    entry.require(header_came_last(packet), "a packet was changed after its header was written");
    accept_packet(entry, queue, packet);
  }
} catch (hsa_status_t) {
  stop(entry.layer, queue, HSA_STATUS_ERROR_INVALID_PACKET_FORMAT);
}

} // namespace hsa_layer

using namespace hsa_layer;

hsa_status_t hsa_queue_create(hsa_agent_t agent, uint32_t size, hsa_queue_type32_t type,
                              void (*callback)(hsa_status_t, hsa_queue_t *, void *), void *data, uint32_t,
                              uint32_t, hsa_queue_t **created) {
  return fallible(__func__, [&](Entry &entry, Layer &layer) {
    entry.require(layer.is_gpu(agent.handle), "the agent is not a GPU");
    entry.require(size >= min_queue_packets && std::has_single_bit(size),
                  "the size is too small, or not a power of two");
    AqlQueue &queue = layer.queues.emplace_back();
    queue.ring.resize(size);
    for (Packet &slot : queue.ring)
      invalidate(slot);
    queue.shown.type = type;
    queue.shown.features = HSA_QUEUE_FEATURE_KERNEL_DISPATCH;
    queue.shown.base_address = queue.ring.data();
    queue.shown.doorbell_signal = {reinterpret_cast<uintptr_t>(&queue)};
    queue.shown.size = size;
    queue.on_error = callback;
    queue.error_data = data;
    layer.peak_queues = std::max<uint64_t>(layer.peak_queues, layer.queues.size());
    *created = &queue.shown;
    return HSA_STATUS_SUCCESS;
  });
}

hsa_status_t hsa_queue_destroy(hsa_queue_t *shown) {
  return fallible(__func__, [&](Entry &entry, Layer &layer) {
    AqlQueue &queue = require_queue(entry, shown);
    queue.stopped = true;
    layer.dispatches.remove_if([&](const Dispatch &dispatch) { return dispatch.queue == &queue; });
    if (queue.reporter.joinable()) // ROCr waits for the callback too.
      entry.unlocked([&] { return queue.reporter.join(), 0; });
    layer.queues.remove_if([&](const AqlQueue &other) { return &other == &queue; });
    return HSA_STATUS_SUCCESS;
  });
}

uint64_t hsa_queue_add_write_index_relaxed(const hsa_queue_t *shown, uint64_t count) {
  const Packet *watched = nullptr;
  const uint64_t index = on_queue(__func__, shown, [&](Entry &entry, AqlQueue &queue) {
    if (entry.layer.watching_headers)
      watched = &queue.slot(queue.written);
    return std::exchange(queue.written, queue.written + count);
  });
  if (watched)
    watch_header(*watched);
  return index;
}

uint64_t hsa_queue_load_read_index_scacquire(const hsa_queue_t *shown) {
  return on_queue(__func__, shown, [](Entry &, AqlQueue &queue) { return queue.seen_read = queue.read; });
}

void ferry_hsa_take_launches(std::vector<Launch> &launches) {
  launches = std::exchange(Entry(__func__).layer.launches, {});
}
