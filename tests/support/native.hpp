// Short ways to adopt objects and to bracket foreign work. They throw if the library refuses.
#pragma once

#include "support/gate.hpp"
#include "support/handles.hpp"

#include <atomic>

namespace ferry::test {

/// Counts the calls of a release function. It waits for those it is owed, so declare it before the handles.
class Releases {
public:
  Releases() = default;
  Releases(const Releases &) = delete;
  ~Releases() { come(); }

  static void function(void *user) { ++static_cast<Releases *>(user)->count; }
  /// The `user` for one more adoption.
  void *owe() {
    ++owed_;
    return this;
  }
  /// Waits until all have come. False if one does not, or comes twice.
  bool come() const {
    return eventually([this] { return count >= owed_; }) && count == owed_;
  }

  std::atomic<int> count = 0;

private:
  int owed_ = 0;
};

inline Buffer adopt(ferry_ctx *ctx, void *native, size_t size, uint32_t flags = 0,
                    Releases *releases = nullptr) {
  Buffer buffer;
  must(ferry_buffer_adopt(ctx, native, size, flags, releases ? Releases::function : nullptr, releases,
                          buffer.out()));
  if (releases)
    releases->owe();
  return buffer;
}

inline Stream adopt_stream(ferry_ctx *ctx, void *native, Releases *releases = nullptr) {
  Stream stream;
  must(ferry_stream_adopt(ctx, native, releases ? Releases::function : nullptr, releases, stream.out()));
  if (releases)
    releases->owe();
  return stream;
}

inline void *native_of(ferry_ctx *ctx) {
  void *native = nullptr;
  must(ferry_ctx_native(ctx, &native));
  return native;
}

inline void *native_of(ferry_stream *stream) {
  void *native = nullptr;
  must(ferry_stream_native(stream, &native));
  return native;
}

/// Without `offset`, the buffer must start where the handle does.
inline void *native_of(ferry_buffer *buffer, size_t *offset = nullptr) {
  void *native = nullptr;
  size_t start = 0;
  must(ferry_buffer_native(buffer, &native, offset ? offset : &start));
  return start == 0 ? native : nullptr;
}

inline Event record(ferry_buffer *buffer, ferry_access access, size_t offset, size_t size) {
  Event event;
  must(ferry_buffer_record(buffer, offset, size, access, event.out()));
  return event;
}

/// Open until it is ended or destroyed.
class Bracket {
public:
  Bracket(ferry_stream *stream, const std::vector<ferry_arg> &args) : stream_(stream) {
    must(ferry_stream_begin_native(stream, args.data(), args.size()));
  }
  Bracket(const Bracket &) = delete;
  ~Bracket() { end(); }

  ferry_status end(ferry_status result = FERRY_OK) {
    return stream_ ? ferry_stream_end_native(std::exchange(stream_, nullptr), result) : FERRY_OK;
  }

private:
  ferry_stream *stream_;
};

/// Whether the vendor has streams that can be adopted.
inline bool has_native_streams(const std::string &device) {
  return device.starts_with("cuda") || device.starts_with("opencl");
}

} // namespace ferry::test
