#include "objects/kernel.hpp"

#include "compiler/load.hpp"
#include "dialect/translate.hpp"
#include "host/toolchain.hpp"
#include "os/float_mode.hpp"

namespace ferry {
namespace {

using Kind = driver::Parameter::Kind;

} // namespace

Ref<Kernel> Kernel::make(Context &context, SourceKind kind, driver::Source source) {
  const driver::Caps &caps = context.caps();
  if (caps.host_kernels && kind != SourceKind::portable)
    fail(FERRY_ERR_UNSUPPORTED, context.info().name, " runs kernels as the host's own code, and takes only ",
         "FERRY_SOURCE_PORTABLE");
  const DefaultFloatMode mode; // Constants are read and folded on this thread.
  driver::Toolchain &toolchain = caps.host_kernels ? host_toolchain() : context.session().toolchain();
  PreparedSource prepared;
  std::unique_ptr<driver::Function> function;
  if (kind == SourceKind::binary) {
    prepared.name = source.entry;
    function = load(context, toolchain, {std::move(source.text), source.entry, {}});
  } else {
    source.portable = kind == SourceKind::portable;
    prepared = prepare_source(context, toolchain, source);
    try {
      function =
          compile_and_load(context, toolchain, prepared.source, prepared.name, prepared.self_contained);
    } catch (const Error &error) {
      fail(error.status(), prepared.source.portable ? dialect::in_users_names(error.what()) : error.what());
    }
  }
  return Ref<Kernel>::adopt(new Kernel(context, std::move(function), prepared));
}

Kernel::Kernel(Context &context, std::unique_ptr<driver::Function> function, const PreparedSource &prepared)
    : Handle(type_tag), context_(context), function_(std::move(function)),
      allocation_(make_ref<Allocation>(context.id(), Ref(context.health()), false)), name_(prepared.name),
      portable_(prepared.source.portable), extras_(prepared.extras) {
  const driver::Signature &signature = function_->signature;
  if (!portable_ && !signature)
    return;
  const std::vector<driver::Parameter> &all = portable_ ? prepared.parameters : *signature;
  std::vector<Parameter> &own = parameters_.emplace();
  for (size_t index = 0; index < all.size(); ++index)
    if (all[index].kind != Kind::shared)
      own.push_back({all[index], index + (extras_.error_word ? 1 : 0)});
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
    context_->deferred_free().post(*this);
}

void Kernel::run() noexcept {
  if (!suspend_while_in_use())
    delete this;
}

bool Kernel::suspend_while_in_use() noexcept {
  for (Mark mark; (mark = allocation_->hazards.any_pending()).number != 0;)
    if (suspend_until_finished(mark, context_->deferred_free()))
      return true;
  return false;
}

} // namespace ferry
