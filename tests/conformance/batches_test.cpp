// Many copies as one operation.
#include "conformance/fixtures.hpp"
#include "support/checks.hpp"

#include <cstring>
#include <numeric>
#include <random>

using namespace ferry::test;

namespace {

ferry_status copy_batch(const std::vector<ferry_copy> &copies, ferry_stream *stream = nullptr) {
  return ferry_buffer_copy_batch_async(copies.data(), copies.size(), stream);
}

/// Buffers, and what a loop of memmove would leave in them.
class Mirror {
public:
  size_t add(ferry_ctx *ctx, Kind kind, size_t size) {
    bytes_.push_back(pattern(size, bytes_.size() + 1));
    buffers_.push_back(make_buffer(ctx, kind, bytes_.back()));
    return buffers_.size() - 1;
  }

  void copy(size_t dst, size_t dst_offset, size_t src, size_t src_offset, size_t size) {
    std::memmove(bytes_[dst].data() + dst_offset, bytes_[src].data() + src_offset, size);
    copies_.push_back({buffers_[dst], dst_offset, buffers_[src], src_offset, size});
  }

  void check(ferry_stream *stream = nullptr) {
    REQUIRE_OK(copy_batch(std::exchange(copies_, {}), stream));
    for (size_t index = 0; index < buffers_.size(); ++index) {
      CAPTURE(index);
      CHECK_BYTES(download(buffers_[index]), bytes_[index]);
    }
  }

private:
  std::vector<Bytes> bytes_;
  std::vector<Buffer> buffers_;
  std::vector<ferry_copy> copies_;
};

std::vector<size_t> shuffled(size_t count, std::mt19937_64 &random) {
  std::vector<size_t> numbers(count);
  std::iota(numbers.begin(), numbers.end(), 0);
  std::shuffle(numbers.begin(), numbers.end(), random);
  return numbers;
}

/// Most entries have a cell of their own on each side. In a `tangled` batch, some go anywhere.
void check_random_batch(ferry_ctx *dst, ferry_ctx *src, uint64_t seed) {
  CAPTURE(seed);
  std::mt19937_64 random(seed);
  const size_t cell = size_t{16} << random() % 7, cells = 2 + random() % 60, size = cell * cells;
  const size_t each_side = 1 + random() % 2 * 2, unit = size_t{1} << random() % 5;
  const bool mixed = random() % 3 == 0, tangled = random() % 2 == 0;
  Mirror mirror;
  for (size_t index = 0; index < 2 * each_side; ++index)
    mirror.add(index < each_side ? dst : src, mixed ? all_kinds[random() % 4] : Kind::device, size);
  const std::vector<size_t> to = shuffled(cells, random), from = shuffled(cells, random);
  const auto up_to = [&](size_t most) { return random() % (most + 1) / unit * unit; };
  for (size_t index = 0; index < cells; ++index) {
    const size_t written = random() % each_side, read = each_side + random() % each_side;
    const size_t bytes = random() % 2 == 0 ? cell : up_to(cell);
    if (tangled && random() % 8 == 0) {
      const size_t any = up_to(size / 2), at = up_to(size - any);
      mirror.copy(written, at, dst == src ? random() % (2 * each_side) : read, up_to(size - any), any);
    } else {
      const size_t at = to[index] * cell + up_to(cell - bytes);
      mirror.copy(written, at, read, (seed % 4 == 0 ? to : from)[index] * cell, bytes);
    }
  }
  mirror.check(default_stream(random() % 2 == 0 ? dst : src));
}

void check_random_batches(uint64_t seed, size_t each_pair) {
  for_each_context_pair([&](ferry_ctx *dst, ferry_ctx *src) {
    for (const uint64_t end = seed + each_pair * (dst == src ? 6 : 1); seed < end; ++seed)
      check_random_batch(dst, src, seed);
  });
}

} // namespace

TEST_CASE("random batches give what a loop of copies does", "[batches]") { check_random_batches(1, 6); }

TEST_CASE("many more random batches", "[batches][.full]") { check_random_batches(1000000, 100); }

TEST_CASE("scattered pages of several staging chunks all arrive", "[batches][heavy]") {
  FOR_EACH_DEVICE();
  const Ctx ctx = make_ctx(device), other = make_ctx(device);
  std::mt19937_64 random(1);
  constexpr size_t pages = 70, page = 64 * KiB + 16;
  Mirror mirror;
  const size_t src = mirror.add(ctx, Kind::device, pages * page);
  for (const size_t dst :
       {mirror.add(ctx, Kind::device, pages * page), mirror.add(other, Kind::device, pages * page),
        mirror.add(ctx, Kind::pinned, pages * page)}) {
    const std::vector<size_t> to = shuffled(pages, random);
    for (size_t index = 0; index < pages; ++index)
      mirror.copy(dst, to[index] * page, src, index * page, page - index % 2 * 16);
    mirror.check();
  }
}

TEST_CASE("entries that depend on each other run in order", "[batches]") {
  FOR_EACH_DEVICE();
  const Ctx ctx = make_ctx(device);
  for (const Kind kind : all_kinds) {
    CAPTURE(kind);
    Mirror mirror;
    const size_t buffer = mirror.add(ctx, kind, 4 * KiB);
    for (size_t index = 0; index < 20; ++index) // Neighbours, which give other bytes if they are merged.
      mirror.copy(buffer, 8 * index + 8, buffer, 8 * index, 8);
    mirror.check();
    for (const size_t round : {0, 1, 2}) // Each round reads what the last one wrote.
      for (size_t index = 0; index < 16; ++index)
        mirror.copy(buffer, (round + 1) * KiB + 64 * index, buffer, round * KiB + 64 * (15 - index), 48);
    mirror.copy(buffer, 5, buffer, 0, 3 * KiB);
    mirror.copy(buffer, 0, buffer, 0, 100);
    mirror.check();
  }
}

