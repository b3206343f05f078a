// Python objects whose memory or handles the library uses, and for how long they are kept.
#pragma once

#include "back_pressure.hpp"
#include "interpreter.hpp"

#include <memory>
#include <vector>

namespace ferry::python {

struct Loan;
struct Memory;

/// Keeps a Python object alive for the library. Its release function never takes the GIL: it only lists
/// the keeper for collect(), and after the interpreter has begun to exit the object is simply left.
///
/// A loan is the use of the object's memory by one stream's queued work. It ends with a wait that covers that
/// work, or with the release function unless the work has left poison. So poisoned memory keeps both its
/// poison and its owner until the failure has been reported.
class Keeper {
public:
  /// Calls `make(release, user)`, which makes a handle that uses `object`. The keeper lasts at least as
  /// long as that handle.
  static Keeper &keep(nb::handle object, const auto &make) {
    auto *keeper = new Keeper(object);
    if (const ferry_status status = make(&release, keeper)) {
      const std::string message = ferry_last_error();
      delete keeper;
      fail(status, message);
    }
    return *keeper;
  }

  /// Says that the object is a NumPy array that queued work may write.
  void note_writable() noexcept;
  /// All such arrays that the library still has.
  static nb::list writable_arrays();
  /// Says that the handle will be lent only once, so that the end of that loan can drop the object, where the
  /// release function would come a moment later.
  void note_single_use() noexcept { single_use_ = true; }
  /// Says that the handle is an adopted stream.
  void note_adopted_stream() { blocker_.emplace(); }

  /// Says that work on `range` of `memory`, which is this keeper's, has just been queued on `stream`.
  /// Returns how many more bytes of host memory are on loan for that.
  size_t lend(const std::shared_ptr<Memory> &memory, const ferry_arg &range, const StreamHandle &stream);

  static bool any_loans() noexcept;
  /// The work of the loans made before that tick() has finished, and its failure has been reported.
  static void end_loans(ferry_stream *stream, uint64_t before);
  /// @param all_finished If that is in doubt, only the loans that are known to have failed end.
  static void end_loans(ferry_ctx *context, uint64_t before, bool all_finished);
  /// Python has nothing left of the context, so nobody can be told of its failures.
  static void abandon_loans(ferry_ctx *context);
  /// Looks at a few failed loans, and ends those whose memory has been overwritten since.
  static void end_overwritten_loans() noexcept;

  /// The host arrays that the context's queued work uses, and that no DeviceArray has.
  static std::vector<QueuedArray> queued_arrays(ferry_ctx *context);
  static bool is_queued(LoanId loan) noexcept;

private:
  explicit Keeper(nb::handle object) noexcept : object_(nb::borrow(object)) {}
  static void release(void *user) noexcept;
  static Keeper *next_released() noexcept;
  static void end_loan(LoanId id) noexcept;
  Loan &loan_to(const StreamHandle &stream);
  [[nodiscard]] Loan *find_loan(const auto &matches) const noexcept;
  void after_release() noexcept;
  [[nodiscard]] PyObject *take_object() noexcept;
  void drop_reference() noexcept;
  friend void collect() noexcept;

  nb::object object_;
  size_t references_ = 1; // The library's, and one for each loan.
  bool single_use_ = false;
  Loan *loans_ = nullptr;
  std::weak_ptr<Memory> memory_;
  std::optional<LentAllocation> allocation_; // Of a host array, from its first loan on.
  std::optional<Blocker> blocker_;
  Keeper *next_ = nullptr; // Among the released.
  Keeper *next_writable_ = nullptr;
  Keeper **writable_link_ = nullptr; // What points to this one in that list.
};

} // namespace ferry::python
