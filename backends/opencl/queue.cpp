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
  Queue(const Session &session, Owned<cl_command_queue> queue)
      : session_(session), cl_(session.cl), queue_(std::move(queue)),
        timed_queue_(nullptr, cl_.ReleaseCommandQueue) {}
  ~Queue() override {
    log_->close();
    release_all(cl_, unfenced_);
    release_all(cl_, followed_);
  }

  void copy(const driver::Address &dst, const driver::Address &src, size_t size) override {
    // No call copies between a cl_mem and USM or SVM. There, the pointer takes the place of host memory.
    if (dst.handle && src.handle) {
      enqueue("clEnqueueCopyBuffer", size, cl_.EnqueueCopyBuffer, buffer_of(src), buffer_of(dst), src.offset,
              dst.offset, size);
    } else if (session_.forbids_host(dst)) {
      const Bounce bounce = make_bounce(dst, size, false);
      copy(bounce.start(), src, size);
      copy_back(bounce);
    } else if (session_.forbids_host(src)) {
      copy(dst, make_bounce(src, size, true).start(), size);
    } else if (dst.handle) {
      enqueue("clEnqueueWriteBuffer", size, cl_.EnqueueWriteBuffer, buffer_of(dst), CL_FALSE, dst.offset,
              size, pointer_of(src));
    } else if (src.handle) {
      enqueue("clEnqueueReadBuffer", size, cl_.EnqueueReadBuffer, buffer_of(src), CL_FALSE, src.offset, size,
              pointer_of(dst));
    } else {
      const PointerCalls &calls = session_.calls_for(dst.host ? src : dst);
      enqueue(calls.copy_name, size, calls.copy, CL_FALSE, pointer_of(dst), pointer_of(src), size);
    }
  }

  void copy_box(const driver::Address &dst, const driver::Address &src, const driver::Box &box) override {
    const auto span = [&](const driver::Box::Pitches &pitch) {
      return (box.slices - 1) * pitch.slice + (box.rows - 1) * pitch.row + box.width;
    };
    if (session_.forbids_host(src))
      return copy_box(dst, make_bounce(src, span(box.src), true).start(), box);
    if (session_.forbids_host(dst)) {
      const Bounce bounce = make_bounce(dst, span(box.dst), true);
      copy_box(bounce.start(), src, box);
      return copy_back(bounce);
    }
    const size_t region[] = {box.width, box.rows, box.slices};
    const size_t in_buffer[] = {(src.host ? dst : src).offset, 0, 0};
    const size_t on_host[] = {0, 0, 0};
    const size_t size = box.width * box.rows * box.slices;
    if (src.host)
      enqueue("clEnqueueWriteBufferRect", size, cl_.EnqueueWriteBufferRect, buffer_of(dst), CL_FALSE,
              in_buffer, on_host, region, box.dst.row, box.dst.slice, box.src.row, box.src.slice, src.host);
    else
      enqueue("clEnqueueReadBufferRect", size, cl_.EnqueueReadBufferRect, buffer_of(src), CL_FALSE, in_buffer,
              on_host, region, box.src.row, box.src.slice, box.dst.row, box.dst.slice, dst.host);
  }

  void fill(const driver::Address &dst, size_t size, const std::byte *pattern, size_t pattern_size) override {
    if (dst.is_adopted_pointer()) {
      const PointerCalls &calls = session_.calls_for(dst);
      return enqueue(calls.fill_name, size, calls.fill, pointer_of(dst), pattern, pattern_size, size);
    }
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
    // A queue may run on after a command has failed, and a kernel may take addresses from what that one was
    // to write. Only a wait list passes the failure on.
    if (ends_with_ours_ && ends_with_transfer_)
      follow(unfenced_.back());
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
    if (!ends_with_ours_ || !followed_.empty())
      enqueue_marker();
    ends_with_ours_ = false;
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

  [[nodiscard]] void *native() const noexcept override { return queue_.get(); }

  void hand_over() override {
    if (!followed_.empty())
      enqueue_marker();
    ends_with_ours_ = false;
  }

  std::byte *map(const driver::Address &address, size_t size, driver::MapFor use) override {
    if (session_.forbids_host(address)) {
      make_room(mapped_bounces_);
      Bounce bounce = make_bounce(address, size, use != driver::MapFor::overwriting);
      std::byte *const host = map(bounce.start(), size, use);
      mapped_bounces_.push_back({std::move(bounce), host, use != driver::MapFor::reading});
      return host;
    }
    const cl_map_flags flags = use == driver::MapFor::reading       ? CL_MAP_READ
                               : use == driver::MapFor::overwriting ? CL_MAP_WRITE_INVALIDATE_REGION
                                                                    : CL_MAP_READ | CL_MAP_WRITE;
    const std::lock_guard lock(session_.mapping);
    cl_int code = CL_SUCCESS;
    void *host = cl_.EnqueueMapBuffer(queue_.get(), buffer_of(address), CL_TRUE, flags, address.offset, size,
                                      0, nullptr, nullptr, &code);
    session_.check(code, "clEnqueueMapBuffer of ", size, " bytes");
    return static_cast<std::byte *>(host);
  }

  void unmap(const driver::Address &address, std::byte *mapped) override {
    const auto found = std::find_if(mapped_bounces_.begin(), mapped_bounces_.end(),
                                    [&](const MappedBounce &each) { return each.host == mapped; });
    if (found != mapped_bounces_.end()) {
      const MappedBounce ended = std::move(*found);
      mapped_bounces_.erase(found);
      unmap(ended.bounce.start(), mapped);
      if (ended.written)
        copy_back(ended.bounce);
      return;
    }
    const std::lock_guard lock(session_.mapping);
    enqueue("clEnqueueUnmapMemObject", 0, cl_.EnqueueUnmapMemObject, buffer_of(address), mapped);
  }

private:
  /// A bounce buffer, in place of part of a cl_mem that only the device may access. OpenCL keeps it until its
  /// commands have ended.
  struct Bounce {
    Owned<cl_mem> buffer;
    driver::Address original;
    size_t size;

    [[nodiscard]] driver::Address start() const noexcept { return {nullptr, original.session, buffer.get()}; }
  };
  struct MappedBounce {
    Bounce bounce;
    std::byte *host;
    bool written;
  };

  Bounce make_bounce(const driver::Address &original, size_t size, bool with_contents) {
    Bounce bounce{session_.make_buffer(0, size), original, size};
    if (with_contents)
      copy(bounce.start(), original, size);
    return bounce;
  }

  void copy_back(const Bounce &bounce) { copy(bounce.original, bounce.start(), bounce.size); }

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
    ends_with_ours_ = true;
    ends_with_transfer_ = size != 0;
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
  std::vector<MappedBounce> mapped_bounces_;
  Events unfenced_;
  bool ends_with_ours_ = false; // The last of those is sure to be the last command of the vendor's queue.
  bool ends_with_transfer_ = false;
  bool flushed_ = false;
  std::vector<Point> earlier_; // What those come after.
  Events followed_;            // What the next command waits for.
  SpinLock followed_lock_;     // For finish(), which can come beside a call that changes it.
};

} // namespace

