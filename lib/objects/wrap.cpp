#include "objects/wrap.hpp"

#include "objects/contexts.hpp"
#include "support/scope_exit.hpp"

namespace ferry {

Wrap::Wrap(Context &context, const driver::Address &at, size_t size, uint32_t flags, ReleaseFunction done)
    : Buffer(context, nullptr, at, size, flags, at.on_host()), owner_(context), context_id_(context.id()),
      release_(done), indexed_(size != 0) {
  if (!indexed_)
    return;
  address_index::add(index_entry());
  if ((flags & FERRY_BUFFER_PINNED) == 0 || !context.caps().can_pin)
    return;
  ScopeExit undo([&] { address_index::remove(index_entry()); });
  pin_.session = &context.session();
  pin_.wrap = this;
  pin_.range = all_bytes();
  pin_.read_only = (flags & FERRY_BUFFER_READ_ONLY) != 0;
  pins::add(pin_);
  undo.dismiss();
}

Wrap::Wrap(Context &context, TrackedBlock &block, size_t offset, size_t size, uint32_t flags,
           ReleaseFunction done, uint64_t origin)
    : Buffer(context, &block, block.address() + offset, size, flags, false, origin), owner_(context),
      context_id_(context.id()), release_(done), indexed_(origin != 0) {
  if (indexed_)
    address_index::add(index_entry());
}

address_index::Entry Wrap::index_entry() const noexcept {
  const bool read_only = (flags() & FERRY_BUFFER_READ_ONLY) != 0;
  return {.range = all_bytes(), .context = context_id_, .wrap = true, .read_only = read_only};
}

void Wrap::last_release() noexcept {
  revoke();
  if (indexed_) {
    address_index::remove(index_entry());
    address_index::expire_poison(all_bytes(), true);
  }
  if (pin_.session)
    pins::note_release(pin_);
  else if (wrapped()) // Work on device memory needs its context, whichever stream it is on.
    owner_ = {};
  retire_after_work(pin_.session ? owner_->deferred_free() : Workers::dispatchers());
}

Mark Wrap::unfinished_work() {
  return uses_.next([&](Footprint &footprint) {
    if (block())
      footprint.add(block()->allocation(), all_bytes(), Access::write, 0);
    else
      address_index::add_uses(all_bytes(), Access::write, 0, nullptr, footprint);
  });
}

bool Wrap::retire(bool may_block) noexcept {
  // Unpinning waits for the vendor's other work, if it has any.
  if (pin_.session && !((may_block || contexts::quiet(*pin_.session)) && pins::remove(pin_, may_block)))
    return false;
  if (indexed_ && release_.function) // The owner may now use the address for something else.
    address_index::expire_poison(all_bytes(), false);
  const ReleaseFunction done = release_;
  const std::optional<SignalMask> mask = releasers_mask;
  // The owner of device memory hears of that before it hears of the context.
  const Ref<Context> context = wrapped() ? Ref<Context>() : std::move(owner_);
  delete this;
  done.call(mask);
  return true;
}

} // namespace ferry
