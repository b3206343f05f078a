#include "api/checks.hpp"
#include "array/dtype.hpp"
#include "plan/launch_checks.hpp"

using namespace ferry;
using namespace ferry::api;

namespace {

/// No vendor takes more for all the parameters together.
constexpr size_t largest_value = 32 * KiB;

KernelArgument checked_argument(const ferry_arg &arg, size_t index, const Kernel &kernel,
                                const Kernel::Parameter *parameter) {
  using Kind = KernelArgument::Kind;
  Access access = checked_access(arg, index);
  // The kernel will not write it, so what is there must reach the kernel, and stay.
  if (access == Access::write && parameter && parameter->is_const && arg.kind != FERRY_ARG_VALUE)
    access = Access::read_write;
  if (arg.kind == FERRY_ARG_BUFFER) {
    const auto [buffer, size] = checked_range(arg, index, access, true);
    check_argument_context(buffer, index, kernel.context());
    return {Kind::buffer, access, &buffer, nullptr, arg.offset, size};
  }
  if (arg.kind != FERRY_ARG_VALUE && arg.kind != FERRY_ARG_HOST)
    fail(FERRY_ERR_INVALID, "args[", index, "].kind is ", arg.kind,
         "; it must be FERRY_ARG_VALUE, FERRY_ARG_BUFFER or FERRY_ARG_HOST");
  if (arg.offset != 0)
    fail(FERRY_ERR_INVALID, "args[", index, "].offset is ", arg.offset,
         "; it must be 0 unless it is a buffer");
  if (arg.kind == FERRY_ARG_HOST) {
    check_raw(arg.data, arg.size, concat("args[", index, "].data").c_str());
    return {Kind::host, access, nullptr, arg.data, 0, arg.size};
  }
  if (!arg.data)
    fail(FERRY_ERR_INVALID, "args[", index, "].data is NULL");
  if (arg.size == 0 || arg.size > largest_value)
    fail(FERRY_ERR_INVALID, "args[", index, "] is a value of ", arg.size,
         " bytes; give the size of its parameter");
  if (access == Access::write)
    fail(FERRY_ERR_INVALID, "args[", index, "] is a value, which cannot be FERRY_OUT; use FERRY_ARG_HOST");
  return {Kind::value, Access::read, nullptr, arg.data, 0, arg.size};
}

driver::Source checked_source(const ferry_kernel_source &given) {
  if (given.kind > FERRY_SOURCE_BINARY)
    fail(FERRY_ERR_INVALID, "source->kind is ", given.kind,
         "; it must be FERRY_SOURCE_PORTABLE, FERRY_SOURCE_NATIVE or FERRY_SOURCE_BINARY");
  check_given(given.data, "source->data");
  check_raw(given.data, given.size, "source->data");
  if (!given.entry || *given.entry == '\0')
    fail(FERRY_ERR_INVALID, "source->entry is ", given.entry ? "empty" : "NULL", "; give the kernel's name");
  const auto *text = static_cast<const char *>(given.data);
  driver::Source source{given.size == 0 ? std::string(text) : std::string(text, given.size), given.entry, {}};
  for (const char *const *option = given.options; option && *option; ++option)
    source.options.emplace_back(*option);
  if (given.kind == FERRY_SOURCE_BINARY && !source.options.empty())
    fail(FERRY_ERR_INVALID, "source->options has \"", source.options[0], "\", but a binary takes none");
  return source;
}

const std::vector<Kernel::Parameter> &described_parameters(const Kernel &kernel) {
  const auto &all = kernel.parameters();
  const auto unknown = [](const auto &each) { return each.kind == driver::Parameter::Kind::unknown; };
  if (!all || std::any_of(all->begin(), all->end(), unknown))
    fail(FERRY_ERR_UNSUPPORTED, "the code of the kernel \"", kernel.name(),
         "\" does not say what its parameters are; that of a portable kernel always does");
  return *all;
}

} // namespace

