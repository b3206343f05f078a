// Carries out a copy by the route that was chosen for it.
#pragma once

#include "objects/buffer.hpp"
#include "order/work.hpp"
#include "plan/route.hpp"

namespace ferry {

/// Up to here, a copy or fill by the CPU is over before another thread could have woken.
inline constexpr size_t most_quick_bytes = 16 * KiB;

inline constexpr size_t most_scratch_bytes = 16 * MiB;

struct CopyPlan {
  Route route;
  Endpoint dst;
  Endpoint src;
  size_t size;
  /// For overlapping ranges of device memory: more of it, which the bytes pass through.
  driver::Address scratch{};
  size_t scratch_size = 0;

  /// No vendor copies between overlapping ranges. If the device has no memory to spare, the ring does.
  void pass_through(const Buffer *memory) noexcept {
    if (memory) {
      scratch = memory->address();
      scratch_size = memory->size();
    } else {
      route = Route::staged;
    }
  }
};

class CopyWork final : public WorkOf<CopyWork> {
public:
  /// `stream` is the context of the stream that it is queued on, if any.
  CopyWork(const CopyPlan &plan, Context *stream) noexcept;

  void submit(driver::Queue &queue) override;
  void run(ferry_status status) override;
  [[nodiscard]] const char *name() const noexcept override { return "copy"; }
  void count(Tally &tally) const noexcept override { tally.add_copy(plan_.route, bytes); }

private:
  void run_on(Context &device);
  void run_mapped();

  CopyPlan plan_;
};

} // namespace ferry
