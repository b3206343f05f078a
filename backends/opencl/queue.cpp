// An in-order cl_command_queue. A command's failure shows only in its own event, so each command gets
// one, and a fence is the events since the fence before.
#include "opencl/session.hpp"
#include "support/range.hpp"

#include <span>

namespace ferry::opencl {
namespace {

/// Nothing need start until a flush. Smaller commands wait for the next fence, or a larger command.
constexpr size_t least_flushed_bytes = 64 * KiB;

using Events = std::vector<cl_event>;

Events &events_of(driver::Fence fence) noexcept { return *reinterpret_cast<Events *>(fence); }
cl_mem buffer_of(const driver::Address &address) noexcept { return static_cast<cl_mem>(address.handle); }

/// So that adding an event cannot fail once the vendor has made it.
void make_room(Events &events) {
  if (events.size() == events.capacity())
    events.reserve(std::max<size_t>(4, 2 * events.size()));
}

class Stamp final : public driver::Stamp {
public:
  explicit Stamp(const Session &session) noexcept
      : event(nullptr, session.cl.ReleaseEvent), session_(session) {}

  [[nodiscard]] uint64_t nanoseconds_since(const driver::Stamp &start) const override {
    const cl_ulong from = static_cast<const Stamp &>(start).time();
    return std::max(from, time()) - from;
  }

  Owned<cl_event> event;

private:
  [[nodiscard]] cl_ulong time() const {
    cl_ulong nanoseconds = 0;
    session_.check(session_.cl.GetEventProfilingInfo(event.get(), CL_PROFILING_COMMAND_END,
                                                     sizeof nanoseconds, &nanoseconds, nullptr),
                   "clGetEventProfilingInfo");
    return nanoseconds;
  }

  const Session &session_;
};

class Queue final : public driver::Queue {
public:
  explicit Queue(const Session &session)
      : session_(session), cl_(session.cl), queue_(session.make_command_queue(0)),
        timed_queue_(nullptr, cl_.ReleaseCommandQueue) {}
  ~Queue() override {
    release(unfenced_);
    release(followed_);
  }

  void copy(const driver::Address &dst, const driver::Address &src, size_t size) override {
    if (src.host)
      enqueue("clEnqueueWriteBuffer", size, cl_.EnqueueWriteBuffer, buffer_of(dst), CL_FALSE, dst.offset,
              size, src.host);
    else if (dst.host)
      enqueue("clEnqueueReadBuffer", size, cl_.EnqueueReadBuffer, buffer_of(src), CL_FALSE, src.offset, size,
              dst.host);
    else
      enqueue("clEnqueueCopyBuffer", size, cl_.EnqueueCopyBuffer, buffer_of(src), buffer_of(dst), src.offset,
              dst.offset, size);
  }

  void fill(const driver::Address &dst, size_t size, const std::byte *pattern, size_t pattern_size) override {
    enqueue("clEnqueueFillBuffer", size, cl_.EnqueueFillBuffer, buffer_of(dst), pattern, pattern_size,
            dst.offset, size);
  }

  driver::Fence make_fence() override { return reinterpret_cast<driver::Fence>(new Events); }
  void destroy(driver::Fence fence) noexcept override {
    release(events_of(fence));
    delete &events_of(fence);
  }

  void record(driver::Fence fence) override {
    if (unfenced_.empty() || !followed_.empty())
      enqueue_marker();
    session_.check(cl_.Flush(queue_.get()), "clFlush");
    release(events_of(fence));
    events_of(fence).swap(unfenced_);
  }

  bool reached(driver::Fence fence) override {
    cl_int status = CL_QUEUED;
    session_.check(cl_.GetEventInfo(events_of(fence).back(), CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof status,
                                    &status, nullptr),
                   "clGetEventInfo");
    if (status < CL_COMPLETE)
      lose(status);
    if (status == CL_COMPLETE)
      wait_for(events_of(fence));
    return status == CL_COMPLETE;
  }

  void await(driver::Fence fence) override {
    // The last one first, so that the thread wakes once and not for each.
    const Events &events = events_of(fence);
    if (events.size() > 1)
      wait_for({&events.back(), 1});
    wait_for(events);
  }

  void finish() override {
    // First the waits that no command has carried to the vendor yet.
    for (size_t index = 0; const Owned<cl_event> event = retain_followed(index); ++index) {
      cl_event handle = event.get();
      wait_for({&handle, 1});
    }
    session_.check(cl_.Finish(queue_.get()), "clFinish");
  }

