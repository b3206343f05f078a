#include "core/wrap.hpp"

#include "core/contexts.hpp"
#include "core/host_map.hpp"
#include "core/pins.hpp"
#include "support/scope_exit.hpp"

namespace ferry {
namespace {

/// After its last release it stays tracked until its work has finished, so that a new wrap of the same
/// memory is ordered after that work.
class Wrap final : public Buffer, private Continuation {
public:
  Wrap(Context &context, std::byte *host, size_t size, uint32_t flags, ferry_release_fn done, void *user)
      : Buffer(context, nullptr, host, size, flags, true), owner_(context), range_(Range::at(host, size)),
        release_(done), user_(user) {
    if (size == 0)
      return;
    host_map::cover(range_, context.id());
    if ((flags & FERRY_BUFFER_PINNED) == 0 || !context.caps().can_pin)
      return;
    ScopeExit undo([&] { host_map::uncover(range_); });
    pin_.session = &context.session();
    pin_.wrap = this;
    pin_.range = range_;
    // Not every device can pin pages that are mapped read-only.
    pins::add(pin_, (flags & FERRY_BUFFER_READ_ONLY) != 0);
    undo.dismiss();
  }

private:
  void last_release() noexcept override {
    revoke();
    if (!pin_.session)
      owner_ = {};
    if (suspend_while_in_use())
      return;
    if (pin_.session && !contexts::quiet(*pin_.session))
      Workers::dispatchers().post(*this); // Unpinning can wait for the device.
    else
      end();
  }

  void run() noexcept override {
    if (!suspend_while_in_use())
      end();
  }

  // The marks are taken once: later work on an overlapping wrap is not this one's to wait for.
  bool suspend_while_in_use() noexcept {
    if (!std::exchange(uses_known_, true) && attempt([&] { collect_uses(); })) {
      uses_known_ = false;
      Workers::dispatchers().post(*this); // Out of memory: try again.
      return true;
    }
    for (; !uses_.empty(); uses_.truncate(&uses_.back()))
      if (suspend_until_finished(uses_.back(), Workers::dispatchers()))
        return true;
    return false;
  }

  void collect_uses() {
    Footprint footprint;
    if (!range_.empty())
      host_map::add_uses(range_, Access::write, 0, footprint);
    footprint.collect(uses_);
  }

  void end() noexcept {
    if (pin_.session)
      pins::remove(pin_);
    if (!range_.empty())
      host_map::uncover(range_);
    const ferry_release_fn done = release_;
    void *const user = user_;
    delete this;
    if (done)
      Workers::call_user(done, user);
  }

  Ref<Context> owner_;
  const Range range_;
  const ferry_release_fn release_;
  void *const user_;
  pins::Request pin_;
  Marks uses_;
  bool uses_known_ = false;
};

} // namespace

Ref<Buffer> wrap(Context &context, std::byte *host, size_t size, uint32_t flags, ferry_release_fn release,
                 void *user) {
  return make_ref<Wrap>(context, host, size, flags, release, user);
}

} // namespace ferry
