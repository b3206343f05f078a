#include "support/handles.hpp"

#include <stdexcept>

namespace ferry::test {
namespace {

/// Calls a function whose last parameter receives a new handle.
template <class Owner>
Owner made_by(auto function, auto... arguments) {
  Owner owner;
  must(function(arguments..., owner.out()));
  return owner;
}

} // namespace

void must(ferry_status status) {
  if (status != FERRY_OK)
    throw std::runtime_error(std::string(ferry_status_name(status)) + ": " + ferry_last_error());
}

Ctx make_ctx(const std::string &device, uint32_t flags) {
  return made_by<Ctx>(ferry_ctx_make, device.c_str(), flags);
}

Stream make_stream(ferry_ctx *ctx) { return made_by<Stream>(ferry_stream_make, ctx, 0U); }

Stream default_stream(ferry_ctx *ctx) { return made_by<Stream>(ferry_ctx_get_stream, ctx); }

Event record(ferry_stream *stream, uint32_t flags) {
  return made_by<Event>(ferry_stream_record, stream, flags);
}

Buffer alloc(ferry_ctx *ctx, size_t size, uint32_t flags) {
  return made_by<Buffer>(ferry_buffer_alloc, ctx, size, flags);
}

Buffer alloc_async(ferry_stream *stream, size_t size, uint32_t flags) {
  return made_by<Buffer>(ferry_buffer_alloc_async, ferry_stream_ctx(stream), size, flags, stream);
}

Buffer wrap(ferry_ctx *ctx, void *host, size_t size, uint32_t flags) {
  return made_by<Buffer>(ferry_buffer_wrap, ctx, host, size, flags, nullptr, nullptr);
}

Buffer view(ferry_buffer *buffer, size_t offset, size_t size, uint32_t flags) {
  return made_by<Buffer>(ferry_buffer_view, buffer, offset, size, flags);
}

bool overlaps(ferry_buffer *one, ferry_buffer *other) {
  int forwards = -1, backwards = -1;
  must(ferry_buffer_overlaps(one, other, &forwards));
  must(ferry_buffer_overlaps(other, one, &backwards));
  if (forwards != backwards)
    throw std::logic_error("ferry_buffer_overlaps depends on the order of its arguments");
  return forwards == 1;
}

size_t pending(ferry_stream *stream) {
  size_t count = 0;
  must(ferry_stream_pending(stream, &count));
  return count;
}

uint8_t *host_pointer(ferry_buffer *buffer) {
  void *pointer = nullptr;
  must(ferry_buffer_host_pointer(buffer, &pointer));
  return static_cast<uint8_t *>(pointer);
}

ferry_ctx_stats stats_of(ferry_ctx *ctx) {
  ferry_ctx_stats stats{};
  stats.struct_size = sizeof stats;
  must(ferry_ctx_get_stats(ctx, &stats));
  return stats;
}

std::string route(ferry_buffer *dst, ferry_buffer *src) {
  const char *name = "";
  must(ferry_buffer_route(dst, src, &name));
  return name;
}

ferry_arg arg(ferry_buffer *buffer, ferry_access access, size_t offset, size_t size) {
  return {FERRY_ARG_BUFFER, access, buffer, offset, size, 0};
}

} // namespace ferry::test
