#include "kernel/kernel.hpp"

#include "compile/load.hpp"
#include "kernel/host_toolchain.hpp"
#include "kernel/spelling.hpp"

namespace ferry {
namespace {

using Kind = driver::Parameter::Kind;

} // namespace

Ref<Kernel> Kernel::make(Context &context, SourceKind kind, driver::Source source) {
  const driver::Caps &caps = context.caps();
  if (caps.host_kernels && kind != SourceKind::portable)
    fail(FERRY_ERR_UNSUPPORTED, context.info().name, " runs kernels as the host's own code, and takes only ",
         "FERRY_SOURCE_PORTABLE");
  driver::Toolchain &toolchain = caps.host_kernels ? host_toolchain() : context.session().toolchain();
  PreparedSource prepared;
  std::unique_ptr<driver::Function> function;
  if (kind == SourceKind::binary) {
    prepared.name = source.entry;
    function = load(context, toolchain, {std::move(source.text), source.entry, {}});
  } else {
    source.portable = kind == SourceKind::portable;
    prepared = prepare_source(std::move(source), toolchain.language(), caps.argument_alignment > 1);
    try {
      function =
          compile_and_load(context, toolchain, prepared.source, prepared.name, prepared.self_contained);
    } catch (const Error &error) {
      fail(error.status(), prepared.source.portable ? in_users_names(error.what()) : error.what());
    }
  }
  return Ref<Kernel>::adopt(new Kernel(context, std::move(function), prepared));
}

Kernel::Kernel(Context &context, std::unique_ptr<driver::Function> function, const PreparedSource &prepared)
    : Handle(type_tag), context_(context), function_(std::move(function)),
      record_(make_ref<Record>(context.id(), Ref(context.health()), false)), name_(prepared.name),
      portable_(prepared.source.portable), extras_(prepared.extras) {
  if (!function_->signature)
    return;
  const std::vector<driver::Parameter> &all = *function_->signature;
  std::vector<Parameter> &own = parameters_.emplace();
  const size_t hidden_last = extras_.offsets.size();
  for (size_t position = extras_.error_word ? 1 : 0; position + hidden_last < all.size(); ++position)
    if (all[position].kind != Kind::shared)
      own.push_back({all[position], position});

  const bool as_read = own.size() == prepared.kinds.size();
  if (!as_read && hidden_last != 0)
    fail(FERRY_ERR_COMPILE, "the kernel \"", name_, "\" seems to have ", prepared.kinds.size(),
         " parameters, but has ", own.size(), "; let no macro stand for parts of two");
  for (size_t index = 0; as_read && index < own.size(); ++index)
    if (own[index].kind == Kind::unknown)
      own[index].kind = prepared.kinds[index];
  for (const size_t index : extras_.offsets)
    own[index].has_offset = true;
}

// Unloading code may wait for all of its context's work.
void Kernel::last_release() noexcept {
  revoke();
  if (suspend_while_in_use())
    return;
  if (context_->caps().host_kernels || context_->quiet())
    delete this;
  else
    context_->janitor().post(*this);
}

void Kernel::run() noexcept {
  if (!suspend_while_in_use())
    delete this;
}

bool Kernel::suspend_while_in_use() noexcept {
  for (Mark mark; (mark = record_->tracker.any_pending()).number != 0;)
    if (suspend_until_finished(mark, context_->janitor()))
      return true;
  return false;
}

} // namespace ferry
