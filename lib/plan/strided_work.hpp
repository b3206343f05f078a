// Carries out a strided copy by the method that was chosen for it.
#pragma once

#include "exec/strided_chunks.hpp"
#include "order/work.hpp"

namespace ferry {

/// A strided copy whose two sides share no byte.
struct StridedStep {
  enum class Method : uint8_t { cpu, boxes, kernel, staged };

  Method method;
  StridedEnd dst; ///< With Method::kernel, its kernels do it all.
  StridedEnd src;
  Part part; ///< Simplified.
};

/// Arrays that overlap take two steps, with a temporary array between. If that is on the host, its address
/// is null here, and it is allocated only while the work runs.
class StridedWork final : public WorkOf<StridedWork> {
public:
  using Steps = std::vector<StridedStep>;
  StridedWork(Steps steps, const Context &stream);

  void submit(driver::Queue &queue) override;
  void run(ferry_status status) override;
  [[nodiscard]] const char *name() const noexcept override { return "strided copy"; }
  void count(Tally &tally) const noexcept override;

private:
  void submit(const StridedStep &step, driver::Queue &queue);
  void run(StridedStep &step);

  Steps steps_;
};

} // namespace ferry
