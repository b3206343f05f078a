// Queues kernels.
#pragma once

#include "objects/kernel.hpp"
#include "plan/operation.hpp"

namespace ferry {

/// What the caller gave, checked as far as it can be without the kernel.
struct KernelArgument {
  enum class Kind : uint8_t { value, buffer, host };

  Kind kind;
  Access access;
  const Buffer *buffer; ///< Of the kernel's context.
  const void *data;     ///< If it is not a buffer.
  size_t offset;
  size_t size;

  [[nodiscard]] Place place() const noexcept { return buffer ? Place(*buffer, offset) : Place(data); }
};

/// One launch. It is given its arguments as they are checked, so that the usual ones are visited only once.
class LaunchPlanner {
public:
  LaunchPlanner(const Kernel &kernel, size_t count, Stream &stream)
      : kernel_(kernel), operation_(&stream),
        all_fit_(kernel.parameters() && kernel.parameters()->size() == count) {
    kernel.add_use(operation_.footprint);
    slots_.reserve(1 + 2 * count);
    if (kernel.extras().error_word)
      slots_.push_reserved({});
  }

  /// `parameter` is null if the kernel is not known to have one for it.
  void add(const KernelArgument &argument, size_t index, const Kernel::Parameter *parameter) {
    if (argument.kind == KernelArgument::Kind::value) {
      all_fit_ = all_fit_ && argument.size == parameter->value_size;
      return slots_.push_reserved({static_cast<const std::byte *>(argument.data), argument.size, {}});
    }
    const Buffer *const buffer = argument.buffer;
    const size_t offset = buffer ? buffer->address().offset + argument.offset : 0;
    if (!buffer || argument.size == 0 || !all_fit_ || !parameter->takes_memory || buffer->address().host ||
        (offset & (parameter->alignment - 1)) != 0) [[unlikely]]
      return add_unusual(KernelArgument(argument), index);
    slots_.push_reserved(
        {nullptr, argument.size, {nullptr, buffer->address().session, buffer->address().handle, offset}});
    buffer->add_use(argument.offset, argument.size, argument.access, operation_.footprint);
  }

  /// Whether every argument is known to fit its parameter, and can be used where it is.
  [[nodiscard]] bool all_fit() const noexcept { return all_fit_; }
  /// Otherwise, `doubtful` must be all the arguments again.
  void submit(const driver::Grid &grid, std::span<const KernelArgument> doubtful);

private:
  void add_unusual(const KernelArgument &argument, size_t index);
  void submit_with_extras(CommandOf<Launch> run, std::span<const KernelArgument> doubtful);

  const Kernel &kernel_;
  Operation operation_;
  bool all_fit_;
  SmallVector<driver::Argument, 24> slots_; // Hidden arguments too.
};

} // namespace ferry
