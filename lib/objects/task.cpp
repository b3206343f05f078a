#include "objects/task.hpp"

#include "os/last_error.hpp"

#include <thread>

namespace ferry {
namespace {

/// Hazards that know only of one task's work, in place of those that everyone shares.
class PrivateHazards {
public:
  /// The same use, of those.
  Use of(Use use) {
    const bool whole = use.allocation->whole_object;
    const std::lock_guard lock(mutex_);
    const void *const key = whole ? static_cast<const void *>(use.allocation) : use.poison;
    Ref<Allocation> &own = allocations_[key];
    if (!own)
      own = make_ref<Allocation>(Ref(*use.poison), whole);
    use.allocation = own.get();
    use.overtakes = false;
    return use;
  }

  void wait_for_all() {
    Footprint footprint;
    std::unique_lock lock(mutex_);
    for (const auto &entry : allocations_)
      footprint.add(*entry.second, Range::everything(), Access::write, 0);
    lock.unlock();
    Marks marks;
    footprint.collect(marks);
    ferry::wait_for_all(marks);
  }

private:
  std::mutex mutex_;
  std::map<const void *, Ref<Allocation>> allocations_;
};

/// An argument's bytes with their poison, but with the task's own hazards. Once that has ended, it is a view.
class TaskPart final : public Buffer {
public:
  TaskPart(const BufferArgument &argument, Uses uses, PrivateHazards &hazards)
      : Buffer(*argument.buffer, nullptr, argument.offset, argument.size,
               writes(argument.access) ? 0 : FERRY_BUFFER_READ_ONLY),
        lender_(argument.buffer), offset_(argument.offset) {
    if (on_host() && size() != 0)
      lender_->host_pointer(); // From now on, pointers into it are recognised.
    for (const Use &use : uses)
      if (pieces_.empty() || pieces_.back().bytes != use.bytes)
        pieces_.push_back({Ref(*hazards.of(use).allocation), use.bytes});
  }

  /// Empty unless the bytes can be named by a pointer.
  [[nodiscard]] Range addresses() const noexcept { return address().handle ? Range() : all_bytes(); }
  void end() noexcept { ended_ = true; }

  void add_blockless_use(Range bytes, Access access, Footprint &footprint) const override {
    if (ended_)
      return lender_->add_use(offset_ + (bytes.begin - all_bytes().begin), bytes.end - bytes.begin, access,
                              footprint);
    for (const Piece &piece : pieces_)
      if (piece.bytes.overlaps(bytes))
        footprint.add(*piece.allocation, bytes.within(piece.bytes), access, context().id());
  }

private:
  struct Piece {
    Ref<Allocation> allocation;
    Range bytes;
  };

  const Ref<Buffer> lender_;
  const size_t offset_;
  std::vector<Piece> pieces_;
  std::atomic<bool> ended_{false};
};

class Task final : public UserCode, private RunningTask, public std::enable_shared_from_this<Task> {
public:
  Task(ferry_task_fn function, void *user) : UserCode(true), function_(function), user_(user) {
    if (RunningTask *outer = this_caller.task) {
      outer_ = static_cast<Task *>(outer)->weak_from_this();
      enclosing = outer->enclosing;
      enclosing.push_back(outer->mark);
    }
  }

  void add(const BufferArgument &argument, Uses uses) {
    parts_.push_back(make_ref<TaskPart>(argument, uses, hazards_));
    handles_.push_back(reinterpret_cast<ferry_buffer *>(static_cast<Handle *>(parts_.back().get())));
  }

