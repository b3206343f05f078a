#include "objects/contexts.hpp"

#include "driver/profiler.hpp"
#include "os/log.hpp"
#include "support/scope_exit.hpp"

namespace ferry::contexts {
namespace {

struct Sharing {
  std::mutex opening; // Held across the vendor's calls, so that a device gets one context.
  Context *context = nullptr;
};

struct ContextTable {
  std::mutex mutex;
  List<Context> open;
  std::map<const ferry_device_info *, Sharing> shared;
};
constinit process::Global<ContextTable> context_table;

using Kind = Context::Kind;

void prepare() {
  settings().problem.check();
  trace::start();
  driver::profiler::attach();
  // What releases need is allocated now, since they cannot fail.
  prepare_continuations();
  address_index::prepare();
  *context_table;
}

Sharing &sharing_of(const driver::Device &device) {
  const std::lock_guard lock(context_table->mutex);
  return context_table->shared[device.info];
}

/// A compiler that is running on a vendor's thread crashes if exit() destroys its static objects.
void outwait_late_compilers() noexcept {
  const auto late = [](const driver::Session &session) {
    return session.caps().compiles_late && session.engine->has_kernels;
  };
  poll_until([&] { return quiet(late); }, after(process::exit_timeout));
}

Ref<Context> make(const driver::Device &device, std::unique_ptr<driver::Session> session, Kind kind) {
  constexpr const char *kinds[] = {"a shared", "a private", "an adopted"};
  auto context = make_ref<Context>(device, std::move(session), kind);
  log_debug("opened ", kinds[static_cast<size_t>(kind)], " context on ", device.info->name, ": ",
            device.info->model);
  if (context->caps().compiles_late)
    process::before_exit(outwait_late_compilers);
  const std::lock_guard lock(context_table->mutex);
  context_table->open.push_back(*context);
  return context;
}

Ref<Context> open_shared(const driver::Device &device) {
  Sharing &sharing = sharing_of(device);
  const std::lock_guard opening(sharing.opening);
  std::unique_lock lock(context_table->mutex);
  const bool lost = sharing.context && sharing.context->health().lost();
  if (sharing.context && !lost && sharing.context->try_retain())
    return Ref<Context>::adopt(sharing.context);
  lock.unlock();

  // The vendor's own shared context stays broken for as long as anyone holds it.
  Ref<Context> context;
  if (!lost)
    if (const Failure failure = attempt([&] { context = make(device, device.open(false), Kind::shared); });
        failure.status() != FERRY_ERR_DEVICE_LOST)
      failure.check();
  if (!context)
    context = make(device, device.open(true), Kind::shared);
  lock.lock();
  sharing.context = context.get();
  return context;
}

Ref<Context> open_adopted(const driver::Device &device, driver::NativeContext native) {
  const std::lock_guard opening(sharing_of(device).opening);
  {
    const std::lock_guard lock(context_table->mutex);
    for (Context &context : context_table->open)
      if (&context.info() == device.info && context.session().native() == native && context.try_retain())
        return Ref<Context>::adopt(&context);
  }
  return make(device, device.adopt(native), Kind::adopted);
}

} // namespace

Ref<Context> open(const char *device, bool is_private) {
  prepare();
  const driver::Device found = driver::find_device(device);
  return is_private ? make(found, found.open(true), Kind::is_private) : open_shared(found);
}

Ref<Context> adopt(const driver::Loaded &backend, const driver::Origin &origin) {
  prepare();
  const driver::Device device{&backend, &backend.devices()[origin.ordinal]};
  Ref<Context> context = origin.shared ? open_shared(device) : open_adopted(device, origin.native);
  context->health().check();
  if (origin.native.context && context->session().native() != origin.native)
    fail(FERRY_ERR_DEVICE_LOST, "that context on ", device.info->name,
         " has been lost; release all that uses it, or start a new process");
  return context;
}

void forget(Context &context) noexcept {
  const std::lock_guard lock(context_table->mutex);
  context_table->open.remove(context);
  if (const auto entry = context_table->shared.find(&context.info());
      entry != context_table->shared.end() && entry->second.context == &context)
    entry->second.context = nullptr;
}

void for_each(const std::function<void(Context &)> &visit) {
  std::vector<Context *> held;
  const ScopeExit let_go([&] {
    for (Context *context : held)
      context->let_go();
  });
  {
    const std::lock_guard lock(context_table->mutex);
    for (Context &context : context_table->open)
      held.emplace_back(&context)->hold();
  }
  for (Context *context : held)
    visit(*context);
}

bool quiet(const std::function<bool(const driver::Session &)> &counts) noexcept {
  const std::lock_guard lock(context_table->mutex);
  for (Context &context : context_table->open)
    if (counts(context.session()) && !context.quiet())
      return false;
  return true;
}

bool quiet(const driver::Session &session) noexcept {
  return !session.caps().can_pin ||
         quiet([&](const driver::Session &other) { return other.pin_domain() == session.pin_domain(); });
}

} // namespace ferry::contexts
