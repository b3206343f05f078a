#include "exec/built_in.hpp"

#include "array/dtype.hpp"
#include "compiler/load.hpp"
#include "compiler/prelude.hpp"
#include "embedded/kernels.hpp"
#include "os/log.hpp"

namespace ferry {
namespace {

/// A backend whose language is not OpenCL C brings the kernels compiled.
driver::Source source_of(std::string_view name) {
  std::string text = concat(prelude(driver::Language::opencl), "#define KERNEL_", name, R"(
#define ferry_leading_zeros(bits) ((int)clz((ulong)(bits)))
enum { FERRY_BOOL = 1, FERRY_I8, FERRY_I16, FERRY_I32, FERRY_I64, FERRY_U8, FERRY_U16, FERRY_U32, FERRY_U64,
       FERRY_F16, FERRY_BF16, FERRY_F32, FERRY_F64, FERRY_C64, FERRY_C128 };
)");
  for (const auto &file : embedded::kernels)
    text += file.second;
  return {std::move(text), concat("ferry_", name), {}, false};
}

std::unique_ptr<driver::Function> make(const Context &context, std::string_view name) {
  driver::Toolchain &toolchain = context.session().toolchain();
  const std::string entry = concat("ferry_", name);
  const std::optional<driver::Binary> binary = toolchain.built_in(entry);
  auto function = binary ? load(context, toolchain, *binary)
                         : compile_and_load(context, toolchain, source_of(name), entry, true);
  if (std::min(function->limits.block, function->limits.threads[0]) < device::block_threads)
    fail(FERRY_ERR_UNSUPPORTED, "its blocks have fewer than ", int{device::block_threads}, " threads");
  return function;
}

} // namespace

driver::Function *built_in(Context &context, std::string_view name) {
  if (context.caps().host_kernels)
    return nullptr;
  const std::lock_guard lock(context.built_ins.mutex);
  auto &functions = context.built_ins.functions;
  if (const auto found = functions.find(name); found != functions.end())
    return found->second.get();
  std::unique_ptr<driver::Function> function;
  if (const Failure failure = attempt([&] { function = make(context, name); })) {
    if (failure.status() != FERRY_ERR_UNSUPPORTED && failure.status() != FERRY_ERR_COMPILE)
      failure.raise();
    log_debug("the built-in kernel ", name, " cannot run on ", context.info().name, ": ", failure.message());
  }
  return functions.emplace(name, std::move(function)).first->second.get();
}

driver::Argument pointer_argument(const driver::Address &address) noexcept {
  return {nullptr, 1, {nullptr, address.session, address.handle, address.handle ? 0 : address.offset}};
}

int64_t distance(const driver::Address &given, const driver::Address &address) {
  const driver::Address base = pointer_argument(given).address;
  return static_cast<int64_t>(address.handle == base.handle ? address.offset - base.offset
                                                            : number_of(address) - number_of(base));
}

// An object starts at a multiple of the size of any type.
uint64_t number_of(const driver::Address &address) {
  return reaches_all(address) ? reinterpret_cast<uintptr_t>(address.session->native_pointer(address))
                              : address.offset;
}

void launch_built_in(driver::Queue &queue, driver::Function &function, uint64_t threads,
                     std::initializer_list<driver::Argument> arguments) {
  const driver::Grid grid{{(threads - 1) / device::block_threads + 1, 1, 1}, {device::block_threads, 1, 1}};
  queue.launch(function, grid, arguments);
}

} // namespace ferry
