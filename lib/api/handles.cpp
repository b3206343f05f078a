#include "api/handles.hpp"

namespace ferry::api {
namespace {

const char *type_name(Tag tag) noexcept {
  return tag == Tag::context  ? "ferry_ctx"
         : tag == Tag::stream ? "ferry_stream"
         : tag == Tag::event  ? "ferry_event"
         : tag == Tag::buffer ? "ferry_buffer"
         : tag == Tag::kernel ? "ferry_kernel"
                              : nullptr;
}

void retain(const auto *handle) noexcept {
  if (auto *object = usable(handle))
    object->retain();
}

void release(const auto *handle) noexcept {
  const process::CancelDelay uncancelled;
  if (auto *object = usable(handle))
    object->release();
}

} // namespace

void fail_unusable(const void *handle, Tag expected, const char *name) {
  if (!handle)
    fail(FERRY_ERR_INVALID, name, " is NULL");
  const Tag tag = static_cast<const Handle *>(handle)->tag();
  if (tag != expected && type_name(tag))
    fail(FERRY_ERR_INVALID, name, " is a ", type_name(tag), ", not a ", type_name(expected));
  if (tag != expected)
    fail(FERRY_ERR_INVALID, name, " is not a ", type_name(expected), ", or has been released");
  if (!static_cast<const Handle *>(handle)->is_ours())
    fail(FERRY_ERR_INVALID, name, " belongs to another copy of libgpuferry in this process; link everything ",
         "that shares handles with the same one");
  process::check_running();
  fail(FERRY_ERR_FORKED, name, " belongs to the parent process, and cannot be used after fork(); start the ",
       "child with exec or spawn, or make a new \"host\" context");
}

} // namespace ferry::api

using namespace ferry::api;

void ferry_ctx_retain(ferry_ctx *ctx) { retain(ctx); }
void ferry_ctx_release(ferry_ctx *ctx) { release(ctx); }
void ferry_stream_retain(ferry_stream *stream) { retain(stream); }
void ferry_stream_release(ferry_stream *stream) { release(stream); }
void ferry_event_retain(ferry_event *event) { retain(event); }
void ferry_event_release(ferry_event *event) { release(event); }
void ferry_buffer_retain(ferry_buffer *buffer) { retain(buffer); }
void ferry_buffer_release(ferry_buffer *buffer) { release(buffer); }
void ferry_kernel_retain(ferry_kernel *kernel) { retain(kernel); }
void ferry_kernel_release(ferry_kernel *kernel) { release(kernel); }