  // A task waits for its own work, which may need another thread. With none to be had, it is put off for a
  // while, and then told that it has failed.
  bool run(const Invocation &invocation) override {
    deadline_ = std::min(deadline_, after(std::chrono::seconds(5)));
    const bool starved = std::chrono::steady_clock::now() >= deadline_;
    const Failure told = starved && !invocation.input
                             ? Failure(FERRY_ERR_OUT_OF_MEMORY, "cannot start a thread for the task")
                             : invocation.input;
    status_ = told.status();
    set_last_error(told.message());
    mark = invocation.mark;
    position = invocation.position;
    this_caller.task = this;
    this_caller.inside_host_function = starved;
    const std::optional<Failure> thrown = Workers::call_user([&] { call(); }, &mask, !starved);
    this_caller = {};
    if (!thrown) {
      std::this_thread::sleep_for(std::chrono::microseconds(100));
      return false;
    }
    told.check();
    thrown->prefixed("a task threw: ").check();
    if (status_ != FERRY_OK && *last_error() == '\0')
      fail(status_, "a task returned ", status_name(status_), " (", status_, ")");
    if (status_ != FERRY_OK)
      fail(status_, last_error());
    return true;
  }

private:
  void call() {
    const auto end = [&] {
      for (const Ref<TaskPart> &part : parts_)
        part->end();
      poll_until([&] { return !attempt([&] { hazards_.wait_for_all(); }) || process::stopped(); });
    };
    try {
      status_ = function_(user_, handles_.data(), status_);
    } catch (...) {
      end();
      throw;
    }
    end();
  }

  void add_uses(Range bytes, Access access, uint64_t context, const char *name,
                Footprint &footprint) override {
    for (const uint64_t start = bytes.begin; !bytes.empty();) {
      // Up to the next edge of any part, the bytes are all alike.
      Range run = bytes;
      bool declared = false;
      bool writable = false;
      for (const Ref<TaskPart> &part : parts_) {
        const Range own = part->addresses();
        const bool inside = own.begin <= run.begin && run.begin < own.end;
        if (inside || own.begin > run.begin)
          run.end = std::min(run.end, inside ? own.end : own.begin);
        declared = declared || inside;
        writable = writable || (inside && (part->flags() & FERRY_BUFFER_READ_ONLY) == 0);
      }
      if (name && writes(access) && declared && !writable)
        fail(FERRY_ERR_READ_ONLY, "byte ", run.begin - start, " of ", name,
             " is in a part that the task has declared FERRY_IN, and cannot be written");
      const size_t first = footprint.uses.size();
      const std::shared_ptr<Task> outer = outer_.lock();
      if (outer && !declared)
        outer->add_uses(run, access, context, name, footprint);
      else
        address_index::add_uses(run, access, context, name, footprint);
      for (size_t index = first, end = footprint.uses.size(); index != end; ++index) {
        footprint.uses[index].overtakes = true;
        if (declared)
          footprint.uses[index] = hazards_.of(footprint.uses[index]);
        else
          footprint.uses.push_back(hazards_.of(footprint.uses[index]));
      }
      if (outer)
        for (const Use &use : Uses(footprint.uses).subspan(first))
          footprint.keep(*use.allocation);
      bytes.begin = run.end;
    }
  }

  ferry_task_fn function_;
  void *user_;
  std::weak_ptr<Task> outer_; // The task that queued this one.
  // Any pointer may be among its inputs, so poison that expires after it was queued must be kept for it.
  const Ref<Poison> raw_poison_{address_index::poison()};
  PrivateHazards hazards_;
  std::vector<Ref<TaskPart>> parts_;
  std::vector<ferry_buffer *> handles_;
  ferry_status status_ = FERRY_OK;
  Deadline deadline_ = Deadline::max();
};

} // namespace

void queue_task(Stream &stream, ferry_task_fn function, void *user,
                const std::vector<BufferArgument> &arguments) {
  const auto task = std::make_shared<Task>(function, user);
  Footprint footprint;
  for (const BufferArgument &argument : arguments) {
    const size_t earlier = footprint.uses.size();
    argument.add_use(footprint);
    task->add(argument, Uses(footprint.uses).subspan(earlier));
  }
  footprint.mark_sparse(); // The work on the parts lifts the poison from what it writes.
  const Command call{nullptr, Route::host, 0, task, false};
  stream.lane().submit({"task", {&call, 1}, footprint.uses});
}

} // namespace ferry
