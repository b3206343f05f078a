#include "api/checks.hpp"
#include "interop/exports.hpp"
#include "objects/file_buffer.hpp"
#include "objects/wrap.hpp"
#include "plan/fill.hpp"
#include "plan/operation.hpp"

using namespace ferry;
using namespace ferry::api;

namespace {

Ref<Buffer> allocate(Context &context, size_t size, uint32_t flags, Stream *stream) {
  check_flags(flags, FERRY_BUFFER_PINNED | FERRY_BUFFER_ZERO | FERRY_BUFFER_SHAREABLE,
              "FERRY_BUFFER_PINNED, FERRY_BUFFER_ZERO and FERRY_BUFFER_SHAREABLE");
  const bool pinned = (flags & FERRY_BUFFER_PINNED) != 0;
  const bool shareable = (flags & FERRY_BUFFER_SHAREABLE) != 0;
  Ref<Buffer> buffer = shareable ? exports::allocate(context, size, pinned, callers_wait_policy())
                                 : Buffer::allocate(context, size, pinned, stream ? &stream->lane() : nullptr,
                                                    callers_wait_policy());
  if ((flags & FERRY_BUFFER_ZERO) != 0 && !(shareable && buffer->on_host()))
    zero(*buffer, stream);
  return buffer;
}

} // namespace

ferry_status ferry_buffer_alloc(ferry_ctx *ctx, size_t size, uint32_t flags, ferry_buffer **out) {
  return guard(__func__, [&] {
    const Result result(out);
    result.set(allocate(unwrap(ctx, "ctx"), size, flags, nullptr));
  });
}

ferry_status ferry_buffer_alloc_async(ferry_ctx *ctx, size_t size, uint32_t flags, ferry_stream *stream,
                                      ferry_buffer **out) {
  return guard(__func__, [&] {
    const Result result(out);
    Context &context = unwrap(ctx, "ctx");
    result.set(allocate(context, size, flags, &stream_for(stream, context, context)));
  });
}

ferry_status ferry_buffer_wrap(ferry_ctx *ctx, void *host, size_t size, uint32_t flags,
                               ferry_release_fn release, void *user, ferry_buffer **out) {
  return guard(__func__, [&] {
    const Result result(out);
    Context &context = unwrap(ctx, "ctx");
    check_flags(flags, FERRY_BUFFER_PINNED | FERRY_BUFFER_READ_ONLY,
                "FERRY_BUFFER_PINNED and FERRY_BUFFER_READ_ONLY");
    check_raw(host, size, "host");
    result.set(wrap(context, {static_cast<std::byte *>(host)}, size, flags, {release, user}));
  });
}

ferry_status ferry_buffer_wrap_file(ferry_ctx *ctx, int fd, uint64_t offset, uint64_t size, uint32_t flags,
                                    ferry_buffer **out) {
  return guard(__func__, [&] {
    const Result result(out);
    Context &context = unwrap(ctx, "ctx");
    check_flags(flags, FERRY_BUFFER_READ_ONLY, "FERRY_BUFFER_READ_ONLY");
    result.set(wrap_file(context, fd, offset, size, flags != 0));
  });
}

ferry_status ferry_buffer_flush_async(ferry_buffer *file, ferry_stream *stream) {
  return guard(__func__, [&] {
    const Buffer &buffer = unwrap(file, "file");
    if (!buffer.in_file())
      fail(FERRY_ERR_INVALID, "the buffer is memory, not a range of a file; see ferry_buffer_wrap_file");
    Operation operation(&stream_for(stream, buffer.context(), buffer.context()));
    if (buffer.size() == 0)
      return;
    operation.use({buffer, 0}, buffer.size(), Access::read, nullptr);
    operation.submit(
        "flush", std::array{Command{nullptr, Route::file, buffer.size(), Flush{buffer.address()}, false}});
  });
}

ferry_status ferry_buffer_view(ferry_buffer *buffer, size_t offset, size_t size, uint32_t flags,
                               ferry_buffer **out) {
  return guard(__func__, [&] {
    const Result result(out);
    Buffer &whole = unwrap(buffer, "buffer");
    check_flags(flags, FERRY_BUFFER_READ_ONLY, "FERRY_BUFFER_READ_ONLY");
    check_range(whole, offset, size, "buffer");
    result.set(whole.view(offset, size, flags));
  });
}

size_t ferry_buffer_size(const ferry_buffer *buffer) {
  const Buffer *object = peek(buffer);
  return object ? object->size() : 0;
}

uint32_t ferry_buffer_flags(const ferry_buffer *buffer) {
  const Buffer *object = peek(buffer);
  return object ? object->flags() : 0;
}

ferry_ctx *ferry_buffer_ctx(const ferry_buffer *buffer) {
  const Buffer *object = peek(buffer);
  return object ? to_handle<ferry_ctx>(&object->context()) : nullptr;
}

ferry_status ferry_buffer_overlaps(ferry_buffer *a, ferry_buffer *b, int *result) {
  return guard(__func__, [&] {
    required(result, "result") = 0;
    const Buffer &first = unwrap_any(a, "a");
    *result = first.overlaps(unwrap_any(b, "b")) ? 1 : 0;
  });
}

ferry_status ferry_buffer_host_pointer(ferry_buffer *buffer, void **out) {
  return guard(__func__, [&] {
    required(out, "out") = nullptr;
    *out = unwrap(buffer, "buffer").host_pointer();
  });
}

ferry_status ferry_buffer_sync(ferry_buffer *buffer, size_t offset, size_t size, ferry_access access) {
  return guard_wait(__func__, [&] {
    const Buffer &object = unwrap_any(buffer, "buffer");
    const Access wanted = to_access(access, "access");
    check_access(object, offset, size, wanted, "buffer");
    check_may_block();
    const trace::Waiting waiting("ferry_buffer_sync");
    object.sync(offset, size, wanted);
  });
}