  void follow(driver::Fence fence) override { follow(events_of(fence).back()); }

  // Profiling slows every command of its queue, so times are taken on another.
  std::unique_ptr<driver::Stamp> stamp() override {
    auto stamp = std::make_unique<Stamp>(session_);
    if (!timed_queue_)
      timed_queue_ = session_.make_command_queue(CL_QUEUE_PROFILING_ENABLE);
    enqueue_marker();
    session_.check(cl_.Flush(queue_.get()), "clFlush");
    cl_event event = nullptr;
    session_.check(cl_.EnqueueMarkerWithWaitList(timed_queue_.get(), 1, &unfenced_.back(), &event),
                   "clEnqueueMarkerWithWaitList");
    stamp->event.reset(event);
    session_.check(cl_.Flush(timed_queue_.get()), "clFlush");
    follow(event);
    return stamp;
  }

  std::byte *map(const driver::Address &address, size_t size, bool overwrite) override {
    const std::lock_guard lock(session_.mapping);
    cl_int code = CL_SUCCESS;
    void *host = cl_.EnqueueMapBuffer(queue_.get(), buffer_of(address), CL_TRUE,
                                      overwrite ? CL_MAP_WRITE_INVALIDATE_REGION : CL_MAP_READ,
                                      address.offset, size, 0, nullptr, nullptr, &code);
    session_.check(code, "clEnqueueMapBuffer of ", size, " bytes");
    return static_cast<std::byte *>(host);
  }

  void unmap(const driver::Address &address, std::byte *mapped) override {
    const std::lock_guard lock(session_.mapping);
    enqueue("clEnqueueUnmapMemObject", 0, cl_.EnqueueUnmapMemObject, buffer_of(address), mapped);
  }

private:
  /// Calls `function` with the queue before the arguments, and the wait list and the event after them.
  void enqueue(const char *call, size_t size, auto function, auto... arguments) {
    make_room(unfenced_);
    cl_event event = nullptr;
    const cl_int code = function(queue_.get(), arguments..., static_cast<cl_uint>(followed_.size()),
                                 followed_.empty() ? nullptr : followed_.data(), &event);
    if (code == CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST)
      lose(code);
    session_.check(code, call, " of ", size, " bytes");
    unfenced_.push_back(event);
    if (!followed_.empty()) {
      const std::lock_guard lock(followed_lock_);
      release(followed_);
    }
    if (size >= least_flushed_bytes)
      cl_.Flush(queue_.get()); // The command has been accepted. If this fails, so will its fence.
  }

  void enqueue_marker() { enqueue("clEnqueueMarkerWithWaitList", 0, cl_.EnqueueMarkerWithWaitList); }

  /// The next command will wait for it.
  void follow(cl_event event) {
    const std::lock_guard lock(followed_lock_);
    make_room(followed_);
    session_.check(cl_.RetainEvent(event), "clRetainEvent");
    followed_.push_back(event);
  }

  /// Null past the last.
  Owned<cl_event> retain_followed(size_t index) {
    const std::lock_guard lock(followed_lock_);
    cl_event event = index < followed_.size() ? followed_[index] : nullptr;
    if (event)
      session_.check(cl_.RetainEvent(event), "clRetainEvent");
    return {event, cl_.ReleaseEvent};
  }

  void wait_for(std::span<const cl_event> events) const {
    const cl_int code = cl_.WaitForEvents(static_cast<cl_uint>(events.size()), events.data());
    if (code == CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST)
      lose(code);
    session_.check(code, "clWaitForEvents");
  }

  [[noreturn]] void lose(cl_int code) const {
    session_.health().lose(describe(code, "an OpenCL command failed").c_str()).raise();
  }

  void release(Events &events) const noexcept {
    for (cl_event event : events)
      cl_.ReleaseEvent(event);
    events.clear();
  }

  const Session &session_;
  const Api &cl_;
  Owned<cl_command_queue> queue_;
  Owned<cl_command_queue> timed_queue_;
  Events unfenced_;
  Events followed_;
  SpinLock followed_lock_; // For finish(), which can come beside a call that changes it.
};

} // namespace

std::unique_ptr<driver::Queue> Session::make_queue() { return std::make_unique<Queue>(*this); }

} // namespace ferry::opencl
