// The pool and the memory limit. A limit of one block is what shows that a block is reused.
#include "conformance/fixtures.hpp"
#include "support/checks.hpp"

using namespace ferry::test;

namespace {

constexpr size_t block = MiB;

/// A private context that holds no memory yet, and may hold `limit` bytes.
struct Limited {
  Limited(const std::string &device, size_t limit)
      : ctx(make_ctx(device)), stream(make_stream(ctx)), other(make_stream(ctx)) {
    must(ferry_ctx_set_memory_limit(ctx, limit));
  }

  ferry_status try_alloc(size_t size, uint32_t flags = 0) const {
    return ferry_buffer_alloc(ctx, size, flags, Buffer().out());
  }

  Ctx ctx;
  Stream stream, other;
};

} // namespace

TEST_CASE("past the limit, the message has the sizes asked for, in use and cached", "[pool]") {
  FOR_EACH_DEVICE();
  const Limited pool(device, 8 * MiB);
  const Buffer live = alloc(pool.ctx, 4 * MiB);
  const Gate gate(pool.stream);
  fill(alloc(pool.ctx, 2 * MiB), 1, pool.stream);
  CHECK_STATUS(pool.try_alloc(3 * MiB + 1), FERRY_ERR_OUT_OF_MEMORY);
  for (const size_t size : {3 * MiB + 1, 4 * MiB, 2 * MiB})
    CHECK_LAST_ERROR(std::to_string(size));
  CHECK_OK(pool.try_alloc(2 * MiB));
}

TEST_CASE("a size that no device has is out of memory, and does no harm", "[pool]") {
  FOR_EACH_DEVICE();
  const Limited pool(device, 0);
  for (const size_t size : {SIZE_MAX, SIZE_MAX - 4096, SIZE_MAX / 2 + 1, size_t{1} << 50})
    for (const uint32_t flags : {0U, uint32_t{FERRY_BUFFER_PINNED}}) {
      CHECK_STATUS(pool.try_alloc(size, flags), FERRY_ERR_OUT_OF_MEMORY);
      CHECK_LAST_ERROR(std::to_string(size));
    }
  CHECK_BYTES(download(alloc(pool.ctx, 100, FERRY_BUFFER_ZERO)), Bytes(100));
}

TEST_CASE("the limit spares live buffers, pinned memory and other contexts, and 0 removes it", "[pool]") {
  FOR_EACH_DEVICE();
  const Limited pool(device, 0), neighbour(device, 0);
  const Buffer live = make_buffer(pool.ctx, Kind::device, pattern(2 * block));
  CHECK_OK(pool.try_alloc(block)); // Now cached.
  CHECK_OK(ferry_ctx_set_memory_limit(pool.ctx, block));
  CHECK_STATUS(pool.try_alloc(block), FERRY_ERR_OUT_OF_MEMORY);
  CHECK_STATUS(ferry_buffer_transfer(pool.ctx, live, 0, block, 0, nullptr, Buffer().out()),
               FERRY_ERR_OUT_OF_MEMORY);
  CHECK_BYTES(download(live), pattern(2 * block));
  CHECK_OK(pool.try_alloc(2 * block, FERRY_BUFFER_PINNED));
  CHECK_OK(neighbour.try_alloc(2 * block));
  CHECK_OK(ferry_ctx_set_memory_limit(pool.ctx, 0));
  CHECK_OK(pool.try_alloc(2 * block));
}

TEST_CASE("rounding wastes at most an eighth of a block above 1 MiB", "[pool]") {
  FOR_EACH_DEVICE();
  const Limited pool(device, 0);
  for (const size_t size : {MiB + 1, MiB + MiB / 8 + 1, 2 * MiB - 1, 4 * MiB + 1, 6 * MiB + 1}) {
    CAPTURE(size);
    CHECK_OK(ferry_ctx_set_memory_limit(pool.ctx, size * 8 / 7));
    CHECK_OK(pool.try_alloc(size));
  }
}

TEST_CASE("a block of exactly 4 GiB is pooled, and reaches its last byte", "[pool][.full]") {
  FOR_EACH_DEVICE();
  constexpr size_t size = 4 * GiB; // 0, if it is cut to 32 bits.
  const Limited pool(device, size);
  if (!has_room(pool.ctx, size))
    return;
  Buffer buffer = alloc(pool.ctx, size);
  CHECK(ferry_buffer_size(buffer) == size);
  upload(buffer, {1}, size - 1);
  CHECK_BYTES(download(buffer, size - 1), Bytes{1});
  CHECK_STATUS(pool.try_alloc(1), FERRY_ERR_OUT_OF_MEMORY);

  Gate gate(pool.stream); // The block cannot be freed, and the limit leaves no room for another.
  fill(buffer, 2, pool.stream, size - 1);
  buffer.reset();
  buffer = alloc_async(pool.stream, size);
  fill(buffer, 3, pool.other, size - 1);
  gate.open();
  CHECK_BYTES(download(buffer, size - 1), Bytes{3});
}

TEST_CASE("at the limit, cached blocks make way, once their work has ended", "[pool]") {
  FOR_EACH_DEVICE();
  const Limited pool(device, 4 * block);
  const Buffer result = alloc(pool.ctx, 40, FERRY_BUFFER_PINNED);
  const Bytes values = pattern(40);
  for (size_t i = 0; i < values.size(); ++i) {
    const Buffer buffer = alloc(pool.ctx, (1 + i % 4) * block);
    fill(buffer, values[i], pool.stream);
    CHECK_OK(ferry_buffer_copy_async(result, i, buffer, block - 1, 1, pool.other));
  }
  CHECK_BYTES(download(result), values);
}

