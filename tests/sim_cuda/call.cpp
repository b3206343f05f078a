#include "call.hpp"

#include <algorithm>

namespace sim {
namespace {

// By number, since older headers lack some of the names.
bool is_sticky(CUresult code) {
  constexpr std::array sticky{226, 700, 702, 710, 714, 715, 716, 717, 718, 719, 721, 810, 911};
  return std::find(sticky.begin(), sticky.end(), code) != sticky.end();
}

bool works_before_init(Function function) {
  return function == Function::Init || function == Function::DriverGetVersion ||
         function == Function::GetErrorName;
}

} // namespace

ContextStack &context_stack() {
  static thread_local ContextStack stack{};
  return stack;
}

void Call::admit() {
  ++sim.calls[static_cast<size_t>(function_)];
  if (sim.phase == Simulator::Phase::exited)
    violation(CUDA_ERROR_DEINITIALIZED, "called after the driver shut down for exit");
  if (sim.phase == Simulator::Phase::forked)
    violation(CUDA_ERROR_NOT_INITIALIZED, "called in a child that was forked after cuInit");
  if (sim.phase == Simulator::Phase::loaded && !works_before_init(function_))
    violation(CUDA_ERROR_NOT_INITIALIZED, "called before cuInit succeeded");
  if (sim.captures != 0)
    check_capture_mode();

  auto &[function, countdown, error] = sim.injection;
  if (countdown == 0 || function.value_or(function_) != function_ || --countdown > 0)
    return;
  const Refusal refusal{error};
  if (is_sticky(refusal.code) && sim.contexts.contains(context_stack().top()))
    sim.engine.lose(lock, *context(context_stack().top()), refusal.code);
  throw Refusal(refusal);
}

void Call::check_flags(unsigned flags, unsigned known) {
  if ((flags & ~known) != 0)
    violation(CUDA_ERROR_INVALID_VALUE, "flags ", flags, " are unknown or not simulated");
}

void Call::check_device(CUdevice device) {
  if (device < 0 || device >= sim.settings.devices)
    violation(CUDA_ERROR_INVALID_DEVICE, "there is no device ", device);
}

void Call::check_health(const Context &context) {
  if (sim.phase == Simulator::Phase::exited)
    throw Refusal{CUDA_ERROR_DEINITIALIZED};
  if (context.error != CUDA_SUCCESS)
    throw Refusal{context.error};
}

void Call::check_current(const Context &owner, const char *object) {
  if (context_stack().top() != owner.handle)
    violation(CUDA_ERROR_INVALID_CONTEXT, "the ", object, " is of context ", owner.handle,
              ", but the current context is ", context_stack().top());
  check_health(owner);
}

std::shared_ptr<Context> Call::context(CUcontext handle) {
  const auto green = sim.green_contexts.find(handle);
  const auto found = sim.contexts.find(green == sim.green_contexts.end() ? handle : green->second);
  if (found == sim.contexts.end())
    violation(CUDA_ERROR_INVALID_CONTEXT, "context ", handle, " is destroyed, or never was one");
  return found->second;
}

std::shared_ptr<Context> Call::current() {
  const auto handle = context_stack().top();
  if (!handle)
    violation(CUDA_ERROR_INVALID_CONTEXT, "there is no current context");
  if (!sim.contexts.contains(handle) && !sim.green_contexts.contains(handle))
    violation(CUDA_ERROR_CONTEXT_IS_DESTROYED, "the current context ", handle, " is destroyed");
  auto found = context(handle);
  check_health(*found);
  return found;
}

std::shared_ptr<Stream> Call::find_stream(CUstream handle) {
  if (handle == CU_STREAM_PER_THREAD)
    violation(CUDA_ERROR_NOT_SUPPORTED, "the per-thread default stream belongs to the application");
  if (is_legacy(handle)) {
    const auto owner = current();
    auto &legacy = sim.legacy_streams[owner->handle];
    if (!legacy) {
      legacy = std::make_shared<Stream>();
      legacy->context = owner;
      legacy->applications = true;
    }
    return legacy;
  }
  const auto found = sim.streams.find(handle);
  if (found == sim.streams.end())
    violation(CUDA_ERROR_INVALID_HANDLE, "stream ", handle, " is destroyed, or never was one");
  check_current(*found->second->context, "stream");
  return found->second;
}

std::shared_ptr<Stream> Call::any_stream(CUstream handle) {
  const auto found = sim.streams.find(handle);
  if (found == sim.streams.end())
    return find_stream(handle);
  check_health(*found->second->context);
  return found->second;
}

std::vector<std::shared_ptr<Stream>> Call::blocking_streams() {
  std::vector<std::shared_ptr<Stream>> found;
  for (const auto &[handle, each] : sim.streams)
    if (each->blocking && each->context->handle == context_stack().top())
      found.push_back(each);
  return found;
}

std::shared_ptr<Stream> Call::stream(CUstream handle) {
  auto found = find_stream(handle);
  if (found->capture || !(found->blocking || is_legacy(handle)))
    return found;
  for (const auto &other : found->blocking ? std::vector{find_stream(nullptr)} : blocking_streams()) {
    check_not_captured(*other);
    if (!other->queue.empty())
      sim.engine.enqueue(found, {.kind = Work::Kind::wait, .after = {other, other->end()}});
  }
  return found;
}

Kernel &Call::kernel(CUfunction handle) {
  const auto found = sim.kernels.find(handle);
  if (found == sim.kernels.end())
    violation(CUDA_ERROR_INVALID_HANDLE, "function ", handle, " is unloaded, or never was one");
  check_current(*found->second.module->context, "function");
  return found->second;
}

Event &Call::event(CUevent handle) {
  const auto found = sim.events.find(handle);
  if (found == sim.events.end())
    violation(CUDA_ERROR_INVALID_HANDLE, "event ", handle, " is destroyed, or never was one");
  return found->second;
}

void Call::wait(const Point &point) {
  const auto waiting_in = current();
  sim.engine.wait(lock, point);
  check_health(*waiting_in);
}

} // namespace sim
