#include "api/checks.hpp"
#include "interop/adoption.hpp"
#include "interop/bracket.hpp"
#include "objects/contexts.hpp"
#include "os/settings.hpp"

using namespace ferry;
using namespace ferry::api;

namespace {

const driver::Loaded &backend_named(const char *name) {
  process::check_running();
  settings().problem.check();
  return driver::require(name);
}

Ref<Context> adopt_context(const char *name, driver::NativeContext native) {
  const driver::Loaded &backend = backend_named(name);
  return contexts::adopt(backend, backend.driver->origin_of(native));
}

} // namespace

ferry_status ferry_ctx_adopt_cuda(void *cu_context, ferry_release_fn release, void *user, ferry_ctx **out) {
  return guard(__func__, [&] {
    const Result result(out);
    check_given(cu_context, "cu_context");
    Ref<Context> context = adopt_context("cuda", {cu_context});
    context->on_close({release, user});
    result.set(std::move(context));
  });
}

ferry_status ferry_ctx_adopt_hsa(uint64_t agent, ferry_ctx **out) {
  return guard(__func__, [&] {
    const Result result(out);
    result.set(adopt_context("hsa", {reinterpret_cast<void *>(agent)}));
  });
}

ferry_status ferry_ctx_adopt_opencl(void *cl_context, void *cl_device, ferry_ctx **out) {
  return guard(__func__, [&] {
    const Result result(out);
    check_given(cl_context, "cl_context");
    result.set(adopt_context("opencl", {cl_context, cl_device}));
  });
}

ferry_status ferry_ctx_of_cuda_pointer(const void *pointer, ferry_ctx **out) {
  return guard(__func__, [&] {
    const Result result(out);
    check_given(pointer, "pointer");
    const driver::Loaded &backend = backend_named("cuda");
    result.set(contexts::adopt(backend, backend.driver->origin_of_pointer(pointer)));
  });
}

int ferry_ctx_is_cuda_primary(const ferry_ctx *ctx) {
  const Context *context = peek(ctx);
  return context && context->session().is_primary() ? 1 : 0;
}

ferry_status ferry_stream_adopt(ferry_ctx *ctx, void *native, ferry_release_fn release, void *user,
                                ferry_stream **out) {
  return guard(__func__, [&] {
    const Result result(out);
    result.set(Stream::adopt(unwrap(ctx, "ctx"), native, {release, user}));
  });
}

ferry_status ferry_buffer_adopt(ferry_ctx *ctx, void *native, size_t size, uint32_t flags,
                                ferry_release_fn release, void *user, ferry_buffer **out) {
  return guard(__func__, [&] {
    const Result result(out);
    Context &context = unwrap(ctx, "ctx");
    if (context.caps().memory_objects)
      check_flags(flags, FERRY_BUFFER_READ_ONLY | FERRY_BUFFER_USM,
                  "FERRY_BUFFER_READ_ONLY and FERRY_BUFFER_USM");
    else
      check_flags(flags, FERRY_BUFFER_READ_ONLY,
                  "FERRY_BUFFER_READ_ONLY and, only on opencl, FERRY_BUFFER_USM");
    check_raw(native, size, "native");
    result.set(adopt_memory(context, native, size, flags, {release, user}));
  });
}

ferry_status ferry_ctx_native(ferry_ctx *ctx, void **native) {
  return guard(__func__, [&] {
    required(native, "native") = nullptr;
    const Context &context = unwrap(ctx, "ctx");
    *native = context.session().native().context;
    if (!*native)
      fail(FERRY_ERR_UNSUPPORTED, context.info().name, " has no context of a vendor's");
  });
}

ferry_status ferry_stream_native(ferry_stream *stream, void **native) {
  return guard(__func__, [&] {
    required(native, "native") = nullptr;
    const Stream &object = unwrap_any(stream, "stream");
    object.context().health().check();
    if (!object.lane().queue())
      fail(FERRY_ERR_UNSUPPORTED, object.context().info().name, " has no streams of the vendor's; there, do ",
           "the work and wait for it between ferry_stream_begin_native and ferry_stream_end_native");
    object.lane().note_exported();
    *native = object.lane().queue()->native();
  });
}

ferry_status ferry_buffer_native(ferry_buffer *buffer, void **native, size_t *offset) {
  return guard(__func__, [&] {
    required(native, "native") = nullptr;
    required(offset, "offset") = 0;
    const NativeMemory memory = lend(unwrap(buffer, "buffer"));
    *native = memory.handle;
    *offset = memory.offset;
  });
}

ferry_status ferry_buffer_bypass_pool(ferry_buffer *buffer) {
  return guard(__func__, [&] {
    if (TrackedBlock *block = unwrap(buffer, "buffer").block())
      block->mark_exported();
  });
}

ferry_status ferry_buffer_record(ferry_buffer *buffer, size_t offset, size_t size, ferry_access access,
                                 ferry_event **out) {
  return guard(__func__, [&] {
    const Result result(out);
    const Buffer &object = unwrap(buffer, "buffer");
    const Access wanted = to_access(access, "access");
    check_access(object, offset, size, wanted, "buffer");
    result.set(make_ref<Event>(object, offset, size, wanted));
  });
}

ferry_status ferry_stream_begin_native(ferry_stream *stream, const ferry_arg *args, size_t count) {
  return guard(__func__, [&] {
    Stream &object = unwrap(stream, "stream");
    check_array(args, count);
    Footprint footprint;
    for (size_t index = 0; index < count; ++index) {
      const BufferArgument argument = checked_buffer_argument(args[index], index, "foreign work");
      check_argument_context(*argument.buffer, index, object.context());
      argument.buffer->check_not_file("be used by foreign work");
      argument.add_use(footprint);
    }
    check_may_block();
    open_bracket(object, footprint);
  });
}

ferry_status ferry_stream_end_native(ferry_stream *stream, ferry_status result) {
  return guard(__func__, [&] { close_bracket(unwrap_any(stream, "stream"), result); });
}
