#include "core/contexts.hpp"

#include "support/log.hpp"
#include "support/scope_exit.hpp"

namespace ferry::contexts {
namespace {

struct Sharing {
  std::mutex opening; // Held across the vendor's calls, so that a device gets one context.
  Context *context = nullptr;
};

struct Table {
  std::mutex mutex;
  List<Context> open;
  std::map<const ferry_device_info *, Sharing> shared;
};
constinit process::Global<Table> table;

Ref<Context> make(const driver::Device &device, bool exclusive, bool is_private) {
  auto context = make_ref<Context>(device, exclusive, is_private);
  log_debug("opened a ", is_private ? "private" : "shared", " context on ", device.info->name, ": ",
            device.info->model);
  const std::lock_guard lock(table->mutex);
  table->open.push_back(*context);
  return context;
}

Ref<Context> open_shared(const driver::Device &device) {
  std::unique_lock lock(table->mutex);
  Sharing &sharing = table->shared[device.info];
  lock.unlock();
  const std::lock_guard opening(sharing.opening);
  lock.lock();
  const bool lost = sharing.context && sharing.context->health().lost();
  if (sharing.context && !lost && sharing.context->try_retain())
    return Ref<Context>::adopt(sharing.context);
  lock.unlock();

  // The vendor's own shared context stays broken for as long as anyone holds it.
  Ref<Context> context;
  if (!lost)
    if (const Failure failure = attempt([&] { context = make(device, false, false); });
        failure.status() != FERRY_ERR_DEVICE_LOST)
      failure.check();
  if (!context)
    context = make(device, true, false);
  lock.lock();
  sharing.context = context.get();
  return context;
}

} // namespace

Ref<Context> open(const char *device, bool is_private) {
  settings().problem.check();
  // What releases need is allocated now, since they cannot fail.
  prepare_continuations();
  *table;
  const driver::Device found = driver::find_device(device);
  return is_private ? make(found, true, true) : open_shared(found);
}

void forget(Context &context) noexcept {
  const std::lock_guard lock(table->mutex);
  table->open.remove(context);
  if (const auto entry = table->shared.find(context.device());
      entry != table->shared.end() && entry->second.context == &context)
    entry->second.context = nullptr;
}

void for_each(const std::function<void(Context &)> &visit) {
  std::vector<Context *> held;
  const ScopeExit let_go([&] {
    for (Context *context : held)
      context->let_go();
  });
  {
    const std::lock_guard lock(table->mutex);
    for (Context &context : table->open)
      held.emplace_back(&context)->hold();
  }
  for (Context *context : held)
    visit(*context);
}

bool quiet(const std::function<bool(const driver::Session &)> &counts) noexcept {
  const std::lock_guard lock(table->mutex);
  for (Context &context : table->open)
    if (counts(context.session()) && !context.quiet())
      return false;
  return true;
}

bool quiet(const driver::Session &session) noexcept {
  return !session.caps().can_pin ||
         quiet([&](const driver::Session &other) { return other.pin_domain() == session.pin_domain(); });
}

} // namespace ferry::contexts
