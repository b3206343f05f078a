#include "objects/stream.hpp"

#include "objects/context.hpp"
#include "support/scope_exit.hpp"

namespace ferry {
namespace {

class AdoptedStream final : public Stream, private Retirement {
public:
  AdoptedStream(Context &context, Lane &lane, Lane &owners, ReleaseFunction done) noexcept
      : Stream(context, lane, Kind::adopted), context_(context), owners_(owners), release_(done) {
    lane.share_with(owners);
  }

private:
  void last_release() noexcept override {
    revoke();
    retire_after_work(Workers::dispatchers());
  }

  Mark unfinished_work() override {
    for (const Mark mark : {lane().tail(), owners_.tail()})
      if (mark.pending())
        return mark;
    return {};
  }

  // The lanes are closed first, since their fences may need the vendor's stream.
  bool retire(bool) noexcept override {
    for (Lane *each : {&lane(), &owners_})
      context_->abandon_lane(*each);
    const ReleaseFunction done = release_;
    const Ref<Context> context = context_;
    const std::optional<SignalMask> mask = releasers_mask;
    delete this;
    done.call(mask);
    return true;
  }

  const Ref<Context> context_;
  Lane &owners_;
  const ReleaseFunction release_;
};

} // namespace

Ref<Stream> Stream::make(Context &context) {
  Lane &lane = context.open_lane();
  ScopeExit undo([&] { context.abandon_lane(lane); });
  auto stream = Ref<Stream>::adopt(new Stream(context, lane, Kind::made));
  undo.dismiss();
  context.retain();
  return stream;
}

Ref<Stream> Stream::adopt(Context &context, void *native, ReleaseFunction release) {
  Lane &lane = context.open_lane(context.session().adopt_queue(native));
  ScopeExit undo([&] { context.abandon_lane(lane); });
  Lane &owners = context.open_lane(context.session().adopt_queue(native), "owner's work");
  ScopeExit undo_owners([&] { context.abandon_lane(owners); });
  auto stream = make_ref<AdoptedStream>(context, lane, owners, release);
  undo.dismiss();
  undo_owners.dismiss();
  return stream;
}

void Stream::last_release() noexcept {
  Context &context = context_;
  if (kind_ != Kind::is_default) {
    context.abandon_lane(lane_);
    delete this;
  }
  context.release();
}

void Stream::sync() {
  const Failure unusable = attempt([&] { check_not_captured(); });
  if (unusable.status() == FERRY_ERR_UNSUPPORTED)
    unusable.raise();
  // After any other failure, the library's own work is still waited for.
  const Mark owners = unusable ? Mark() : lane_.owners_tail();
  const Stretch covered = lane_.begin_sync();
  lane_.wait(covered.last);
  unusable.check();
  if (owners.pending())
    Timeline::of(owners).wait(owners.number);
  const Failure failure = lane_.failures().take(covered.last, false);
  address_index::acknowledge({&covered, 1});
  context_.health().check();
  failure.check();
}

} // namespace ferry
