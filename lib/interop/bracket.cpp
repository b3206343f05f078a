#include "interop/bracket.hpp"

#include "objects/context.hpp"
#include "order/caller.hpp"
#include "support/scope_exit.hpp"

namespace ferry {
namespace {

Failure outcome_of(ferry_status result) noexcept {
  if (result == FERRY_OK)
    return {};
  Failure failure(result, "foreign work failed");
  attempt([&] {
    failure = {result, concat("foreign work failed: ferry_stream_end_native was given ", status_name(result),
                              " (", result, ")")};
  });
  return failure;
}

} // namespace

void open_bracket(Stream &stream, const Footprint &footprint) {
  driver::Session &session = stream.context().session();
  session.make_current();
  ScopeExit undo([&] { session.restore_current(); });
  stream.lane().begin_foreign(footprint.uses);
  undo.dismiss();
  stream.retain();
  this_caller.bracketed = &stream;
  this_caller.bracketed_in = process::epoch();
}

void close_bracket(Stream &stream, ferry_status result) {
  if (this_caller.bracketed != &stream)
    fail(FERRY_ERR_INVALID, "this thread has no bracket open on the stream; end one on the thread, and the ",
         "stream, that ferry_stream_begin_native was called with");
  // Its fence would become part of the graph. Any other failure must not keep the bracket open.
  if (const Failure failure = attempt([&] {
        if (stream.lane().exported())
          stream.lane().queue()->check_not_captured();
      });
      failure.status() == FERRY_ERR_UNSUPPORTED)
    failure.raise();
  const auto reference = Ref<Stream>::adopt(&stream);
  this_caller.bracketed = nullptr;
  stream.lane().end_foreign(outcome_of(result));
  stream.context().session().restore_current();
  stream.context().health().check();
}

} // namespace ferry