ferry_status ferry_kernel_make(ferry_ctx *ctx, const ferry_kernel_source *source, ferry_kernel **out) {
  return guard(__func__, [&] {
    const Result result(out);
    Context &context = unwrap(ctx, "ctx");
    const auto given = read_versioned(source, "source", offsetof(ferry_kernel_source, options));
    result.set(Kernel::make(context, static_cast<SourceKind>(given.kind), checked_source(given)));
  });
}

ferry_ctx *ferry_kernel_ctx(const ferry_kernel *kernel) {
  const Kernel *object = peek(kernel);
  return object ? to_handle<ferry_ctx>(&object->context()) : nullptr;
}

ferry_status ferry_kernel_get_max_threads(ferry_kernel *kernel, uint32_t *threads) {
  return guard(__func__, [&] {
    const Kernel &object = unwrap(kernel, "kernel");
    required(threads, "threads") = object.function().limits.block;
  });
}

ferry_status ferry_kernel_parameter_count(ferry_kernel *kernel, size_t *count) {
  return guard(__func__, [&] {
    const Kernel &object = unwrap(kernel, "kernel");
    size_t &result = required(count, "count");
    result = described_parameters(object).size();
  });
}

ferry_status ferry_kernel_get_parameter(ferry_kernel *kernel, size_t index, ferry_parameter_info *info) {
  return guard(__func__, [&] {
    const Kernel &object = unwrap(kernel, "kernel");
    const std::vector<Kernel::Parameter> &all = described_parameters(object);
    if (index >= all.size())
      fail(FERRY_ERR_RANGE, "index is ", index, ", but the kernel \"", object.name(), "\" has ", all.size(),
           all.size() == 1 ? " parameter" : " parameters");
    const Kernel::Parameter &parameter = all[index];
    ferry_parameter_info result{};
    copy_text(result.name, parameter.name);
    result.dtype = parameter.dtype;
    result.is_pointer = parameter.kind == driver::Parameter::Kind::memory ? 1 : 0;
    result.is_const = parameter.is_const ? 1 : 0;
    result.size = result.is_pointer != 0 ? 0 : parameter.size;
    write_versioned(info, result);
  });
}

ferry_status ferry_kernel_check_type(ferry_kernel *kernel, size_t index, ferry_dtype dtype, int is_array,
                                     const char *type_name) {
  return guard(__func__, [&] {
    const Kernel &object = unwrap(kernel, "kernel");
    if (dtype != 0 && !is_dtype(dtype))
      fail(FERRY_ERR_INVALID, "dtype is ", dtype, "; it must be 0 or a ferry_dtype");
    check_type(object, index, dtype, is_array != 0, type_name);
  });
}

[[gnu::flatten]] ferry_status ferry_kernel_launch(ferry_kernel *kernel, const ferry_grid *grid,
                                                  const ferry_arg *args, size_t count, ferry_stream *stream) {
  return guard(__func__, [&] {
    const Kernel &object = unwrap(kernel, "kernel");
    const auto given = read_versioned(grid, "grid", offsetof(ferry_grid, shared_bytes));
    check_array(args, count);
    const std::span<const Kernel::Parameter> known =
        object.parameters() ? *object.parameters() : std::span<const Kernel::Parameter>();
    const auto parameter = [&](size_t index) { return index < known.size() ? &known[index] : nullptr; };
    LaunchPlanner launch(object, count, stream_for(stream, object.context(), object.context()));
    for (size_t index = 0; index < count; ++index) {
      const Kernel::Parameter *const own = parameter(index);
      launch.add(checked_argument(args[index], index, object, own), index, own);
    }
    SmallVector<KernelArgument, 8> doubtful;
    for (size_t index = 0; index < count && !launch.all_fit(); ++index)
      doubtful.push_back(checked_argument(args[index], index, object, parameter(index)));
    launch.submit({std::to_array(given.blocks), std::to_array(given.threads), given.shared_bytes}, doubtful);
  });
}
