#include "objects/stream.hpp"

#include "objects/context.hpp"
#include "support/scope_exit.hpp"

namespace ferry {
namespace {

class AdoptedStream final : public Stream, private Continuation {
public:
  AdoptedStream(Context &context, Lane &lane, Lane &owners, ReleaseFunction done) noexcept
      : Stream(context, lane, Kind::adopted), context_(context), owners_(owners), release_(done) {
    lane.share_with(owners, context.channels());
  }

private:
  void last_release() noexcept override {
    revoke();
    run();
  }

  // The lanes are closed first, since their fences may need the vendor's stream.
  void run() noexcept override {
    for (Lane *each : {&lane(), &owners_})
      if (suspend_until_finished(each->tail(), Workers::dispatchers()))
        return;
    for (Lane *each : {&lane(), &owners_})
      context_->abandon_lane(*each);
    const ReleaseFunction done = release_;
    const Ref<Context> context = context_;
    delete this;
    done.call();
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
  lane_.wait(lane_.tail().number);
  unusable.check();
  if (owners.pending())
    Timeline::of(owners).wait(owners.number);
  const Failure failure = lane_.failures().take();
  context_.health().check();
  failure.check();
}

} // namespace ferry
