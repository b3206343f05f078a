// An in-order cl_command_queue. A fence is a point in its log of commands.
#include "opencl/command_log.hpp"
#include "opencl/function.hpp"
#include "support/range.hpp"
#include "support/scope_exit.hpp"

namespace ferry::opencl {
namespace {

/// Nothing need start until a flush. Smaller commands wait for the next fence, or a larger command.
constexpr size_t least_flushed_bytes = 64 * KiB;

using Point = CommandLog::Point;

Point &point_of(driver::Fence fence) noexcept { return *reinterpret_cast<Point *>(fence); }
cl_mem buffer_of(const driver::Address &address) noexcept { return static_cast<cl_mem>(address.handle); }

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
    log_->close();
    release_all(cl_, unfenced_);
    release_all(cl_, followed_);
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

  void launch(driver::Function &function, const driver::Grid &grid,
              std::span<const driver::Argument> arguments) override {
    std::array<size_t, 3> local{};
    std::array<size_t, 3> global{};
    cl_uint dimensions = 1;
    for (cl_uint axis = 0; axis < 3; ++axis) {
      local[axis] = grid.threads[axis];
      global[axis] = grid.blocks[axis] * local[axis];
      dimensions = global[axis] > 1 ? axis + 1 : dimensions;
    }
    {
      const Function::Call call(static_cast<Function &>(function), arguments, grid.shared_bytes);
      enqueue("clEnqueueNDRangeKernel", 0, cl_.EnqueueNDRangeKernel, call.kernel(),
              function.limits.required ? 3 : dimensions, nullptr, global.data(), local.data());
    }
    start_now();
  }

  driver::Fence make_fence() override { return reinterpret_cast<driver::Fence>(new Point{log_}); }
  void destroy(driver::Fence fence) noexcept override { delete &point_of(fence); }

  void record(driver::Fence fence) override {
    if (unfenced_.empty() || !followed_.empty())
      enqueue_marker();
    if (!flushed_)
      session_.check(cl_.Flush(queue_.get()), "clFlush");
    point_of(fence).count = log_->append(unfenced_, earlier_);
  }

  bool reached(driver::Fence fence) override { return log_->reached(point_of(fence).count); }
  void await(driver::Fence fence) override { log_->await(point_of(fence).count); }

  void finish() override {
    // First the waits that no command has carried to the vendor yet.
    for (size_t index = 0; const Owned<cl_event> event = retain_followed(index); ++index) {
      cl_event handle = event.get();
      wait_for(session_, {&handle, 1});
    }
    session_.check(cl_.Finish(queue_.get()), "clFinish");
  }

  void follow(driver::Fence fence) override {
    const Point &point = point_of(fence);
    const Owned<cl_event> event = point.log->event_at(point.count);
    if (!event)
      return;
    earlier_.push_back(point);
    ScopeExit undo([&] { earlier_.pop_back(); });
    follow(event.get());
    undo.dismiss();
  }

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
      session_.lose(code).raise();
    if (code != CL_SUCCESS)
      session_.check(code, call, size == 0 ? "" : concat(" of ", size, " bytes"));
    unfenced_.push_back(event);
    flushed_ = false;
    if (!followed_.empty()) {
      const std::lock_guard lock(followed_lock_);
      release_all(cl_, followed_);
    }
    if (size >= least_flushed_bytes)
      start_now();
  }

  // The command has been accepted. If this fails, its fence tries again.
  void start_now() noexcept { flushed_ = cl_.Flush(queue_.get()) == CL_SUCCESS; }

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

  const Session &session_;
  const Api &cl_;
  Owned<cl_command_queue> queue_;
  Owned<cl_command_queue> timed_queue_;
  const Ref<CommandLog> log_ = make_ref<CommandLog>(session_);
  Events unfenced_;
  bool flushed_ = false;
  std::vector<Point> earlier_; // What those come after.
  Events followed_;            // What the next command waits for.
  SpinLock followed_lock_;     // For finish(), which can come beside a call that changes it.
};

} // namespace

std::unique_ptr<driver::Queue> Session::make_queue() { return std::make_unique<Queue>(*this); }

} // namespace ferry::opencl
