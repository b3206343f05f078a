// Carries out a batch by the methods that were chosen for it.
#pragma once

#include "exec/batch_chunks.hpp"
#include "plan/copy_work.hpp"

namespace ferry {

/// Independent pieces that would each take the same route.
struct BatchStep {
  enum class Method : uint8_t {
    each,   ///< One copy after another, by that route.
    cpu,    ///< On host memory, or on device memory that has been mapped.
    kernel, ///< One launch of `dst.gather`.
    staged  ///< Packed together, through the ring. An end with no device is the CPU's, as for `cpu`.
  };

  CopyPlan model; ///< Of any piece, apart from its addresses and its size.
  Pieces pieces{};
  size_t bytes = 0;
  Method method = Method::each;
  BatchEnd dst{};
  BatchEnd src{};
  GatherEntries entries{};
};

struct BatchPlan {
  std::vector<BatchStep> steps;
  /// Takes the entries of all steps from pinned memory to the device. Its size is 0 if there are none.
  Piece table{};
};

class BatchWork final : public WorkOf<BatchWork> {
public:
  BatchWork(BatchPlan plan, Context &stream);

  void submit(driver::Queue &queue) override;
  void run(ferry_status status) override;
  [[nodiscard]] const char *name() const noexcept override { return "batch"; }
  void count(Tally &tally) const noexcept override;

private:
  void submit(const BatchStep &step, driver::Queue &queue);
  void run_with_cpu(BatchStep &step);
  /// Gives each piece's own work to `perform`.
  void for_each_copy(const BatchStep &step, auto perform);

  BatchPlan plan_;
};

} // namespace ferry
