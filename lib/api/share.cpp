#include "api/checks.hpp"
#include "interop/exports.hpp"
#include "interop/imports.hpp"
#include "os/settings.hpp"

using namespace ferry;
using namespace ferry::api;

ferry_status ferry_buffer_export(ferry_buffer *buffer, ferry_ticket *out) {
  return guard(__func__, [&] {
    required(out, "out") = {};
    Buffer &object = unwrap(buffer, "buffer");
    const Ticket ticket = exports::describe(object);
    check_may_block();
    const trace::Waiting waiting("ferry_buffer_export");
    object.sync(0, object.size(), Access::read);
    *out = ticket.sealed(ferry_version());
  });
}

ferry_status ferry_buffer_import(ferry_ctx *ctx, const ferry_ticket *ticket, uint32_t flags,
                                 ferry_buffer **out) {
  return guard(__func__, [&] {
    const Result result(out);
    Context *const context = ctx ? &unwrap(ctx, "ctx") : nullptr;
    process::check_running();
    settings().problem.check();
    check_flags(flags, FERRY_BUFFER_PINNED | FERRY_BUFFER_READ_ONLY,
                "FERRY_BUFFER_PINNED and FERRY_BUFFER_READ_ONLY");
    result.set(import_memory(context, Ticket::unsealed(required(ticket, "ticket"), ferry_version()), flags));
  });
}