TEST_CASE("a view keeps its block out of the pool", "[pool]") {
  FOR_EACH_DEVICE();
  const Limited pool(device, block);
  Buffer part = view(alloc(pool.ctx, block), 1, 1);
  CHECK_STATUS(pool.try_alloc(block), FERRY_ERR_OUT_OF_MEMORY);
  part.reset();
  CHECK_OK(pool.try_alloc(block));
}

TEST_CASE("alloc hands out idle blocks, and alloc_async none that another stream holds", "[pool]") {
  FOR_EACH_DEVICE();
  const Limited pool(device, 0);
  for (const uint32_t flags : {0U, uint32_t{FERRY_BUFFER_PINNED}}) {
    CAPTURE(flags);
    Gate gate(pool.stream);
    fill(alloc(pool.ctx, block, flags), 1, pool.stream);
    const Buffer plain = alloc(pool.ctx, block, flags), ordered = alloc_async(pool.other, block, flags);
    upload(plain, pattern(block));
    upload(ordered, pattern(block));
    gate.open();
    CHECK_OK(ferry_stream_sync(pool.stream));
    CHECK_BYTES(download(plain), pattern(block));
    CHECK_BYTES(download(ordered), pattern(block));
  }
}

TEST_CASE("a busy block reused on its stream still makes other streams wait", "[pool]") {
  FOR_EACH_DEVICE();
  const Limited pool(device, block);
  const Buffer saved = alloc(pool.ctx, block, FERRY_BUFFER_PINNED);
  Buffer old = make_buffer(pool.ctx, Kind::device, pattern(block));
  Gate gate(pool.stream);
  copy_all(saved, old, pool.stream);
  old.reset();
  const Buffer heir = alloc_async(pool.stream, block);
  fill(heir, 2, pool.other);
  CHECK(is_held(pool.other));
  gate.open();
  CHECK_BYTES(download(saved), pattern(block));
  CHECK_BYTES(download(heir), Bytes(block, 2));
}

TEST_CASE("transfers on one stream share one block", "[pool][transfer]") {
  FOR_EACH_DEVICE();
  const Limited pool(device, block);
  const Rig far("host", 4 * block);
  upload(far.buffer, pattern(far.size));
  Gate gate(pool.stream);
  for (size_t at = 0; at < far.size; at += block) {
    Buffer piece;
    REQUIRE_OK(ferry_buffer_transfer(pool.ctx, far.buffer, at, block, 0, pool.stream, piece.out()));
    CHECK_OK(ferry_buffer_copy_async(far.spare, at, piece, 0, block, pool.stream));
  }
  gate.open();
  CHECK_BYTES(download(far.spare), pattern(far.size));
}

TEST_CASE("an allocation fails rather than wait for a host function, even indirectly", "[pool]") {
  FOR_EACH_DEVICE();
  const Limited pool(device, block);
  const Rig far("host", block);
  Buffer buffer = alloc(pool.ctx, block);
  Gate gate(far.stream, {arg(far.buffer, FERRY_OUT)});
  SECTION("its bytes are copied on the held stream") { copy_all(far.spare, buffer, far.stream); }
  SECTION("its stream waits for an event") {
    CHECK_OK(ferry_stream_wait(pool.stream, record(far.stream)));
    fill(buffer, 1, pool.stream);
  }
  SECTION("its source is two copies away") {
    copy_all(far.spare, far.buffer, far.other);
    copy_all(buffer, far.spare, pool.stream);
  }
  buffer.reset();
  CHECK_STATUS(pool.try_alloc(block), FERRY_ERR_OUT_OF_MEMORY);
  CHECK_STATUS(ferry_buffer_alloc_async(pool.ctx, block, 0, pool.other, buffer.out()),
               FERRY_ERR_OUT_OF_MEMORY);
  gate.open();
  CHECK_OK(ferry_ctx_sync(far.ctx));
  CHECK_OK(pool.try_alloc(block));
}

TEST_CASE("an allocation inside a host function does not wait for the work behind it", "[pool]") {
  FOR_EACH_DEVICE();
  const Limited pool(device, block);
  Gate gate(pool.stream);
  call(pool.stream, [&](ferry_status) { return pool.try_alloc(block); });
  fill(alloc(pool.ctx, block), 1, pool.stream);
  gate.open();
  CHECK_STATUS(ferry_stream_sync(pool.stream), FERRY_ERR_OUT_OF_MEMORY);
}

TEST_CASE("trim leaves live buffers and busy blocks alone", "[pool]") {
  FOR_EACH_DEVICE();
  const Rig rig(device, block);
  upload(rig.buffer, pattern(block));
  Gate gate(rig.stream);
  copy_all(rig.spare, make_buffer(rig.ctx, Kind::device, pattern(block, 2)), rig.stream);
  upload(alloc(rig.ctx, block), rig.all(1));
  CHECK_OK(ferry_ctx_trim(rig.ctx));
  upload(alloc(rig.ctx, block), rig.all(1));
  gate.open();
  CHECK_BYTES(download(rig.buffer), pattern(block));
  CHECK_BYTES(download(rig.spare), pattern(block, 2));
}
