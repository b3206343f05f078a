#include "core/stream.hpp"

#include "core/context.hpp"
#include "support/scope_exit.hpp"

namespace ferry {

Ref<Stream> Stream::make(Context &context) {
  Lane &lane = context.open_lane();
  ScopeExit undo([&] { context.abandon_lane(lane); });
  auto stream = Ref<Stream>::adopt(new Stream(context, lane, false));
  undo.dismiss();
  context.retain();
  return stream;
}

void Stream::last_release() noexcept {
  Context &context = context_;
  if (!is_default_) {
    context.abandon_lane(lane_);
    delete this;
  }
  context.release();
}

void Stream::sync() {
  lane_.wait(lane_.tail().number);
  const Failure failure = lane_.failures().take();
  context_.health().check();
  failure.check();
}

} // namespace ferry
