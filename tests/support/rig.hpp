// What most tests start from.
#pragma once

#include "support/bytes.hpp"
#include "support/handles.hpp"

namespace ferry::test {

/// A private context with two streams and two zeroed device buffers. It waits for its work when it is
/// destroyed, so declare host memory that the work uses before it, and gates after it.
struct Rig {
  static constexpr size_t default_size = 4 * KiB;

  explicit Rig(const std::string &device, size_t buffer_size = default_size)
      : size(buffer_size), ctx(make_ctx(device)), stream(make_stream(ctx)), other(make_stream(ctx)),
        buffer(alloc(ctx, size, FERRY_BUFFER_ZERO)), spare(alloc(ctx, size, FERRY_BUFFER_ZERO)) {}
  ~Rig() { ferry_ctx_sync(ctx); }

  /// What either buffer holds after a fill with `value`.
  Bytes all(uint8_t value) const { return repeated({value}, size); }

  size_t size;
  Ctx ctx;
  Stream stream, other;
  Buffer buffer, spare;
};

} // namespace ferry::test
