// Making and destroying contexts, each thread's stack of them, and peer access.
#include "call.hpp"

namespace sim {
namespace {

Context &create(Simulator &sim, CUcontext handle, CUdevice device) {
  auto context = std::make_shared<Context>();
  context->handle = handle;
  context->device = device;
  return *(sim.contexts[handle] = std::move(context));
}

// Everything that the context owns goes with it, pinned blocks and registrations included.
void destroy(Simulator &sim, const Context &context) {
  std::erase_if(sim.streams, [&](const auto &each) { return each.second->context.get() == &context; });
  sim.legacy_streams.erase(context.handle);
  std::erase_if(sim.events, [&](const auto &each) { return each.second.context.get() == &context; });
  std::erase_if(sim.modules, [&](const auto &each) { return each.second->context.get() == &context; });
  std::erase_if(sim.kernels, [&](const auto &each) { return each.second.module->context.get() == &context; });
  std::vector<std::shared_ptr<Block>> owned;
  for (const auto &[address, block] : sim.blocks.all())
    if (block->owner.get() == &context)
      owned.push_back(block);
  for (const auto &block : owned) {
    if (block->users > 0)
      sim.report_violation(
          concat("context ", context.handle, " died while queued work still uses its memory"));
    if (block->in_use_elsewhere())
      sim.report_violation(
          concat("context ", context.handle, " died while another process has its memory open"));
    sim.blocks.remove(*block);
  }
  sim.contexts.erase(context.handle);
  for (const auto &[handle, other] : sim.contexts)
    other->peers.erase(context.handle);
}

void check_usable(Call &call, CUdevice device) {
  call.check_device(device);
  if (const auto failed = call.sim.engine.failed_devices.find(device);
      failed != call.sim.engine.failed_devices.end())
    throw Refusal{failed->second};
}

void push(Call &call, CUcontext handle) {
  ContextStack &stack = context_stack();
  if (stack.depth == stack.handles.size())
    call.violation(CUDA_ERROR_OUT_OF_MEMORY, stack.depth, " contexts are pushed: a pop is missing");
  stack.handles[stack.depth++] = handle;
}

} // namespace

CUresult DevicePrimaryCtxRetain(Call &call, CUcontext *out, CUdevice device) {
  check_usable(call, device);
  CUcontext &handle = call.sim.primary_handles[device];
  if (!handle)
    handle = call.sim.new_handle<CUcontext>();
  call.result(out) = handle;
  if (!call.sim.contexts.contains(handle))
    create(call.sim, handle, device).primary = true;
  ++call.context(handle)->retains;
  return CUDA_SUCCESS;
}

CUresult DevicePrimaryCtxRelease(Call &call, CUdevice device) {
  call.check_device(device);
  const auto found = call.sim.contexts.find(call.sim.primary_handles[device]);
  if (found == call.sim.contexts.end())
    call.violation(CUDA_ERROR_INVALID_CONTEXT, "the primary context of device ", device, " is not retained");
  const auto context = found->second;
  if (context->retains == 1)
    call.sim.engine.drain(call.lock, context.get()); // Another thread may retain it meanwhile.
  if (--context->retains == 0)
    destroy(call.sim, *context);
  return CUDA_SUCCESS;
}

CUresult DevicePrimaryCtxGetState(Call &call, CUdevice device, unsigned *flags, int *active) {
  call.check_device(device);
  call.result(flags) = 0;
  call.result(active) = call.sim.contexts.contains(call.sim.primary_handles[device]);
  return CUDA_SUCCESS;
}

CUresult CtxCreate(Call &call, CUcontext *out, unsigned flags, CUdevice device) {
  call.check_flags(flags, CU_CTX_SCHED_MASK | CU_CTX_MAP_HOST);
  check_usable(call, device);
  call.result(out) = call.sim.new_handle<CUcontext>();
  push(call, *out);
  create(call.sim, *out, device);
  return CUDA_SUCCESS;
}

CUresult CtxSynchronize(Call &call) {
  const auto context = call.current();
  for (const auto &[handle, stream] : call.sim.streams)
    if (stream->context == context)
      call.check_not_captured(*stream);
  call.sim.engine.drain(call.lock, context.get());
  return CUDA_SUCCESS;
}

CUresult CtxDestroy(Call &call, CUcontext handle) {
  const auto context = call.context(handle);
  if (context->primary)
    call.violation(CUDA_ERROR_INVALID_CONTEXT, "a primary context is released, not destroyed");
  call.sim.engine.drain(call.lock, context.get());
  destroy(call.sim, *context);
  if (context_stack().top() == handle)
    --context_stack().depth;
  return CUDA_SUCCESS;
}

CUresult CtxGetCurrent(Call &call, CUcontext *out) {
  call.result(out) = context_stack().top();
  return CUDA_SUCCESS;
}

CUresult CtxGetDevice(Call &call, CUdevice *out) {
  call.result(out) = call.current()->device;
  return CUDA_SUCCESS;
}

CUresult CtxSetCurrent(Call &call, CUcontext handle) {
  if (handle)
    call.context(handle);
  if (context_stack().depth > 0)
    --context_stack().depth;
  if (handle)
    push(call, handle);
  return CUDA_SUCCESS;
}

CUresult CtxPushCurrent(Call &call, CUcontext handle) {
  call.context(handle);
  push(call, handle);
  return CUDA_SUCCESS;
}

CUresult CtxPopCurrent(Call &call, CUcontext *out) {
  ContextStack &stack = context_stack();
  if (stack.depth == 0)
    call.violation(CUDA_ERROR_INVALID_CONTEXT, "there is no current context");
  if (out)
    *out = stack.top();
  --stack.depth;
  return CUDA_SUCCESS;
}

CUresult CtxEnablePeerAccess(Call &call, CUcontext handle, unsigned flags) {
  call.check_flags(flags, 0);
  const auto context = call.current(), peer = call.context(handle);
  if (context == peer)
    call.violation(CUDA_ERROR_INVALID_CONTEXT, "a context is not its own peer");
  int reachable = 0;
  DeviceCanAccessPeer(call, &reachable, context->device, peer->device);
  if (!reachable)
    return CUDA_ERROR_PEER_ACCESS_UNSUPPORTED;
  return context->peers.insert(handle).second ? CUDA_SUCCESS : CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED;
}

} // namespace sim
