#include "objects/task.hpp"

#include "os/last_error.hpp"

#include <map>

namespace ferry {
namespace {

/// An argument's bytes with their poison, but with trackers that know only of the task's own work.
class Loan final : public Buffer {
public:
  /// The task's own record for each of those that its arguments have.
  using Records = std::map<const Allocation *, Ref<Allocation>>;

  Loan(const BufferArgument &argument, Uses uses, Records &records)
      : Buffer(argument.buffer->context(), nullptr, argument.buffer->address() + argument.offset,
               argument.size,
               argument.buffer->flags() | (writes(argument.access) ? 0 : FERRY_BUFFER_READ_ONLY),
               argument.buffer->wrapped()),
        lender_(argument.buffer), offset_(argument.offset) {
    for (const Use &use : uses) {
      Ref<Allocation> &own = records[use.allocation];
      if (!own)
        own = make_ref<Allocation>(use.allocation->context, Ref<Health>(), use.allocation->whole_object);
      pieces_.push_back({own, Ref(*use.poison), use.bytes});
    }
  }

  /// Waits for the work on it. From now on it is a view.
  void end() {
    Footprint footprint;
    if (size() != 0)
      add_use(0, size(), Access::write, footprint);
    ended_ = true;
    Marks marks;
    footprint.collect(marks);
    wait_for_all(marks);
  }

  void add_blockless_use(Range bytes, Access access, Footprint &footprint) const override {
    if (ended_)
      return lender_->add_use(offset_ + (bytes.begin - pieces_.front().bytes.begin), bytes.end - bytes.begin,
                              access, footprint);
    for (const Piece &piece : pieces_)
      if (piece.bytes.overlaps(bytes))
        footprint.add(
            {piece.allocation.get(), piece.poison.get(), bytes.within(piece.bytes), context().id(), access});
  }

private:
  struct Piece {
    Ref<Allocation> allocation;
    Ref<Poison> poison;
    Range bytes;
  };

  const Ref<Buffer> lender_;
  const size_t offset_;
  std::vector<Piece> pieces_; // In order.
  std::atomic<bool> ended_{false};
};

class Task final : public WorkOf<Task> {
public:
  Task(const Health &health, ferry_task_fn function, void *user) noexcept
      : WorkOf(Kind::host_function), health_(health), function_(function), user_(user) {}

  void add(const BufferArgument &argument, Uses uses, Loan::Records &records) {
    loans_.push_back(make_ref<Loan>(argument, uses, records));
    parts_.push_back(reinterpret_cast<ferry_buffer *>(static_cast<Handle *>(loans_.back().get())));
    uses_.insert(uses_.end(), uses.begin(), uses.end());
  }

  [[nodiscard]] const char *name() const noexcept override { return "task"; }

  void run(ferry_status) override {
    const Failure obstacle = health_.lost() ? health_.failure() : find_failure(uses_);
    status_ = obstacle.status();
    set_last_error(obstacle.message());
    const Failure thrown = Workers::call_user(
        [](void *pointer) {
          auto &self = *static_cast<Task *>(pointer);
          self.status_ = self.function_(self.user_, self.parts_.data(), self.status_);
        },
        this);
    for (const Ref<Loan> &loan : loans_)
      loan->end();
    thrown.prefixed("a task threw: ").check();
    if (status_ != FERRY_OK && *last_error() == '\0')
      fail(status_, "a task returned ", status_name(status_), " (", status_, ")");
    if (status_ != FERRY_OK)
      fail(status_, last_error());
  }

private:
  const Health &health_;
  ferry_task_fn function_;
  void *user_;
  std::vector<Ref<Loan>> loans_;
  std::vector<ferry_buffer *> parts_;
  std::vector<Use> uses_; // For their poison, which the loans keep.
  ferry_status status_ = FERRY_OK;
};

} // namespace

void queue_task(Stream &stream, ferry_task_fn function, void *user,
                const std::vector<BufferArgument> &arguments) {
  Task work(stream.context().health(), function, user);
  Footprint footprint;
  Loan::Records records;
  for (const BufferArgument &argument : arguments) {
    const size_t earlier = footprint.uses().size();
    if (argument.size != 0)
      argument.buffer->add_use(argument.offset, argument.size, argument.access, footprint);
    work.add(argument, footprint.uses().subspan(earlier), records);
  }
  footprint.mark_sparse(); // The work on the loans lifts the poison from what it writes.
  stream.lane().enqueue(work, footprint);
}

} // namespace ferry
