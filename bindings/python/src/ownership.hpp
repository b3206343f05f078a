// Which allocations lie behind the host arrays of queued work, and whether anything else keeps them alive.
#pragma once

#include "library.hpp"

#include <vector>

namespace ferry::python {

/// A stream, and the tick() at which work was queued on it. See Keeper.
using LoanId = std::pair<ferry_stream *, uint64_t>;

/// The allocation that a NumPy array keeps alive, for as long as the array is on loan. It needs the GIL.
class LentAllocation {
public:
  /// @param span The array's own bytes, which stand for the allocation if its owner does not give its size.
  LentAllocation(nb::handle array, size_t span);
  LentAllocation(const LentAllocation &) = delete;
  LentAllocation &operator=(const LentAllocation &) = delete;
  ~LentAllocation();

  [[nodiscard]] size_t bytes() const noexcept { return bytes_; }
  /// 0 if it is known to have been on loan already.
  [[nodiscard]] size_t added_bytes() const noexcept { return is_first_ ? bytes_ : 0; }

private:
  PyObject *counted_ = nullptr;
  size_t bytes_;
  bool is_first_ = true;
};

/// A keeper's NumPy array.
struct QueuedArray {
  LoanId loan;
  nb::object array;
  size_t bytes; // Of its allocation.
};

/// An allocation that only keepers keep alive.
struct Orphan {
  LoanId last_loan;
  size_t bytes = 0;
};

/// Oldest first. Another library's memory counts even while that library has it, which cannot be seen.
std::vector<Orphan> find_orphans(const std::vector<QueuedArray> &queued);

} // namespace ferry::python
