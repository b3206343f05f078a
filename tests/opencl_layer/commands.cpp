// Commands and their events. A command that is to fail is replaced by a marker, so the real platform never
// sees a failure: PoCL can hang after one.
#include "layer.hpp"

#include <algorithm>
#include <span>
#include <utility>

using namespace layer;

namespace {

/// What every clEnqueue function is given, and what the layer must know about its command.
struct Command {
  const char *function;
  cl_command_queue queue;
  std::span<const cl_event> waits;
  cl_event *event_out;
  std::vector<cl_mem> buffers = {};
  bool transfer = false;
  bool blocking = false;
  /// The host's side of a read or a write.
  const void *host = nullptr;
  size_t size = 0;
  bool launch = false;
};

bool is_pinned(const State &state, const char *host, size_t size) {
  for (const auto &[handle, buffer] : state.buffers)
    for (const auto &[start, length] : buffer.mappings)
      if (buffer.pinned && start <= host && host + size <= start + length)
        return true;
  return false;
}

/// Gives the buffers their memory, if this is their first use. False if there is not enough.
bool make_resident(State &state, const std::vector<cl_mem> &buffers) {
  for (cl_mem handle : buffers) {
    cl_mem parent = live(state.buffers, handle)->second.parent;
    Buffer &buffer = live(state.buffers, parent ? parent : handle)->second;
    if (buffer.pinned || buffer.resident)
      continue;
    if (state.memory_limit != 0 && state.stats.device_bytes + buffer.size > state.memory_limit)
      return false;
    buffer.resident = true;
    state.stats.device_bytes += buffer.size;
  }
  return true;
}

bool any_fails(State &state, std::span<const cl_event> events) {
  bool fails = false;
  for (cl_event event : events)
    fails |= live(state.events, event)->second.outcome != CL_COMPLETE;
  return fails;
}

void shut_gate(cl_command_queue handle, Queue &queue) {
  if (queue.gate || queue.finishers != 0)
    return;
  queue.gate = REAL(clCreateUserEvent)(queue.context, nullptr);
  REAL(clEnqueueMarkerWithWaitList)(handle, 1, &queue.gate, nullptr);
}

struct Fate {
  cl_int refusal = CL_SUCCESS;
  cl_int outcome = CL_COMPLETE;
};

Fate decide(State &state, const Command &command) {
  Queue &queue = live(state.queues, command.queue)->second;
  Fate fate;
  if (!make_resident(state, command.buffers)) {
    if (state.shortage_told_by == FERRY_CL_TOLD_BY_CALL)
      return {.refusal = CL_MEM_OBJECT_ALLOCATION_FAILURE};
    fate.outcome = CL_MEM_OBJECT_ALLOCATION_FAILURE;
  }
  if (any_fails(state, command.waits)) {
    fate.outcome = CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST;
    state.stats.doomed_launches += command.launch ? 1 : 0;
  }
  if ((command.transfer || command.launch) && state.transfers_to_failure.tick())
    fate.outcome = CL_OUT_OF_RESOURCES;
  if (command.blocking && fate.outcome != CL_COMPLETE)
    return {.refusal = fate.outcome};

  state.stats.transfers += command.transfer ? 1 : 0;
  if (command.host && !is_pinned(state, static_cast<const char *>(command.host), command.size))
    ++state.stats.pageable_transfers;
  if (state.needs_flush && !command.blocking)
    shut_gate(command.queue, queue);
  return fate;
}

/// `real` takes the queue, then `arguments`, then the wait list and the event.
cl_int enqueue(const Command &command, auto real, auto... arguments) {
  if (const cl_int code = admit(command.function))
    return code;
  const Fate fate = decide(*Locked(), command);
  if (fate.refusal != CL_SUCCESS)
    return fate.refusal;
  if (command.blocking)
    open_gate(command.queue);

  const auto count = static_cast<cl_uint>(command.waits.size());
  const cl_event *waits = command.waits.data();
  const auto start = std::chrono::steady_clock::now();
  const bool throttled = command.host && is_throttled();
  cl_event *const event = throttled ? nullptr : command.event_out;
  cl_int code = fate.outcome == CL_COMPLETE
                    ? real(command.queue, arguments..., count, waits, event)
                    : REAL(clEnqueueMarkerWithWaitList)(command.queue, count, waits, event);
  if (code == CL_SUCCESS && throttled)
    code = throttle(command.queue, start, command.size, command.blocking, command.event_out);
  if (code == CL_SUCCESS && command.event_out)
    Locked()->events.emplace(*command.event_out, Event{command.queue, fate.outcome});
  return code;
}

Event record_of(cl_event event) { return live(Locked()->events, event)->second; }

} // namespace

