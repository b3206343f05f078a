// Asynchronous copies, their signals, and the ways in which a test can make them end.
#include "layer.hpp"

#include <span>
#include <thread>
#include <utility>

namespace hsa_layer {
namespace {

/// Gives the caller a signal's value. That is the only way for it to learn that work has ended.
hsa_signal_value_t observe(Layer &layer, hsa_signal_t signal) {
  run_kernels(layer);
  layer.dispatches.remove_if(
      [&](const Dispatch &dispatch) { return dispatch.signal == signal.handle && dispatch.finished; });
  const hsa_signal_value_t value = layer.real.hsa_signal_load_scacquire(signal);
  const auto copy = layer.copies.find(signal.handle);
  if (copy != layer.copies.end() && value != copy->second.unfinished)
    layer.copies.erase(copy);
  return value;
}

/// The body of a signal function, which has no status with which to refuse.
hsa_signal_value_t on_signal(const char *function, auto body) try {
  Entry entry(function);
  entry.admit();
  return body(entry, entry.layer);
} catch (hsa_status_t) {
  return -1;
}

/// The agent whose engine does the copy.
Handle engine_of(const Layer &layer, const Copy &copy) {
  return layer.is_gpu(copy.src_agent.handle) ? copy.src_agent.handle : copy.dst_agent.handle;
}

bool is_lost(const Layer &layer, const Copy &copy) {
  const Pool *to = copy.dst.region->pool, *from = copy.src.region->pool;
  return layer.peer == FERRY_HSA_PEER_LOSSY && to && from && to->coarse && from->coarse &&
         to->owner != from->owner;
}

void deliver(const hsa_amd_event_t &event) {
  Entry entry("the memory fault handler");
  const auto handlers = entry.layer.event_handlers;
  bool handled = false;
  for (const auto &handler : handlers)
    handled |= entry.unlocked([&] { return handler.first(&event, handler.second); }) == HSA_STATUS_SUCCESS;
  if (!handled)
    entry.layer.report("no handler took a memory fault, so ROCr would abort the process");
}

void start(Layer &layer, hsa_signal_t signal, Copy &copy) {
  if (layer.faulted.contains(engine_of(layer, copy)))
    return;
  const int ending = std::exchange(layer.next_copy, FERRY_HSA_COPY_SUCCEEDS);
  if (ending == FERRY_HSA_COPY_FAULTS)
    return raise_fault(layer, engine_of(layer, copy), copy.dst.region->address);
  copy.started = true;
  if (ending == FERRY_HSA_COPY_SUCCEEDS && is_lost(layer, copy))
    layer.real.hsa_signal_store_screlease(signal, copy.unfinished - 1);
  else if (ending == FERRY_HSA_COPY_NEGATIVE ||
           layer.real.hsa_amd_memory_async_copy(copy.dst.begin, copy.dst_agent, copy.src.begin,
                                                copy.src_agent, copy.dst.size, 0, nullptr,
                                                signal) != HSA_STATUS_SUCCESS)
    layer.real.hsa_signal_store_screlease(signal, -1);
}

// A CPU that is named beside a GPU takes no part in the copy.
void require_access(Entry &entry, const Copy &copy) {
  const Layer &layer = entry.layer;
  for (const hsa_agent_t agent : {copy.dst_agent, copy.src_agent}) {
    require_agent(entry, agent);
    if (layer.is_gpu(engine_of(layer, copy)) && !layer.is_gpu(agent.handle))
      continue;
    entry.require(reaches(agent.handle, *copy.dst.region), "an agent has no access to the destination");
    entry.require(reaches(agent.handle, *copy.src.region), "an agent has no access to the source");
  }
}

// An agent's copies share a few rings, which a copy that waits would stall.
void require_finished(Entry &entry, const hsa_signal_t *dependencies, uint32_t count) {
  entry.require((count == 0) == (dependencies == nullptr), "the dependencies and their count disagree");
  for (const hsa_signal_t dependency : std::span(dependencies, count)) {
    require_signal(entry, dependency);
    entry.require(!entry.layer.copies.contains(dependency.handle) &&
                      entry.layer.real.hsa_signal_load_scacquire(dependency) == 0,
                  "a dependency has not finished");
  }
}

} // namespace

void require_signal(Entry &entry, hsa_signal_t signal) {
  entry.require(entry.layer.signals.contains(signal.handle), "the signal is destroyed, or never was one");
}

void require_idle(Entry &entry, hsa_signal_t signal) {
  require_signal(entry, signal);
  entry.require(!entry.layer.copies.contains(signal.handle), "the signal is in use by a running copy");
  for (const Dispatch &dispatch : entry.layer.dispatches)
    entry.require(dispatch.signal != signal.handle && !dispatch.dependencies.contains(signal.handle),
                  "the signal is in use by a running kernel or its barrier");
}

// Stops the agent, so that nothing of it touches memory by the time that the handlers hear of the fault.
void raise_fault(Layer &layer, Handle agent, const void *address) {
  hsa_amd_event_t event{};
  event.event_type = HSA_AMD_GPU_MEMORY_FAULT_EVENT;
  event.memory_fault.agent = {agent};
  event.memory_fault.virtual_address = reinterpret_cast<uintptr_t>(address);
  event.memory_fault.fault_reason_mask = HSA_AMD_MEMORY_FAULT_PAGE_NOT_PRESENT;
  layer.faulted.insert(agent);
  for (const auto &[signal, copy] : layer.copies)
    while (copy.started && layer.real.hsa_signal_load_scacquire({signal}) == copy.unfinished)
      std::this_thread::yield();
  std::thread(deliver, event).detach();
}

void require_no_conflict(Entry &entry, const Extent &extent, bool write) {
  for (const auto &[signal, copy] : entry.layer.copies)
    entry.require(!copy.conflicts(extent, write), "it races with a running copy of the same bytes");
  for (const Dispatch &dispatch : entry.layer.dispatches)
    for (const Dispatch::Use &use : dispatch.uses)
      entry.require(!extent.overlaps(use.first_byte) || !(write || use.write),
                    "it races with a running kernel that has the same bytes");
}

void start_held_copies(Layer &layer) {
  if (layer.holding)
    return;
  for (auto &[signal, copy] : layer.copies)
    if (!copy.started)
      start(layer, {signal}, copy);
  std::erase_if(layer.copies,
                [&](const auto &copy) { return layer.faulted.contains(engine_of(layer, copy.second)); });
}

} // namespace hsa_layer

