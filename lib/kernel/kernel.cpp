#include "kernel/kernel.hpp"

#include "core/contexts.hpp"
#include "kernel/cache.hpp"
#include "kernel/host_toolchain.hpp"
#include "kernel/spelling.hpp"
#include "support/log.hpp"

#include <thread>

namespace ferry {
namespace {

using Kind = driver::Parameter::Kind;

std::unique_ptr<driver::Function> compile_and_load(driver::Toolchain &toolchain,
                                                   const PreparedSource &prepared, const char *device) {
  const driver::Source &source = prepared.source;
  const std::string key = kernel_cache::key(toolchain.identity(), source);
  if (const auto cached = prepared.self_contained ? kernel_cache::find(key) : nullptr) {
    try {
      log_debug("kernel ", prepared.name, " for ", device, ": found in the cache");
      return toolchain.load(*cached);
    } catch (const Error &error) {
      if (error.status() != FERRY_ERR_COMPILE) // Otherwise the vendor has changed in a way that no key shows.
        throw;
    }
  }
  log_debug("kernel ", prepared.name, " for ", device, ": compiling");
  const auto binary = std::make_shared<const driver::Binary>(toolchain.compile(source));
  std::unique_ptr<driver::Function> function = toolchain.load(*binary);
  if (prepared.self_contained)
    kernel_cache::store(key, binary);
  return function;
}

/// A vendor's compiler sets up its exit handlers when it first loads a kernel.
void note_exit_handlers(driver::Language language) noexcept {
  static constinit std::atomic<unsigned> seen{0};
  const unsigned bit = 1U << static_cast<unsigned>(language);
  if ((seen.fetch_or(bit) & bit) == 0)
    process::stop_first_at_exit();
}

/// Such a compiler crashes if exit() destroys its static objects while it runs.
void outwait_late_compilers() noexcept {
  using namespace std::chrono;
  const auto deadline = steady_clock::now() + seconds(5);
  while (!contexts::quiet([](const driver::Session &session) { return session.caps().compiles_late; }) &&
         steady_clock::now() < deadline)
    std::this_thread::sleep_for(milliseconds(1));
}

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
    function = toolchain.load({std::move(source.text), source.entry, {}});
  } else {
    source.portable = kind == SourceKind::portable;
    prepared = prepare_source(std::move(source), toolchain.language(), caps.argument_alignment > 1);
    try {
      function = compile_and_load(toolchain, prepared, context.info().name);
    } catch (const Error &error) {
      fail(error.status(), prepared.source.portable ? in_users_names(error.what()) : error.what());
    }
  }
  note_exit_handlers(toolchain.language());
  if (caps.compiles_late)
    process::before_exit(outwait_late_compilers);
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
