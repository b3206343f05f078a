#include "plan/launch.hpp"

#include "plan/bounce_buffers.hpp"
#include "plan/launch_checks.hpp"

namespace ferry {

[[gnu::noinline]] void LaunchPlanner::add_unusual(const KernelArgument &argument, size_t index) {
  all_fit_ = false;
  slots_.push_reserved(
      {nullptr, argument.size, argument.size != 0 ? argument.place().address() : driver::Address()});
  if (argument.size != 0)
    operation_.use(argument.place(), argument.size, argument.access,
                   argument.buffer ? nullptr : concat("args[", index, "].data").c_str());
}

[[gnu::flatten]] void LaunchPlanner::submit(const driver::Grid &grid,
                                            std::span<const KernelArgument> doubtful) {
  if (!all_fit_)
    check_arguments(kernel_, doubtful);
  if (!check_grid(kernel_, grid))
    return;
  const CommandOf<Launch> run{
      &kernel_.context(), Route::device, unknown_length, {&kernel_.function(), grid, slots_}, false};
  if (!all_fit_ || kernel_.extras().error_word || !kernel_.extras().offsets.empty())
    submit_with_extras(run, doubtful);
  else
    operation_.submit(kernel_.name().c_str(), run);
}

// Adds the hidden arguments, and the commands around the kernel.
[[gnu::noinline]] void LaunchPlanner::submit_with_extras(CommandOf<Launch> run,
                                                         std::span<const KernelArgument> doubtful) {
  const Extras &extras = kernel_.extras();
  const size_t first = extras.error_word ? 1 : 0;
  if (extras.error_word)
    slots_[0] = {nullptr, sizeof(int32_t), operation_.temporary(sizeof(int32_t)).address()};
  auto [commands, after] = !doubtful.empty()
                               ? plan_bounces(kernel_, doubtful, std::span(slots_).subspan(first), operation_)
                               : Bounces();
  SmallVector<uint64_t, 8> offsets;
  offsets.reserve(extras.offsets.size());
  for (const size_t index : extras.offsets) {
    driver::Argument &pointer = slots_[first + index];
    offsets.push_reserved(pointer.address.handle ? std::exchange(pointer.address.offset, 0) : 0);
    pointer.size += offsets.back();
    slots_.push_reserved({reinterpret_cast<const std::byte *>(&offsets.back()), sizeof(uint64_t), {}});
  }
  run.payload.arguments = slots_;
  if (!extras.error_word && commands.empty() && after.empty())
    return operation_.submit(kernel_.name().c_str(), run);
  if (extras.error_word)
    commands.push_back({run.engine, Route::device, sizeof(int32_t), Fill{slots_[0].address, 1, {}}, false});
  commands.push_back(run);
  if (extras.error_word)
    commands.push_back(
        {nullptr, Route::host, 0, ErrorCheck{run.engine, slots_[0].address, kernel_.name()}, false});
  commands.insert(commands.end(), after.begin(), after.end());
  operation_.submit(kernel_.name().c_str(), commands);
}

} // namespace ferry