std::unique_ptr<driver::Queue> Session::make_queue() {
  return std::make_unique<Queue>(*this, make_command_queue(0));
}

std::unique_ptr<driver::Queue> Session::adopt_queue(void *native) {
  auto *const queue = static_cast<cl_command_queue>(native);
  if (!queue)
    fail(FERRY_ERR_INVALID, "native is NULL; OpenCL has no default queue");
  const auto ask = [&]<class Value>(cl_command_queue_info which, Value) {
    return value_of<Value>("clGetCommandQueueInfo", cl.GetCommandQueueInfo, queue, which);
  };
  if (ask(CL_QUEUE_CONTEXT, cl_context()) != context() || ask(CL_QUEUE_DEVICE, cl_device_id()) != device_.id)
    fail(FERRY_ERR_CONTEXT_MISMATCH, "expected a queue of this context on ", info().name,
         ", but got one of another cl_context or device; see ferry_ctx_adopt_opencl");
  if ((ask(CL_QUEUE_PROPERTIES, cl_command_queue_properties()) & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE) != 0)
    fail(FERRY_ERR_UNSUPPORTED, "the queue runs commands out of order; give an in-order one");
  check(cl.RetainCommandQueue(queue), "clRetainCommandQueue");
  return std::make_unique<Queue>(*this, Owned<cl_command_queue>(queue, cl.ReleaseCommandQueue));
}

} // namespace ferry::opencl
