#include "plan/launch.hpp"

#include "objects/wrap.hpp"
#include "plan/bounce_buffers.hpp"
#include "plan/launch_checks.hpp"

namespace ferry {
namespace {

using ArgumentKind = KernelArgument::Kind;

std::byte *bytes_of(const void *data) noexcept { return static_cast<std::byte *>(const_cast<void *>(data)); }

driver::Argument as_given(const KernelArgument &argument) noexcept {
  if (argument.kind == ArgumentKind::value)
    return {bytes_of(argument.data), argument.size, {}};
  if (argument.size == 0)
    return {};
  return {nullptr, argument.size,
          argument.buffer ? argument.buffer->address() + argument.offset
                          : driver::Address{bytes_of(argument.data)}};
}

} // namespace

void launch(const Kernel &kernel, const driver::Grid &grid, std::span<const KernelArgument> arguments,
            Stream &stream) {
  check_arguments(kernel, arguments);
  if (!check_grid(kernel, grid))
    return;
  Context &context = kernel.context();
  const bool on_host = context.caps().host_kernels;
  const Extras &extras = kernel.extras();
  Footprint footprint(&stream.lane().failures().raw_poison());
  kernel.add_use(footprint);
  LaunchPlan plan(context, kernel.function(), grid);
  plan.label = kernel.name().c_str();

  Ref<Buffer> error_word;
  if (extras.error_word) {
    plan.error_word = true;
    plan.name = kernel.name();
    if (!on_host)
      error_word = add_temporary(sizeof(int32_t), stream, footprint);
    plan.arguments.push_back(on_host ? driver::Argument()
                                     : driver::Argument{nullptr, sizeof(int32_t), error_word->address()});
  }
  const size_t first = plan.arguments.size();
  std::vector<Ref<Buffer>> wraps;
  for (const KernelArgument &argument : arguments) {
    plan.arguments.push_back(as_given(argument));
    if (argument.kind == ArgumentKind::value || argument.size == 0)
      continue;
    if (argument.kind == ArgumentKind::host)
      wraps.push_back(wrap_temporarily(context, bytes_of(argument.data), argument.size));
    (argument.buffer ? *argument.buffer : *wraps.back())
        .add_use(argument.offset, argument.size, argument.access, footprint);
  }
  const auto bounce_buffers = add_bounce_buffers(kernel, arguments, first, stream, plan, footprint);

  SmallVector<uint64_t, 8> offsets;
  for (const size_t index : extras.offsets) {
    driver::Argument &pointer = plan.arguments[first + index];
    offsets.push_back(pointer.address.handle ? std::exchange(pointer.address.offset, 0) : 0);
    pointer.size += offsets.back();
  }
  for (const uint64_t &offset : offsets)
    plan.arguments.push_back({bytes_of(&offset), sizeof offset, {}});

  LaunchWork work(plan);
  stream.lane().enqueue(work, footprint);
}

} // namespace ferry
