// What the layer knows, and the way to the real loader.
#pragma once

#include "control.h"

#include <CL/cl.h>

#include <chrono>
#include <map>
#include <mutex>
#include <set>
#include <string_view>
#include <vector>

/// The real loader's function of that name.
#define REAL(function)                                                                                       \
  ([] {                                                                                                      \
    static const auto address = reinterpret_cast<decltype(&(function))>(::layer::real_symbol(#function));    \
    return address;                                                                                          \
  }())

namespace layer {

void *real_symbol(const char *name);

/// Whether an environment variable is 1.
bool switched_on(const char *variable);

[[noreturn]] void misuse(std::string_view what, std::string_view detail = "");

/// Counts a call. Returns the code that it must fail with, or CL_SUCCESS.
cl_int admit(std::string_view function);

/// Runs out at the nth tick after it is set to n.
struct Countdown {
  uint64_t left = 0;
  bool tick() { return left != 0 && --left == 0; }
};

struct Queue {
  cl_context context;
  /// A user event that holds back everything queued since the last flush.
  cl_event gate = nullptr;
  /// Calls of clFinish in progress. They may wait for later commands too, so no gate is shut meanwhile.
  unsigned finishers = 0;
};

struct Buffer {
  size_t size;
  bool pinned;
  /// Of a sub-buffer, whose memory is all its parent's.
  cl_mem parent = nullptr;
  bool resident = false;
  /// The first byte and the size of each.
  std::multimap<const char *, size_t> mappings = {};
};

struct Kernel {
  /// The arguments that are buffers, by index. Setting one does not keep it alive.
  std::map<cl_uint, cl_mem> buffers = {};
  /// A thread is setting an argument or queueing it.
  bool in_use = false;
};

struct Event {
  cl_command_queue queue;
  /// What it reports in place of CL_COMPLETE.
  cl_int outcome;
  unsigned references = 1;
};

struct State {
  const bool discrete = switched_on("FERRY_CL_DISCRETE");
  const bool no_compiler = switched_on("FERRY_CL_NO_COMPILER");
  const bool no_doubles = switched_on("FERRY_CL_NO_DOUBLES");
  const bool needs_flush = switched_on("FERRY_CL_NEEDS_FLUSH");
  const bool no_device = switched_on("FERRY_CL_NO_DEVICE");
  const bool broken_platform = switched_on("FERRY_CL_BROKEN_PLATFORM");
  bool refuses_long_fills = false;
  uint64_t memory_limit = 0;
  int shortage_told_by = FERRY_CL_TOLD_BY_CALL;

  std::string_view failing_function;
  cl_int failing_code = CL_SUCCESS;
  Countdown calls_to_failure, transfers_to_failure;

  ferry_cl_stats stats{};
  std::map<std::string_view, uint64_t> calls;

  std::set<cl_context> contexts;
  std::map<cl_command_queue, Queue> queues;
  std::map<cl_mem, Buffer> buffers;
  std::set<cl_program> programs;
  std::map<cl_kernel, Kernel> kernels;
  std::map<cl_event, Event> events;
  /// A context, queue or buffer is here once for each reference that it has beyond the first.
  std::multiset<const void *> retained;
};

/// The state, for as long as this holds its lock. No call that blocks is forwarded meanwhile.
class Locked {
public:
  Locked();
  State *operator->() const { return &state_; }
  State &operator*() const { return state_; }

private:
  std::lock_guard<std::mutex> lock_;
  State &state_;
};

/// The entry for a handle, which must be live.
auto live(auto &objects, auto handle) {
  const auto entry = objects.find(handle);
  if (entry == objects.end())
    misuse("a call was given an object that has been released, or never was one");
  return entry;
}

/// Spans a call that reads or sets a kernel's arguments. OpenCL allows only one at a time.
class KernelUse {
public:
  explicit KernelUse(cl_kernel kernel);
  KernelUse(const KernelUse &) = delete;
  ~KernelUse();

private:
  cl_kernel kernel_;
};

/// Lets the commands queued so far start. The queue may have been released.
void open_gate(cl_command_queue queue);

/// Whether FERRY_CL_COPY_RATE is set.
bool is_throttled();
/// After a read or a write: holds the queue until the engine would have moved it, and gives that as `event`.
cl_int throttle(cl_command_queue queue, std::chrono::steady_clock::time_point start, size_t size,
                bool blocking, cl_event *event);

/// Ends a function that returns an object, and gives its code through a pointer.
template <class Object>
Object result(Object object, cl_int code, cl_int *code_out) {
  if (code_out)
    *code_out = code;
  return object;
}

/// Makes an object with `make`, and passes it to `note` with the state.
template <class Object>
Object create(const char *function, cl_int *code_out, auto make, auto note) {
  cl_int code = admit(function);
  Object object = code == CL_SUCCESS ? make(&code) : nullptr;
  if (object)
    note(*Locked(), object);
  return result(object, code, code_out);
}

} // namespace layer
