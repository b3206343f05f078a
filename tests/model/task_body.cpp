#include "model/task_body.hpp"

#include "support/gate.hpp"
#include "support/handles.hpp"

#include <thread>

namespace ferry::test::model {
namespace {

/// It blocks if there is no stream.
ferry_status make_copy(const Task::InnerCopy &copy, ferry_buffer *const *parts, uint8_t *raw,
                       ferry_stream *stream) {
  const Span &dst = copy.dst, &src = copy.src;
  const auto part = [&](const Span &span) { return parts[span.object.number]; };
  if (copy.raw == Copy::Raw::neither)
    return stream ? ferry_buffer_copy_async(part(dst), dst.offset, part(src), src.offset, src.size, stream)
                  : ferry_buffer_copy(part(dst), dst.offset, part(src), src.offset, src.size);
  if (const Span &pointed = copy.raw == Copy::Raw::dst ? dst : src; pointed.object.kind == Kind::part) {
    void *base = nullptr;
    must(ferry_buffer_host_pointer(part(pointed), &base));
    raw = static_cast<uint8_t *>(base) + pointed.offset;
  }
  if (copy.raw == Copy::Raw::dst)
    return stream ? ferry_buffer_read_async(raw, part(src), src.offset, src.size, stream)
                  : ferry_buffer_read(raw, part(src), src.offset, src.size);
  return stream ? ferry_buffer_write_async(part(dst), dst.offset, raw, src.size, stream)
                : ferry_buffer_write(part(dst), dst.offset, raw, src.size);
}

} // namespace

ferry_status TaskBody::run(ferry_buffer *const *parts, std::vector<ferry_status> &returned) const {
  for (size_t index = 0; index < expected.size(); ++index) {
    const Task::InnerCopy &copy = task.copies[index];
    Stream stream;
    if (copy.queued && expected[index] == 0) {
      stream = make_stream(
          ferry_buffer_ctx(parts[(copy.raw == Copy::Raw::dst ? copy.src : copy.dst).object.number]));
      if (pause.count() != 0)
        call(stream, [time = pause](ferry_status) {
          std::this_thread::sleep_for(time);
          return FERRY_OK;
        });
    }
    const ferry_status status = returned.emplace_back(make_copy(copy, parts, pointers[index], stream));
    if (status != FERRY_OK && status != FERRY_ERR_READ_ONLY)
      return status;
  }
  return task.result;
}

} // namespace ferry::test::model
