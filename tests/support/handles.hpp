// Owners for the library's handles, and calls that make them. They throw if the library refuses.
#pragma once

#include <gpuferry/ferry.h>

#include <string>
#include <utility>

namespace ferry::test {

/// Throws, with ferry_last_error(), unless `status` is FERRY_OK. Unlike Catch2's macros, any thread may
/// use it.
void must(ferry_status status);

/// One reference. It converts to the raw handle, so it can be passed straight to the C API.
template <class T, void (*Release)(T *)>
class Handle {
public:
  Handle() = default;
  Handle(Handle &&other) noexcept : raw_(std::exchange(other.raw_, nullptr)) {}
  Handle &operator=(Handle &&other) noexcept {
    Release(std::exchange(raw_, std::exchange(other.raw_, nullptr)));
    return *this;
  }
  ~Handle() { reset(); }

  operator T *() const { return raw_; }
  T *get() const { return raw_; }
  void reset() { Release(std::exchange(raw_, nullptr)); }

  /// Releases what it holds, and gives the place for a call's result.
  T **out() {
    reset();
    return &raw_;
  }

private:
  T *raw_ = nullptr;
};

using Ctx = Handle<ferry_ctx, ferry_ctx_release>;
using Stream = Handle<ferry_stream, ferry_stream_release>;
using Event = Handle<ferry_event, ferry_event_release>;
using Buffer = Handle<ferry_buffer, ferry_buffer_release>;

Ctx make_ctx(const std::string &device, uint32_t flags = FERRY_CTX_PRIVATE);
Stream make_stream(ferry_ctx *ctx);
Stream default_stream(ferry_ctx *ctx);
Event record(ferry_stream *stream, uint32_t flags = 0);
Buffer alloc(ferry_ctx *ctx, size_t size, uint32_t flags = 0);
Buffer alloc_async(ferry_stream *stream, size_t size, uint32_t flags = 0);
Buffer wrap(ferry_ctx *ctx, void *host, size_t size, uint32_t flags = 0);
Buffer view(ferry_buffer *buffer, size_t offset, size_t size, uint32_t flags = 0);

/// Throws if the answer depends on the order of the two.
bool overlaps(ferry_buffer *one, ferry_buffer *other);
size_t pending(ferry_stream *stream);
uint8_t *host_pointer(ferry_buffer *buffer);
ferry_ctx_stats stats_of(ferry_ctx *ctx);
std::string route(ferry_buffer *dst, ferry_buffer *src);

/// A buffer argument for ferry_stream_call().
ferry_arg arg(ferry_buffer *buffer, ferry_access access, size_t offset = 0, size_t size = FERRY_WHOLE);

} // namespace ferry::test
