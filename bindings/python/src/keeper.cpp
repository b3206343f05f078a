#include "keeper.hpp"

#include "array.hpp"

#include <algorithm>
#include <atomic>
#include <list>
#include <map>

namespace ferry::python {

struct Loan {
  std::shared_ptr<void> context; // The memory's, so that no handle below is the last to let go of it.
  bool of_streams_context = false;
  Keeper *keeper = nullptr;
  Loan *next = nullptr; // Of the same keeper.
  StreamHandle stream;
  uint64_t number = 0;

  // The rest is for work that writes.
  BufferHandle alias;               // The library keeps poison for as long as any buffer has the bytes.
  size_t begin = SIZE_MAX, end = 0; // The bytes written.
  EventHandle written;              // It fails while they are poisoned.
  bool failed = false;              // The release function has come, and they were.

  [[nodiscard]] LoanId id() const noexcept { return {stream, number}; }
  [[nodiscard]] bool is_clean() const noexcept {
    return !written || ferry_event_wait(written, 0) == FERRY_OK;
  }
};

namespace {

std::atomic<Keeper *> released{nullptr};

// Under the GIL, and never destroyed.
auto &loans = *new std::map<LoanId, Loan>;
auto &failed_loans = *new std::list<LoanId>; // Some may have ended.
Keeper *first_writable = nullptr;
Keeper *collecting = nullptr; // Taken from `released`. A finalizer or another thread may go on with them.

void drop(PyObject *object) noexcept {
  try {
    Py_XDECREF(object);
  } catch (...) { // As in resume(): a finalizer can give up the GIL.
    sleep_for_ever();
  }
}

/// A second buffer of the same bytes. It has a release function only so that it takes their poison with it.
/// If it cannot be made, the poison ends with the first one; the stream still reports the failure.
BufferHandle alias_of(const Memory &memory) noexcept {
  const ferry_release_fn nothing = [](void *) {};
  const size_t size = ferry_buffer_size(memory.handle);
  BufferHandle alias;
  if (memory.adopted)
    ferry_buffer_adopt(memory.context, memory.foreign, size,
                       ferry_buffer_flags(memory.handle) & FERRY_BUFFER_USM, nothing, nullptr, alias.out());
  else
    ferry_buffer_wrap(memory.context, memory.foreign, size, 0, nothing, nullptr, alias.out());
  return alias;
}

void watch_write(Loan &loan, const Memory &memory, const ferry_arg &range) noexcept {
  if (!loan.alias)
    loan.alias = alias_of(memory);
  loan.begin = std::min(loan.begin, range.offset);
  loan.end = std::max(loan.end, range.offset + range.size);
  loan.written = {};
  ferry_buffer_record(memory.handle, loan.begin, loan.end - loan.begin, FERRY_IN, loan.written.out());
}

/// Ending a loan runs any code, so the loans to end are listed first.
std::vector<LoanId> loans_of(ferry_ctx *context, const auto &chosen) {
  std::vector<LoanId> found;
  for (const auto &[id, loan] : loans)
    if (ferry_stream_ctx(id.first) == context && chosen(loan))
      found.push_back(id);
  return found;
}

} // namespace

void Keeper::release(void *user) noexcept {
  auto *keeper = static_cast<Keeper *>(user);
  Keeper *next = released.load();
  do
    keeper->next_ = next;
  while (!released.compare_exchange_weak(next, keeper));
  if (!next)
    collect_soon();
}

Keeper *Keeper::next_released() noexcept {
  if (!collecting && released.load(std::memory_order_relaxed))
    collecting = released.exchange(nullptr);
  return collecting ? std::exchange(collecting, collecting->next_) : nullptr;
}

bool anything_to_collect() noexcept { return released.load(std::memory_order_relaxed) != nullptr; }

void collect() noexcept {
  while (Keeper *keeper = Keeper::next_released()) {
    keeper->after_release();
    Keeper::end_overwritten_loans();
  }
}

Loan *Keeper::find_loan(const auto &matches) const noexcept {
  Loan *loan = loans_;
  while (loan && !matches(*loan))
    loan = loan->next;
  return loan;
}

void Keeper::after_release() noexcept {
  while (Loan *loan = find_loan([](const Loan &each) { return !each.failed; })) {
    if (loan->is_clean()) {
      end_loan(loan->id());
      continue;
    }
    loan->failed = true;
    failed_loans.push_back(loan->id());
    if (loan->of_streams_context) // It may close now, which calls abandon_loans().
      std::exchange(loan->context, nullptr).reset();
  }
  drop_reference();
}

PyObject *Keeper::take_object() noexcept {
  allocation_.reset();
  return object_.release().ptr();
}

void Keeper::drop_reference() noexcept {
  if (--references_ != 0)
    return;
  if (writable_link_)
    *writable_link_ = next_writable_;
  if (next_writable_)
    next_writable_->writable_link_ = writable_link_;
  PyObject *const object = take_object();
  delete this;
  drop(object);
}

void Keeper::note_writable() noexcept {
  writable_link_ = &first_writable;
  next_writable_ = std::exchange(first_writable, this);
  if (next_writable_)
    next_writable_->writable_link_ = &next_writable_;
}

nb::list Keeper::writable_arrays() {
  nb::list arrays;
  for (const Keeper *keeper = first_writable; keeper; keeper = keeper->next_writable_)
    if (keeper->object_.is_valid())
      arrays.append(keeper->object_);
  return arrays;
}

Loan &Keeper::loan_to(const StreamHandle &stream) {
  const LoanId id{stream, tick()};
  if (Loan *loan = find_loan([&](const Loan &each) { return each.stream == id.first; })) {
    auto node = loans.extract(loan->id());
    node.key() = id;
    loan->number = id.second;
    return loans.insert(std::move(node)).position->second;
  }
  Loan &loan = loans[id];
  loan.keeper = this;
  loan.next = std::exchange(loans_, &loan);
  loan.stream = stream;
  loan.number = id.second;
  ++references_;
  return loan;
}

size_t Keeper::lend(const std::shared_ptr<Memory> &memory, const ferry_arg &range,
                    const StreamHandle &stream) {
  const bool counted = memory->adopted || allocation_;
  if (!counted)
    allocation_.emplace(object_, ferry_buffer_size(memory->handle));
  Loan &loan = loan_to(stream);
  if (range.access != FERRY_IN && range.size != 0)
    watch_write(loan, *memory, range);
  if (!loan.context) {
    memory_ = memory;
    loan.context = memory->context.reference();
    loan.of_streams_context = ferry_stream_ctx(stream) == memory->context;
    // Loans to streams that are never synchronized must not pile up.
    const auto is_over = [number = loan.number](const Loan &each) {
      size_t pending = 0;
      return each.number < number && ferry_stream_pending(each.stream, &pending) == FERRY_OK &&
             pending == 0 && each.is_clean();
    };
    while (const Loan *over = find_loan(is_over))
      end_loan(over->id());
  }
  return counted ? 0 : allocation_->added_bytes();
}

bool Keeper::any_loans() noexcept { return !loans.empty(); }

bool Keeper::is_queued(LoanId loan) noexcept {
  const auto found = loans.find(loan);
  return found != loans.end() && !found->second.failed;
}

void Keeper::end_loan(LoanId id) noexcept {
  auto node = loans.extract(id);
  if (!node)
    return;
  Keeper &keeper = *node.mapped().keeper;
  Loan **link = &keeper.loans_;
  while (*link != &node.mapped())
    link = &(*link)->next;
  *link = node.mapped().next;
  node = {}; // The poison ends before its memory can be freed.
  if (keeper.single_use_)
    drop(keeper.take_object());
  keeper.drop_reference();
}

void Keeper::end_loans(ferry_stream *stream, uint64_t before) {
  for (;;) {
    const auto first = loans.lower_bound({stream, 0});
    if (first == loans.end() || first->first >= LoanId(stream, before))
      return;
    end_loan(first->first);
  }
}

void Keeper::end_loans(ferry_ctx *context, uint64_t before, bool all_finished) {
  const auto covered = [&](const Loan &loan) {
    return loan.number < before && (all_finished || loan.failed);
  };
  std::ranges::for_each(loans_of(context, covered), end_loan);
}

// A loan that holds the context is that of a new Context with the same handle.
void Keeper::abandon_loans(ferry_ctx *context) {
  const auto left_behind = [](const Loan &loan) { return !loan.context || !loan.of_streams_context; };
  std::ranges::for_each(loans_of(context, left_behind), end_loan);
}

void Keeper::end_overwritten_loans() noexcept {
  for (int looks = 0; looks < 2 && !failed_loans.empty(); ++looks) {
    const LoanId id = failed_loans.front();
    if (const auto found = loans.find(id); found != loans.end() && !found->second.is_clean()) {
      failed_loans.splice(failed_loans.end(), failed_loans, failed_loans.begin());
    } else {
      failed_loans.pop_front();
      end_loan(id);
    }
  }
}

std::vector<QueuedArray> Keeper::queued_arrays(ferry_ctx *context) {
  std::vector<QueuedArray> arrays;
  for (const auto &[id, loan] : loans) {
    const Keeper &keeper = *loan.keeper;
    if (keeper.loans_ == &loan && !loan.failed && keeper.allocation_ && keeper.memory_.expired() &&
        ferry_stream_ctx(id.first) == context)
      arrays.push_back({id, keeper.object_, keeper.allocation_->bytes()});
  }
  return arrays;
}

} // namespace ferry::python
