// Carries out a launch, with the copies around it.
#pragma once

#include "plan/copy_work.hpp"

namespace ferry {

struct LaunchPlan {
  LaunchPlan(Context &device, driver::Function &code, const driver::Grid &threads) noexcept
      : context(device), function(code), grid(threads) {}

  Context &context;
  driver::Function &function;
  driver::Grid grid;
  /// Hidden ones too. Values point to the caller's memory.
  SmallVector<driver::Argument, 12> arguments;
  /// The first argument is an error word. Host kernels get theirs when they run.
  bool error_word = false;
  std::string name;             ///< Set if there is an error word.
  const char *label = nullptr;  ///< The same name, which lasts only for the call.
  std::vector<CopyPlan> before; ///< To temporary device memory.
  std::vector<CopyPlan> after;  ///< From it.
};

class LaunchWork final : public Work {
public:
  /// The plan must live as long as this object, though not as long as its copy on the heap.
  explicit LaunchWork(const LaunchPlan &plan) noexcept;

  std::unique_ptr<Work> move_to_heap() override;
  void submit(driver::Queue &queue) override;
  void run(ferry_status status) override;
  [[nodiscard]] const char *name() const noexcept override { return plan_->label; }
  void count(Tally &tally) const noexcept override;

private:
  /// These return the error word.
  int32_t run_on_host() const;
  int32_t run_on_device();
  void submit_copies(const std::vector<CopyPlan> &copies, driver::Queue &queue);
  void submit_kernel(driver::Queue &queue);

  const LaunchPlan *plan_;
  std::unique_ptr<LaunchPlan> own_plan_;
  std::string own_values_;
};

} // namespace ferry
