// What an operation does, apart from when it may do it.
#pragma once

#include "driver/driver.hpp"
#include "trace/tally.hpp"

namespace ferry {

/// Work is made on the caller's stack, and moves to the heap only if it has to be held back.
class Work {
public:
  enum class Kind : uint8_t {
    native,       ///< submit() gives it to the stream's own queue.
    quick,        ///< run() takes less time than waking a thread would.
    task,         ///< run() takes as long as its data.
    launch,       ///< run() takes as long as a kernel.
    host_function ///< run() calls user code, even after a failure.
  };

  /// As `bytes`: there is no telling how long it takes.
  static constexpr size_t unknown_length = SIZE_MAX;

  explicit Work(Kind work_kind, size_t work_bytes = 0) noexcept : kind(work_kind), bytes(work_bytes) {}
  virtual ~Work() = default;

  virtual std::unique_ptr<Work> move_to_heap() = 0;
  virtual void submit(driver::Queue &) {}
  /// Does the work and waits for it. `status` matters only to host functions.
  virtual void run(ferry_status /*status*/) {}

  /// For traces. Asked for only during the call that queues it.
  [[nodiscard]] virtual const char *name() const noexcept = 0;
  /// Adds the bytes that it copies.
  virtual void count(Tally &) const noexcept {}

  const Kind kind;
  const size_t bytes;
  /// Set once the output may have changed, or the vendor holds part of the work. A failure before that
  /// can simply refuse the call.
  bool started = false;

protected:
  Work(const Work &) = default;
};

template <class Derived>
class WorkOf : public Work {
public:
  using Work::Work;
  std::unique_ptr<Work> move_to_heap() final {
    return std::make_unique<Derived>(std::move(static_cast<Derived &>(*this)));
  }
};

} // namespace ferry