TEST_CASE("a batch works with no device memory to spare", "[batches]") {
  FOR_EACH_DEVICE();
  const Ctx ctx = make_ctx(device), other = make_ctx(device);
  Mirror mirror;
  const size_t src = mirror.add(ctx, Kind::device, KiB), far = mirror.add(other, Kind::device, KiB);
  for (ferry_ctx *each : {ctx.get(), other.get()})
    REQUIRE_OK(ferry_ctx_set_memory_limit(each, 1));
  for (const size_t dst : {src, far}) {
    for (size_t index = 0; index < 16; ++index)
      mirror.copy(dst, 512 + 32 * index, src, 20 * index, 10);
    mirror.copy(dst, 1, src, 0, 100);
    mirror.check();
  }
}

TEST_CASE("a batch is one operation, ordered by the bytes of its entries", "[batches][ordering]") {
  FOR_EACH_DEVICE();
  const Rig rig(device);
  const Buffer dst = alloc(rig.ctx, 64, FERRY_BUFFER_PINNED | FERRY_BUFFER_ZERO);
  const Stream later = make_stream(rig.ctx);
  Gate gate(rig.other);
  fill(rig.spare, 1, rig.other);
  std::vector<ferry_copy> copies;
  for (size_t index = 0; index < 8; ++index)
    copies.push_back({dst, 8 * index, rig.spare, 100 * index, 4});
  CHECK_OK(copy_batch(std::exchange(copies, {}), rig.stream));
  fill(rig.spare, 2, later);
  upload(dst, {7, 7, 7, 7}, 12); // Between two entries, so it waits for neither.
  CHECK(pending(rig.stream) == 1);
  gate.open();
  CHECK_BYTES(download(dst), patched(repeated({1, 1, 1, 1, 0, 0, 0, 0}, 64), 12, {7, 7, 7, 7}));
}

TEST_CASE("a batch fails only for poison that it has not overwritten, and then poisons what it was to write",
          "[batches][poison]") {
  FOR_EACH_DEVICE();
  const Rig rig(device);
  uint8_t byte = 0;
  queue_failure(rig.other, {arg(rig.buffer, FERRY_OUT, 0, 16)});
  CHECK_OK(copy_batch({{rig.buffer, 0, rig.spare, 0, 8}, {rig.spare, 100, rig.buffer, 0, 8}}, rig.stream));
  CHECK_OK(ferry_stream_sync(rig.stream));
  CHECK_OK(copy_batch({{rig.buffer, 0, rig.spare, 0, 8}, {rig.spare, 100, rig.buffer, 0, 9}}, rig.stream));
  CHECK_STATUS(ferry_stream_sync(rig.stream), planted);
  CHECK_STATUS(ferry_buffer_read(&byte, rig.buffer, 0, 1), planted);
  CHECK_STATUS(ferry_buffer_read(&byte, rig.spare, 108, 1), planted);
  CHECK_OK(ferry_buffer_read(&byte, rig.spare, 109, 1));
}

TEST_CASE("a batch with a bad entry is refused whole, and names that entry", "[batches][errors]") {
  FOR_EACH_DEVICE();
  const Rig rig(device), other(device);
  const Buffer read_only = view(rig.buffer, 0, 8, FERRY_BUFFER_READ_ONLY);
  const ferry_copy good{rig.buffer, 0, rig.spare, 0, 8};
  upload(rig.spare, rig.all(1));
  const auto refused = [&](const ferry_copy &bad, ferry_status status, const char *cause) {
    CHECK_STATUS(copy_batch({good, good, bad}, rig.stream), status);
    CHECK_LAST_ERROR("copies[2]");
    CHECK_LAST_ERROR(cause);
  };
  refused({nullptr, 0, rig.spare, 0, 8}, FERRY_ERR_INVALID, "dst is NULL");
  refused({rig.buffer, rig.size, rig.spare, 0, 1}, FERRY_ERR_RANGE, "destination holds 4096");
  refused({rig.buffer, 0, rig.spare, SIZE_MAX, 2}, FERRY_ERR_RANGE, "source holds 4096");
  refused({read_only, 0, rig.spare, 0, 8}, FERRY_ERR_READ_ONLY, "read-only");
  refused({other.buffer, 0, rig.spare, 0, 8}, FERRY_ERR_CONTEXT_MISMATCH, "all destinations");
  refused({rig.buffer, 0, other.spare, 0, 0}, FERRY_ERR_CONTEXT_MISMATCH, "all sources");
  CHECK_STATUS(copy_batch({good}, other.stream), FERRY_ERR_CONTEXT_MISMATCH);
  CHECK_STATUS(ferry_buffer_copy_batch_async(nullptr, 1, nullptr), FERRY_ERR_INVALID);
  CHECK_STATUS(ferry_buffer_copy_batch_async(&good, SIZE_MAX, nullptr), FERRY_ERR_INVALID);
  CHECK_BYTES(download(rig.buffer), rig.all(0));

  const Gate gate(rig.stream);
  CHECK_OK(ferry_buffer_copy_batch_async(nullptr, 0, nullptr));
  CHECK_OK(copy_batch({{rig.buffer, rig.size, rig.spare, 0, 0}}, rig.stream));
  CHECK(pending(rig.stream) == 1);
}