using namespace hsa_layer;

hsa_status_t hsa_amd_memory_async_copy(void *dst, hsa_agent_t dst_agent, const void *src,
                                       hsa_agent_t src_agent, size_t size, uint32_t dependency_count,
                                       const hsa_signal_t *dependencies, hsa_signal_t completion) {
  return fallible(__func__, [&](Entry &entry, Layer &layer) {
    entry.require(size != 0, "the size is 0, so the copy would never signal");
    require_idle(entry, completion);
    const bool by_gpu = layer.is_gpu(dst_agent.handle) || layer.is_gpu(src_agent.handle);
    const auto extent = by_gpu ? require_extent : require_cpu_extent;
    const Copy copy{extent(entry, "the destination", dst, size), extent(entry, "the source", src, size),
                    dst_agent, src_agent, layer.real.hsa_signal_load_scacquire(completion)};
    entry.require(copy.unfinished > 0,
                  "the completion signal is not positive, so success would look like failure");
    entry.require(!copy.dst.overlaps(copy.src), "the source and the destination overlap");
    require_access(entry, copy);
    require_finished(entry, dependencies, dependency_count);
    require_no_conflict(entry, copy.dst, true);
    require_no_conflict(entry, copy.src, false);

    layer.copies.emplace(completion.handle, copy);
    layer.peak_copies = std::max<uint64_t>(layer.peak_copies, layer.copies.size());
    start_held_copies(layer);
    return HSA_STATUS_SUCCESS;
  });
}

hsa_status_t hsa_amd_register_system_event_handler(hsa_amd_system_event_callback_t callback, void *data) {
  return fallible(__func__, [&](Entry &, Layer &layer) {
    layer.event_handlers.emplace_back(callback, data);
    return layer.real.hsa_amd_register_system_event_handler(callback, data);
  });
}

hsa_status_t hsa_signal_create(hsa_signal_value_t value, uint32_t count, const hsa_agent_t *consumers,
                               hsa_signal_t *signal) {
  return fallible(__func__, [&](Entry &, Layer &layer) {
    const hsa_status_t status = layer.real.hsa_signal_create(value, count, consumers, signal);
    if (status == HSA_STATUS_SUCCESS)
      layer.signals[signal->handle] = false;
    return status;
  });
}

hsa_status_t hsa_signal_destroy(hsa_signal_t signal) {
  return fallible(__func__, [&](Entry &entry, Layer &layer) {
    require_idle(entry, signal);
    entry.require(!layer.signals.at(signal.handle), "a thread waits for the signal");
    layer.signals.erase(signal.handle);
    return layer.real.hsa_signal_destroy(signal);
  });
}

void hsa_signal_store_screlease(hsa_signal_t signal, hsa_signal_value_t value) {
  on_signal(__func__, [&](Entry &entry, Layer &layer) {
    for (AqlQueue &queue : layer.queues) {
      if (queue.shown.doorbell_signal.handle == signal.handle) {
        ring_doorbell(entry, queue, value);
        return value;
      }
    }
    require_idle(entry, signal);
    layer.real.hsa_signal_store_screlease(signal, value);
    return value;
  });
}

hsa_signal_value_t hsa_signal_load_scacquire(hsa_signal_t signal) {
  return on_signal(__func__, [&](Entry &entry, Layer &layer) {
    require_signal(entry, signal);
    return observe(layer, signal);
  });
}

hsa_signal_value_t hsa_signal_wait_scacquire(hsa_signal_t signal, hsa_signal_condition_t condition,
                                             hsa_signal_value_t wanted, uint64_t timeout,
                                             hsa_wait_state_t state) {
  return on_signal(__func__, [&](Entry &entry, Layer &layer) {
    require_signal(entry, signal);
    bool &awaited = layer.signals.at(signal.handle);
    entry.require(!awaited, "the signal has a waiter already, so this one would spin");
    constexpr uint64_t early_return_period = 5; // A wait may return early, so some do.
    if (layer.calls.at("hsa_signal_wait_scacquire") % early_return_period != 0) {
      // Nothing else would notice that a barrier has opened.
      constexpr uint64_t barrier_poll_ticks = 1'000'000;
      if (run_kernels(layer) && layer.dispatch_of(signal.handle))
        timeout = std::min(timeout, barrier_poll_ticks);
      awaited = true;
      entry.unlocked(
          [&] { return layer.real.hsa_signal_wait_scacquire(signal, condition, wanted, timeout, state); });
      awaited = false;
    }
    return observe(layer, signal);
  });
}
