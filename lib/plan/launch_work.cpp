#include "plan/launch_work.hpp"

#include "host/kernel.hpp"

namespace ferry {
namespace {

bool is_staged(const CopyPlan &copy) noexcept { return copy.route == Route::staged; }

Work::Kind work_kind_of(const LaunchPlan &plan) noexcept {
  const bool needs_host = plan.error_word || std::any_of(plan.before.begin(), plan.before.end(), is_staged) ||
                          std::any_of(plan.after.begin(), plan.after.end(), is_staged);
  return plan.context.caps().queued && !needs_host ? Work::Kind::native : Work::Kind::launch;
}

void run_staged(const std::vector<CopyPlan> &copies) {
  for (const CopyPlan &copy : copies)
    if (is_staged(copy))
      CopyWork(copy, nullptr).run(FERRY_OK);
}

void run_all(const std::vector<CopyPlan> &copies) {
  for (const CopyPlan &copy : copies)
    CopyWork(copy, nullptr).run(FERRY_OK);
}

} // namespace

LaunchWork::LaunchWork(const LaunchPlan &plan) noexcept
    : Work(work_kind_of(plan), unknown_length), plan_(&plan) {}

std::unique_ptr<Work> LaunchWork::move_to_heap() {
  auto plan = std::make_unique<LaunchPlan>(*plan_);
  auto work = std::make_unique<LaunchWork>(*plan);
  std::string &values = work->own_values_;
  for (const driver::Argument &argument : plan->arguments)
    if (argument.value)
      values.append(reinterpret_cast<const char *>(argument.value), argument.size);
  const auto *next = reinterpret_cast<const std::byte *>(values.data());
  for (driver::Argument &argument : plan->arguments)
    if (argument.value)
      argument.value = std::exchange(next, next + argument.size);
  work->own_plan_ = std::move(plan);
  return work;
}

void LaunchWork::count(Tally &tally) const noexcept {
  for (const auto *copies : {&plan_->before, &plan_->after})
    for (const CopyPlan &copy : *copies)
      tally.add_copy(copy.route, copy.size);
}

// Once any copy is queued it may use the caller's memory, so the call can no longer be refused.
void LaunchWork::submit_copies(const std::vector<CopyPlan> &copies, driver::Queue &queue) {
  for (const CopyPlan &copy : copies) {
    if (!is_staged(copy)) {
      queue.copy(copy.dst.address, copy.src.address, copy.size);
      started = true;
    }
  }
}

void LaunchWork::submit_kernel(driver::Queue &queue) {
  submit_copies(plan_->before, queue);
  queue.launch(plan_->function, plan_->grid, {plan_->arguments.begin(), plan_->arguments.size()});
  started = true;
}

void LaunchWork::submit(driver::Queue &queue) {
  submit_kernel(queue);
  submit_copies(plan_->after, queue);
}

void LaunchWork::run(ferry_status) {
  if (const int32_t code = plan_->context.caps().host_kernels ? run_on_host() : run_on_device())
    fail(FERRY_ERR_KERNEL, "the kernel \"", plan_->name, "\" on ", plan_->context.info().name,
         " called ferry_fail(", code, ")");
}

int32_t LaunchWork::run_on_host() const {
  int32_t code = 0;
  SmallVector<void *, 8> pointers;
  SmallVector<const void *, 8> values;
  pointers.reserve(plan_->arguments.size());
  for (const driver::Argument &argument : plan_->arguments) {
    const bool addressed = !argument.value && argument.size != 0;
    pointers.push_back(addressed ? plan_->context.session().host_address(argument.address) : nullptr);
    values.push_back(argument.value ? static_cast<const void *>(argument.value) : &pointers.back());
  }
  if (plan_->error_word)
    pointers[0] = &code;
  run_all(plan_->before);
  static_cast<const HostKernel &>(plan_->function).run(plan_->grid, values.begin());
  if (code == 0)
    run_all(plan_->after);
  return code;
}

int32_t LaunchWork::run_on_device() {
  run_staged(plan_->before);
  int32_t code = 0; // Before the channel, which drains when it is destroyed.
  auto *const code_bytes = reinterpret_cast<std::byte *>(&code);
  driver::Channel channel(plan_->context.channels());
  if (plan_->error_word) {
    const driver::Address &word = plan_->arguments.begin()->address;
    channel.queue().fill(word, sizeof code, code_bytes, 1);
    submit_kernel(channel.queue());
    channel.queue().copy({code_bytes}, word, sizeof code);
    channel.finish();
    if (code != 0 || plan_->after.empty())
      return code;
  } else {
    submit_kernel(channel.queue());
  }
  submit_copies(plan_->after, channel.queue());
  channel.finish();
  run_staged(plan_->after);
  return 0;
}

} // namespace ferry
