// A bound on the host memory that only queued work keeps alive, for a caller that outruns its device.
#pragma once

#include "ownership.hpp"

#include <map>

namespace ferry::python {

/// While one lives, queued work may be waiting for the program itself: a host function is running, a bracket
/// is open, or a stream has another owner. It needs no GIL.
class Blocker {
public:
  Blocker() noexcept { begin(); }
  Blocker(const Blocker &) = delete;
  Blocker &operator=(const Blocker &) = delete;
  ~Blocker() { end(); }

  /// For where no object can live.
  static void begin() noexcept;
  static void end() noexcept;
};

/// One context's. It needs the GIL, but can be destroyed without.
class BackPressure {
public:
  BackPressure(ferry_ctx *context, const ferry_device_info &device);

  /// That many more bytes are on loan.
  void add(size_t bytes) noexcept { allowance_ -= static_cast<int64_t>(bytes); }
  /// Before work is queued: waits for as long as the bound is exceeded. Ctrl-C ends that.
  void apply() {
    if (allowance_ < 0)
      catch_up();
  }

  /// The stream has been given a message or another library's work, which may wait for anything.
  void note_foreign_work(const StreamHandle &stream);
  [[nodiscard]] bool has_foreign_work();

private:
  /// Where a stream stood when a wait for it was given up.
  struct Stall {
    uint64_t loan;
    size_t pending;
  };

  void catch_up();
  void forget_moved_streams();
  void wait_for_loan(LoanId loan);

  ferry_ctx *context_;
  size_t bound_;
  int64_t allowance_; // The bytes that may be lent before the loans are looked at again.
  std::map<ferry_stream *, Stall> stalls_;
  std::vector<StreamHandle> foreign_streams_;
};

} // namespace ferry::python
