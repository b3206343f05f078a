#include "plan/launch.hpp"

#include "plan/bounce_buffers.hpp"
#include "plan/fill.hpp"
#include "plan/launch_checks.hpp"

namespace ferry {
namespace {

using ArgumentKind = KernelArgument::Kind;

const std::byte *bytes_of(const void *data) noexcept { return static_cast<const std::byte *>(data); }

void use_host_argument(const KernelArgument &argument, size_t index, Operation &operation) {
  operation.use(argument.place(), argument.size, argument.access, concat("args[", index, "].data").c_str());
}

} // namespace

void launch(const Kernel &kernel, const driver::Grid &grid, std::span<const KernelArgument> arguments,
            Stream &stream) {
  check_arguments(kernel, arguments);
  if (!check_grid(kernel, grid))
    return;
  Context &context = kernel.context();
  const Extras &extras = kernel.extras();
  Operation operation(&stream);
  kernel.add_use(operation.footprint);

  const size_t first = extras.error_word ? 1 : 0;
  SmallVector<driver::Argument, 12> slots;
  slots.reserve(first + arguments.size() + extras.offsets.size());
  if (extras.error_word)
    slots.push_reserved({});
  bool may_bounce = false;
  for (size_t index = 0; index < arguments.size(); ++index) {
    const KernelArgument &argument = arguments[index];
    if (argument.kind == ArgumentKind::value || argument.size == 0) {
      slots.push_reserved({argument.size != 0 ? bytes_of(argument.data) : nullptr, argument.size, {}});
      continue;
    }
    if (argument.buffer)
      argument.buffer->add_use(argument.offset, argument.size, argument.access, operation.footprint);
    else
      use_host_argument(argument, index, operation);
    const driver::Address address = argument.place().address();
    const size_t alignment =
        kernel.parameters() ? (*kernel.parameters())[index].alignment : context.caps().argument_alignment;
    may_bounce = may_bounce || address.on_host() || (address.offset & (alignment - 1)) != 0;
    slots.push_reserved({nullptr, argument.size, address});
  }
  if (extras.error_word)
    slots[0] = {nullptr, sizeof(int32_t), operation.temporary(sizeof(int32_t)).address()};
  Bounces bounces;
  if (may_bounce)
    bounces = plan_bounces(kernel, arguments, std::span(slots).subspan(first), operation);

  SmallVector<uint64_t, 8> offsets;
  offsets.reserve(extras.offsets.size());
  for (const size_t index : extras.offsets) {
    driver::Argument &pointer = slots[first + index];
    offsets.push_reserved(pointer.address.handle ? std::exchange(pointer.address.offset, 0) : 0);
    pointer.size += offsets.back();
    slots.push_reserved({bytes_of(&offsets.back()), sizeof(uint64_t), {}});
  }

  const Command run{&context, Route::device, unknown_length, Launch{&kernel.function(), grid, slots}, false};
  if (!extras.error_word && bounces.before.empty() && bounces.after.empty())
    return operation.submit(kernel.name().c_str(), {&run, 1});
  std::vector<Command> commands = std::move(bounces.before);
  if (extras.error_word)
    commands.push_back(plan_fill(slots[0].address, sizeof(int32_t), std::array<std::byte, 1>()));
  commands.push_back(run);
  if (extras.error_word)
    commands.push_back(
        {nullptr, Route::host, 0, ErrorCheck{&context, slots[0].address, kernel.name()}, false});
  commands.insert(commands.end(), bounces.after.begin(), bounces.after.end());
  operation.submit(kernel.name().c_str(), commands);
}

} // namespace ferry
