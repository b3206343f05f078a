// Usage: ferry_process_two_copies LIBRARY COPY
// Copies the library's file, loads both, and gives each the other's handles.
#include "library.hpp"

#include <cstdio>
#include <filesystem>
#include <string>

namespace {

/// One copy of the library, with a handle of each kind.
struct Instance {
  explicit Instance(const char *path) : library(path) {
    MUST(library, ferry_ctx_make, "host", 0, &ctx);
    MUST(library, ferry_stream_make, ctx, 0, &stream);
    MUST(library, ferry_buffer_alloc, ctx, 8, FERRY_BUFFER_ZERO, &buffer);
    MUST(library, ferry_stream_record, stream, 0, &event);
  }
  Instance(const Instance &) = delete;

  void release_with(const Library &releaser) const {
    CALL(releaser, ferry_event_release, event);
    CALL(releaser, ferry_buffer_release, buffer);
    CALL(releaser, ferry_stream_release, stream);
    CALL(releaser, ferry_ctx_release, ctx);
  }

  const Library library;
  ferry_ctx *ctx = nullptr;
  ferry_stream *stream = nullptr;
  ferry_buffer *buffer = nullptr;
  ferry_event *event = nullptr;
};

void check_refuses(const Instance &own, const Instance &other) {
  const Library &library = own.library;
  const auto refused = [&](ferry_status status, const std::string &argument) {
    const std::string message = library.find<decltype(ferry_last_error)>("ferry_last_error")();
    if (status != FERRY_ERR_INVALID ||
        message.find(argument + " belongs to another copy of libgpuferry") == std::string::npos)
      throw std::runtime_error("the other's " + argument + " gave " + std::to_string(status) + ": " +
                               message);
  };
  refused(CALL(library, ferry_ctx_sync, other.ctx), "ctx");
  refused(CALL(library, ferry_stream_sync, other.stream), "stream");
  refused(CALL(library, ferry_event_wait, other.event, 0), "event");
  refused(CALL(library, ferry_buffer_copy, own.buffer, 0, other.buffer, 0, 8), "src");
  refused(CALL(library, ferry_buffer_copy_async, own.buffer, 0, own.buffer, 4, 4, other.stream), "stream");
  if (CALL(library, ferry_buffer_size, other.buffer) != 0)
    throw std::runtime_error("a getter took the other's buffer");

  other.release_with(library); // It must do nothing.
  MUST(other.library, ferry_buffer_copy_async, other.buffer, 0, other.buffer, 4, 4, other.stream);
  MUST(other.library, ferry_event_wait, other.event, FERRY_FOREVER);
  MUST(other.library, ferry_ctx_sync, other.ctx);
}

} // namespace

int main(int argc, char **argv) try {
  if (argc != 3)
    throw std::runtime_error("usage: ferry_process_two_copies LIBRARY COPY");
  std::filesystem::copy_file(argv[1], argv[2], std::filesystem::copy_options::overwrite_existing);
  const Instance first(argv[1]), second(argv[2]);
  check_refuses(first, second);
  check_refuses(second, first);
  for (const Instance *each : {&first, &second})
    each->release_with(each->library);
  return 0;
} catch (const std::exception &error) {
  std::printf("FAILED: %s\n", error.what());
  return 1;
}
