// ferry_buffer_transfer().
#include "conformance/fixtures.hpp"
#include "support/checks.hpp"

using namespace ferry::test;

namespace {

Buffer transfer(ferry_ctx *ctx, ferry_buffer *src, size_t offset, size_t size, uint32_t flags,
                ferry_stream *stream) {
  Buffer result;
  must(ferry_buffer_transfer(ctx, src, offset, size, flags, stream, result.out()));
  return result;
}

/// Overwrites and releases the source, and reuses its block, while the transfer is still held.
void check_snapshot(const Rig &from, ferry_ctx *to, uint32_t flags, ferry_stream *stream) {
  const Bytes data = pattern(from.size);
  for (const Kind kind : all_kinds) {
    CAPTURE(kind);
    Buffer src = make_buffer(from.ctx, kind, data);
    Gate gate(stream);
    const Buffer result = transfer(to, src, 3, 1001, flags, stream);
    fill(src, 9, from.other);
    src.reset();
    const Buffer usurper = make_buffer(from.ctx, kind, from.all(8));
    gate.open();
    CHECK(ferry_buffer_ctx(result) == to);
    CHECK(ferry_buffer_flags(result) == 0);
    CHECK_BYTES(download(result), slice(data, 3, 1001));
  }
}

} // namespace

TEST_CASE("a transfer between contexts is a snapshot, on a stream of either", "[transfer]") {
  FOR_EACH_PAIR();
  const Rig a(pair.from), b(pair.to);
  check_snapshot(a, b.ctx, 0, a.stream);
  check_snapshot(a, b.ctx, FERRY_TRANSFER_MAY_SHARE, b.stream);
}

TEST_CASE("a transfer within a context is a snapshot unless it may share", "[transfer]") {
  FOR_EACH_DEVICE();
  const Rig rig(device);
  check_snapshot(rig, rig.ctx, 0, rig.stream);
  const Buffer whole = transfer(rig.ctx, rig.buffer, 0, rig.size, 0, rig.stream);
  upload(whole, rig.all(1));
  CHECK_BYTES(download(rig.buffer), rig.all(0));
}

TEST_CASE("a blocking write right after a transfer does not change its result", "[transfer]") {
  FOR_EACH_PAIR();
  const Rig a(pair.from, 2 * MiB + 1), b(pair.to);
  const Bytes data = pattern(a.size);
  upload(a.buffer, data);
  const Buffer result = transfer(b.ctx, a.buffer, 0, a.size, 0, nullptr);
  upload(a.buffer, Bytes(100), a.size - 100);
  CHECK_BYTES(download(result), data);
}

TEST_CASE("a transfer that may share copies nothing, at any offset", "[transfer]") {
  FOR_EACH_DEVICE();
  const Rig rig(device);
  const Gate gate(rig.stream);
  CHECK(transfer(rig.ctx, rig.buffer, 0, rig.size, FERRY_TRANSFER_MAY_SHARE, rig.stream).get() ==
        rig.buffer.get());
  for (const size_t offset : {0, 1, 128, 1001}) {
    CAPTURE(offset);
    const Buffer part = transfer(rig.ctx, rig.buffer, offset, 77, FERRY_TRANSFER_MAY_SHARE, rig.stream);
    upload(rig.buffer, pattern(rig.size));
    CHECK_BYTES(download(part), slice(pattern(rig.size), offset, 77));
    upload(part, Bytes(77, 1));
    CHECK_BYTES(download(rig.buffer), patched(pattern(rig.size), offset, Bytes(77, 1)));
  }
  CHECK(pending(rig.stream) == 1);
}

TEST_CASE("a share of a read-only buffer is read-only, and a copy of it is not", "[transfer]") {
  FOR_EACH_DEVICE();
  const Rig rig(device);
  const Buffer guarded = view(rig.buffer, 0, rig.size, FERRY_BUFFER_READ_ONLY);
  CHECK(ferry_buffer_flags(transfer(rig.ctx, guarded, 1, 9, FERRY_TRANSFER_MAY_SHARE, nullptr)) ==
        FERRY_BUFFER_READ_ONLY);
  CHECK(ferry_buffer_flags(transfer(rig.ctx, guarded, 1, 9, 0, nullptr)) == 0);
}

TEST_CASE("a transfer of no bytes makes an empty buffer and queues nothing", "[transfer]") {
  FOR_EACH_PAIR();
  const Rig a(pair.from), b(pair.to);
  const Gate gate(b.stream);
  const Buffer result = transfer(b.ctx, a.buffer, a.size, 0, 0, b.stream);
  CHECK(ferry_buffer_ctx(result) == b.ctx.get());
  CHECK(ferry_buffer_size(result) == 0);
  CHECK(pending(b.stream) == 1);
}

TEST_CASE("a chain of transfers passes through every device with no sync", "[transfer]") {
  const Bytes data = pattern(3 * MiB + 1);
  const Rig origin("host", data.size());
  upload(origin.buffer, data);
  Gate gate(origin.stream, {arg(origin.buffer, FERRY_INOUT)});
  Buffer current = view(origin.buffer, 0, data.size());
  for (int lap = 0; lap < 2; ++lap)
    for (const auto &device : devices())
      current = transfer(make_ctx(device), current, 0, data.size(), 0, nullptr);
  gate.open();
  CHECK_BYTES(download(current), data);
}
