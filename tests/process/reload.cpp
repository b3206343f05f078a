// Usage: ferry_process_reload LIBRARY DEVICE
// Closes the library while it has work queued, and opens it again. This program does not link to it, or
// dlclose() would have nothing to do.
#include <gpuferry/ferry.h>

#include <dlfcn.h>

#include <cstdio>
#include <latch>
#include <stdexcept>
#include <string>
#include <vector>

namespace {

/// One dlopen(), until it is destroyed.
class Library {
public:
  explicit Library(const char *path) : handle_(dlopen(path, RTLD_NOW)) {
    if (!handle_)
      throw std::runtime_error(dlerror());
  }
  ~Library() { dlclose(handle_); }

  template <class Function>
  Function *find(const char *name) const {
    void *symbol = dlsym(handle_, name);
    if (!symbol)
      throw std::runtime_error(dlerror());
    return reinterpret_cast<Function *>(symbol);
  }

  void check(ferry_status status) const {
    if (status != FERRY_OK)
      throw std::runtime_error(find<decltype(ferry_last_error)>("ferry_last_error")());
  }

private:
  void *handle_;
};

#define CALL(function, ...) library.find<decltype(function)>(#function)(__VA_ARGS__)
#define MUST(function, ...) library.check(CALL(function, __VA_ARGS__))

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
  MUST(ferry_ctx_make, device, 0, &ctx);
  MUST(ferry_stream_make, ctx, 0, &stream);
  MUST(ferry_buffer_alloc, ctx, result.size(), 0, &buffer);
  MUST(ferry_stream_call, stream, wait_for_close, &latches, nullptr, 0);
  MUST(ferry_buffer_fill_async, buffer, 0, result.size(), &value, 1, stream);
  MUST(ferry_buffer_read_async, result.data(), buffer, 0, result.size(), stream);
  MUST(ferry_stream_call, stream, report, &latches, nullptr, 0);
  CALL(ferry_buffer_release, buffer);
  CALL(ferry_stream_release, stream);
  CALL(ferry_ctx_release, ctx);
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
