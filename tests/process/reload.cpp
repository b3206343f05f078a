// Usage: ferry_process_reload LIBRARY DEVICE
// Closes the library while it has work queued, and opens it again. This program does not link to it, or
// dlclose() would have nothing to do.
#include "library.hpp"

#include <cstdio>
#include <latch>
#include <string>
#include <vector>

namespace {

struct Latches {
  std::latch closed{1}, ran{1};
};

ferry_status wait_for_close(void *latches, ferry_status) {
  static_cast<Latches *>(latches)->closed.wait();
  return FERRY_OK;
}

ferry_status report(void *latches, ferry_status) {
  static_cast<Latches *>(latches)->ran.count_down();
  return FERRY_OK;
}

/// Queues a held fill and a read of it, releases every handle, and closes the library.
void queue_and_close(const char *path, const char *device, uint8_t value, std::vector<uint8_t> &result,
                     Latches &latches) {
  const Library library(path);
  ferry_ctx *ctx = nullptr;
  ferry_stream *stream = nullptr;
  ferry_buffer *buffer = nullptr;
  MUST(library, ferry_ctx_make, device, 0, &ctx);
  MUST(library, ferry_stream_make, ctx, 0, &stream);
  MUST(library, ferry_buffer_alloc, ctx, result.size(), 0, &buffer);
  MUST(library, ferry_stream_call, stream, wait_for_close, &latches, nullptr, 0);
  MUST(library, ferry_buffer_fill_async, buffer, 0, result.size(), &value, 1, stream);
  MUST(library, ferry_buffer_read_async, result.data(), buffer, 0, result.size(), stream);
  MUST(library, ferry_stream_call, stream, report, &latches, nullptr, 0);
  CALL(library, ferry_buffer_release, buffer);
  CALL(library, ferry_stream_release, stream);
  CALL(library, ferry_ctx_release, ctx);
}

} // namespace

int main(int argc, char **argv) try {
  if (argc != 3)
    throw std::runtime_error("usage: ferry_process_reload LIBRARY DEVICE");
  static Latches rounds[3]; // Static, since a host function may still be inside count_down().
  uint8_t value = 0;
  for (Latches &latches : rounds) {
    std::vector<uint8_t> result(1 << 20);
    queue_and_close(argv[1], argv[2], ++value, result, latches);
    latches.closed.count_down();
    latches.ran.wait();
    if (result != std::vector<uint8_t>(result.size(), value))
      throw std::runtime_error("work that was queued before dlclose() left the wrong bytes");
  }
  return 0;
} catch (const std::exception &error) {
  std::printf("FAILED: %s\n", error.what());
  return 1;
}