void layer::open_gate(cl_command_queue queue) {
  const Locked state;
  const auto entry = state->queues.find(queue);
  if (entry == state->queues.end() || !entry->second.gate)
    return;
  cl_event gate = std::exchange(entry->second.gate, nullptr);
  REAL(clSetUserEventStatus)(gate, CL_COMPLETE);
  REAL(clReleaseEvent)(gate);
}

cl_int clEnqueueReadBuffer(cl_command_queue queue, cl_mem src, cl_bool blocking, size_t offset, size_t size,
                           void *dst, cl_uint count, const cl_event *waits, cl_event *event) {
  return enqueue({__func__, queue, {waits, count}, event, {src}, true, blocking != CL_FALSE, dst, size},
                 REAL(clEnqueueReadBuffer), src, blocking, offset, size, dst);
}

cl_int clEnqueueWriteBuffer(cl_command_queue queue, cl_mem dst, cl_bool blocking, size_t offset, size_t size,
                            const void *src, cl_uint count, const cl_event *waits, cl_event *event) {
  return enqueue({__func__, queue, {waits, count}, event, {dst}, true, blocking != CL_FALSE, src, size},
                 REAL(clEnqueueWriteBuffer), dst, blocking, offset, size, src);
}

cl_int clEnqueueReadBufferRect(cl_command_queue queue, cl_mem buffer, cl_bool blocking, const size_t *origin,
                               const size_t *host_origin, const size_t *region, size_t row, size_t slice,
                               size_t host_row, size_t host_slice, void *host, cl_uint count,
                               const cl_event *waits, cl_event *event) {
  return enqueue(
      {__func__, queue, {waits, count}, event, {buffer}, true, blocking != CL_FALSE, host, region[0]},
      REAL(clEnqueueReadBufferRect), buffer, blocking, origin, host_origin, region, row, slice, host_row,
      host_slice, host);
}

cl_int clEnqueueWriteBufferRect(cl_command_queue queue, cl_mem buffer, cl_bool blocking, const size_t *origin,
                                const size_t *host_origin, const size_t *region, size_t row, size_t slice,
                                size_t host_row, size_t host_slice, const void *host, cl_uint count,
                                const cl_event *waits, cl_event *event) {
  return enqueue(
      {__func__, queue, {waits, count}, event, {buffer}, true, blocking != CL_FALSE, host, region[0]},
      REAL(clEnqueueWriteBufferRect), buffer, blocking, origin, host_origin, region, row, slice, host_row,
      host_slice, host);
}

cl_int clEnqueueCopyBuffer(cl_command_queue queue, cl_mem src, cl_mem dst, size_t src_offset,
                           size_t dst_offset, size_t size, cl_uint count, const cl_event *waits,
                           cl_event *event) {
  return enqueue({__func__, queue, {waits, count}, event, {src, dst}, true}, REAL(clEnqueueCopyBuffer), src,
                 dst, src_offset, dst_offset, size);
}

cl_int clEnqueueFillBuffer(cl_command_queue queue, cl_mem dst, const void *pattern, size_t pattern_size,
                           size_t offset, size_t size, cl_uint count, const cl_event *waits,
                           cl_event *event) {
  if (size > INT32_MAX && Locked()->refuses_long_fills) {
    admit(__func__);
    return CL_INVALID_VALUE;
  }
  return enqueue({__func__, queue, {waits, count}, event, {dst}, true}, REAL(clEnqueueFillBuffer), dst,
                 pattern, pattern_size, offset, size);
}

cl_int clEnqueueMigrateMemObjects(cl_command_queue queue, cl_uint buffer_count, const cl_mem *buffers,
                                  cl_mem_migration_flags flags, cl_uint count, const cl_event *waits,
                                  cl_event *event) {
  return enqueue({__func__, queue, {waits, count}, event, {buffers, buffers + buffer_count}},
                 REAL(clEnqueueMigrateMemObjects), buffer_count, buffers, flags);
}

cl_int clEnqueueNDRangeKernel(cl_command_queue queue, cl_kernel kernel, cl_uint dimensions,
                              const size_t *offset, const size_t *global, const size_t *local, cl_uint count,
                              const cl_event *waits, cl_event *event) {
  const KernelUse use(kernel);
  Command command{__func__, queue, {waits, count}, event};
  command.launch = true;
  {
    const Locked state;
    for (const auto &[index, buffer] : live(state->kernels, kernel)->second.buffers)
      command.buffers.push_back(buffer);
  }
  return enqueue(command, REAL(clEnqueueNDRangeKernel), kernel, dimensions, offset, global, local);
}

