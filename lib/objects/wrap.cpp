#include "objects/wrap.hpp"

#include "memory/address_index.hpp"
#include "memory/pins.hpp"
#include "objects/contexts.hpp"
#include "support/scope_exit.hpp"

namespace ferry {
namespace {

class Wrap final : public Buffer, private Continuation {
public:
  Wrap(Context &context, const driver::Address &at, size_t size, uint32_t flags, ReleaseFunction done,
       bool temporary)
      : Buffer(context, nullptr, at, size, flags, !at.session), owner_(context), release_(done) {
    cover_.range = wrapped() ? Range::at(at.host, size) : Range{at.offset, at.offset + size};
    if (size == 0)
      return;
    if (temporary)
      cover_.kind = address_index::CoverKind::temporary;
    else if ((flags & FERRY_BUFFER_READ_ONLY) != 0)
      cover_.kind = address_index::CoverKind::read_only;
    address_index::cover(cover_.range, context.id(), cover_.kind);
    if ((flags & FERRY_BUFFER_PINNED) == 0 || !context.caps().can_pin)
      return;
    ScopeExit undo([&] { address_index::uncover(cover_.range, cover_.kind); });
    pin_.session = &context.session();
    pin_.wrap = this;
    pin_.range = cover_.range;
    // Not every device can pin pages that are mapped read-only.
    pins::add(pin_, (flags & FERRY_BUFFER_READ_ONLY) != 0);
    undo.dismiss();
  }

private:
  void last_release() noexcept override {
    revoke();
    if (pin_.session)
      pins::note_release(pin_);
    else if (wrapped()) // Work on device memory needs its context, whichever stream it is on.
      owner_ = {};
    if (suspend_while_in_use())
      return;
    // Unpinning waits for the vendor's other work, if it has any.
    if (!pin_.session || (contexts::quiet(*pin_.session) && pins::remove(pin_, false)))
      end();
    else
      workers().post(*this);
  }

  void run() noexcept override {
    if (suspend_while_in_use())
      return;
    if (pin_.session)
      pins::remove(pin_, true);
    end();
  }

  Workers &workers() noexcept { return pin_.session ? owner_->deferred_free() : Workers::dispatchers(); }

  bool suspend_while_in_use() noexcept {
    if (cover_.range.empty())
      return false;
    if (!lingering_ && attempt([&] { address_index::linger(cover_); })) {
      workers().post(*this); // Out of memory: try again.
      return true;
    }
    lingering_ = true;
    for (; uses_finished_ < cover_.uses.size(); ++uses_finished_)
      if (suspend_until_finished(cover_.uses[uses_finished_], workers()))
        return true;
    address_index::uncover(cover_);
    return false;
  }

  void end() noexcept {
    const ReleaseFunction done = release_;
    // The owner of device memory hears of that before it hears of the context.
    const Ref<Context> context = wrapped() ? Ref<Context>() : std::move(owner_);
    delete this;
    done.call();
  }

  Ref<Context> owner_;
  const ReleaseFunction release_;
  pins::Request pin_;
  address_index::Lingering cover_;
  bool lingering_ = false;
  size_t uses_finished_ = 0;
};

} // namespace

Ref<Buffer> wrap(Context &context, std::byte *host, size_t size, uint32_t flags, ferry_release_fn release,
                 void *user) {
  return make_ref<Wrap>(context, driver::Address{host}, size, flags, ReleaseFunction{release, user}, false);
}

Ref<Buffer> wrap_device_memory(Context &context, const driver::Address &address, size_t size, uint32_t flags,
                               ReleaseFunction release) {
  return make_ref<Wrap>(context, address, size, flags, release, false);
}

Ref<Buffer> wrap_temporarily(Context &context, std::byte *host, size_t size) {
  return make_ref<Wrap>(context, driver::Address{host}, size, 0, ReleaseFunction(), true);
}

} // namespace ferry