cl_int clEnqueueMarkerWithWaitList(cl_command_queue queue, cl_uint count, const cl_event *waits,
                                   cl_event *event) {
  return enqueue({__func__, queue, {waits, count}, event}, REAL(clEnqueueMarkerWithWaitList));
}

void *clEnqueueMapBuffer(cl_command_queue queue, cl_mem handle, cl_bool blocking, cl_map_flags flags,
                         size_t offset, size_t size, cl_uint count, const cl_event *waits, cl_event *event,
                         cl_int *code_out) {
  void *mapped = nullptr;
  const auto map = [&](auto... arguments) {
    cl_int code = CL_SUCCESS;
    mapped = REAL(clEnqueueMapBuffer)(arguments..., &code);
    return code;
  };
  const cl_int code = enqueue({__func__, queue, {waits, count}, event, {handle}, false, blocking != CL_FALSE},
                              map, handle, blocking, flags, offset, size);
  if (mapped) {
    const Locked state;
    Buffer &buffer = live(state->buffers, handle)->second;
    buffer.mappings.emplace(static_cast<const char *>(mapped), size);
    state->stats.device_maps += buffer.pinned ? 0 : 1;
  }
  return result(mapped, code, code_out);
}

cl_int clEnqueueUnmapMemObject(cl_command_queue queue, cl_mem handle, void *mapped, cl_uint count,
                               const cl_event *waits, cl_event *event) {
  const cl_int code = enqueue({__func__, queue, {waits, count}, event, {handle}},
                              REAL(clEnqueueUnmapMemObject), handle, mapped);
  if (code == CL_SUCCESS) {
    const Locked state;
    auto &mappings = live(state->buffers, handle)->second.mappings;
    mappings.erase(live(mappings, static_cast<const char *>(mapped)));
  }
  return code;
}

cl_int clFlush(cl_command_queue queue) {
  if (const cl_int code = admit(__func__))
    return code;
  live(Locked()->queues, queue);
  open_gate(queue);
  return REAL(clFlush)(queue);
}

cl_int clFinish(cl_command_queue queue) {
  if (const cl_int code = admit(__func__))
    return code;
  ++live(Locked()->queues, queue)->second.finishers;
  open_gate(queue);
  const cl_int code = REAL(clFinish)(queue);
  --live(Locked()->queues, queue)->second.finishers;
  return code;
}

cl_int clWaitForEvents(cl_uint count, const cl_event *events) {
  if (const cl_int code = admit(__func__))
    return code;
  for (cl_event event : std::span(events, count))
    open_gate(record_of(event).queue);
  if (const cl_int code = REAL(clWaitForEvents)(count, events))
    return code;
  return any_fails(*Locked(), {events, count}) ? CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST : CL_SUCCESS;
}

cl_int clGetEventInfo(cl_event event, cl_event_info which, size_t room, void *value, size_t *size) {
  if (const cl_int code = admit(__func__))
    return code;
  const cl_int outcome = record_of(event).outcome;
  const cl_int code = REAL(clGetEventInfo)(event, which, room, value, size);
  if (auto *status = static_cast<cl_int *>(value);
      code == CL_SUCCESS && status && which == CL_EVENT_COMMAND_EXECUTION_STATUS && *status == CL_COMPLETE)
    *status = outcome;
  return code;
}

cl_int clGetEventProfilingInfo(cl_event event, cl_profiling_info which, size_t room, void *value,
                               size_t *size) {
  if (const cl_int code = admit(__func__))
    return code;
  if (record_of(event).outcome != CL_COMPLETE)
    return CL_PROFILING_INFO_NOT_AVAILABLE;
  return REAL(clGetEventProfilingInfo)(event, which, room, value, size);
}

cl_int clRetainEvent(cl_event event) {
  if (const cl_int code = admit(__func__))
    return code;
  ++live(Locked()->events, event)->second.references;
  return REAL(clRetainEvent)(event);
}

cl_int clReleaseEvent(cl_event event) {
  if (const cl_int code = admit(__func__))
    return code;
  {
    const Locked state;
    if (const auto entry = live(state->events, event); --entry->second.references == 0)
      state->events.erase(entry);
  }
  return REAL(clReleaseEvent)(event);
}
