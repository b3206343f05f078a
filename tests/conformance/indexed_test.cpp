// Indexed copies: their values, and what they refuse.
#include "conformance/fixtures.hpp"
#include "support/indexed.hpp"

using namespace ferry::test;

namespace {

void check_indexed(ferry_ctx *dst_ctx, Kind dst_kind, ferry_ctx *src_ctx, Kind src_kind,
                   const IndexedCopy &copy, bool on_sources_stream = false) {
  CAPTURE(dst_kind, src_kind, copy.to, copy.from, copy.axis, copy.count);
  const Bytes before = pattern(copy.to.end(), 2), given = pattern(copy.from.end(), 3);
  const Buffer dst = make_buffer(dst_ctx, dst_kind, before);
  REQUIRE_OK(copy.queue(dst, make_buffer(src_ctx, src_kind, given),
                        default_stream(on_sources_stream ? src_ctx : dst_ctx)));
  CHECK_BYTES(copy.with_plain_nans(download(dst)), copy.applied(before, given));
}

void check_indexed_in_place(ferry_ctx *ctx, Kind kind, const IndexedCopy &copy) {
  CAPTURE(kind, copy.to, copy.from, copy.axis, copy.count);
  const Bytes before = pattern(std::max(copy.to.end(), copy.from.end()));
  const Buffer buffer = make_buffer(ctx, kind, before);
  REQUIRE_OK(copy.queue(buffer, buffer));
  CHECK_BYTES(copy.with_plain_nans(download(buffer)), copy.applied(before, before));
}

void check_random_indexed_copies(uint64_t seed, size_t each_pair, size_t most_elements) {
  for_each_context_pair([&](ferry_ctx *dst, ferry_ctx *src) {
    for (const uint64_t end = seed + each_pair * (dst == src ? 6 : 1); seed < end; ++seed) {
      CAPTURE(seed);
      std::mt19937_64 random(seed);
      const IndexedCopy copy = random_indexed_copy(random, most_elements);
      const auto kind = [&] { return random() % 2 == 0 ? all_kinds[random() % 4] : Kind::device; };
      const Kind written = kind(), read = kind();
      if (dst == src && random() % 3 == 0)
        check_indexed_in_place(dst, written, copy);
      else
        check_indexed(dst, written, src, read, copy, random() % 2 == 0);
    }
  });
}

const Array small_cache{FERRY_F16, {2, 2, 12, 4, 40}};

} // namespace

TEST_CASE("random indexed copies give what a loop over the elements does", "[indexed][heavy]") {
  check_random_indexed_copies(1, 8, 1000);
}

TEST_CASE("many more random indexed copies, and larger ones", "[indexed][.full]") {
  check_random_indexed_copies(1000000, 60, 10000);
}

TEST_CASE("blocks of a cache move to and from every kind of memory, and within the cache", "[indexed]") {
  FOR_EACH_DEVICE();
  const Ctx ctx = make_ctx(device);
  const Array store{FERRY_F8_E4M3FN, {2, 2, 7, 4, 40}};
  for (const Kind kind : all_kinds) {
    check_indexed(ctx, kind, ctx, Kind::device, {store, small_cache, {6, 0, 3, 2, 5}, {9, 5, 11, 0, 5}, 2});
    check_indexed(ctx, Kind::device, ctx, kind, {small_cache, small_cache, {9, 5, 11, 9}, {}, 2});
    check_indexed_in_place(ctx, kind, {small_cache, small_cache, {1, 3, 8}, {2, 9, 0}, 2});
    check_indexed_in_place(ctx, kind, {small_cache, small_cache, {1, 3, 8}, {8, 1, 3}, 2});
  }
}

TEST_CASE("indexed copies of several staging chunks arrive whole", "[indexed][heavy]") {
  FOR_EACH_DEVICE();
  const Ctx ctx = make_ctx(device), other = make_ctx(device), host = make_ctx("host");
  const Array many{FERRY_C128, {900, 170}}, few{FERRY_C128, {3, 140000}};
  const IndexedCopy small_pages{many, many, some_positions(850, 900, 1), some_positions(850, 900, 2)};
  const IndexedCopy large_pages{few, {FERRY_C128, few.shape, {16, 48}}, {2, 0}, {0, 1}};
  check_indexed(other, Kind::device, ctx, Kind::device, small_pages);
  check_indexed(ctx, Kind::device, host, Kind::device, small_pages);
  check_indexed(host, Kind::device, ctx, Kind::device, large_pages);
}

TEST_CASE("indexed copies work with no device memory to spare", "[indexed]") {
  FOR_EACH_DEVICE();
  const Rig rig(device, small_cache.end()), other(device, small_cache.end());
  const Bytes before = pattern(rig.size);
  upload(rig.buffer, before);
  for (const Rig *each : {&rig, &other})
    REQUIRE_OK(ferry_ctx_set_memory_limit(each->ctx, 1));
  const IndexedCopy out{{FERRY_BF16, small_cache.shape}, small_cache, {4, 2, 7}, {0, 11, 3}, 2};
  const IndexedCopy turn{small_cache, small_cache, {1, 3, 8}, {8, 1, 3}, 2};
  CHECK_OK(out.queue(other.buffer, rig.buffer));
  CHECK_OK(turn.queue(rig.buffer, rig.buffer));
  CHECK_BYTES(out.with_plain_nans(download(other.buffer)), out.applied(other.all(0), before));
  CHECK_BYTES(download(rig.buffer), turn.applied(before, before));
}

TEST_CASE("an indexed copy keeps nothing of the caller's", "[indexed][ordering]") {
  FOR_EACH_DEVICE();
  const Rig rig(device, small_cache.end());
  const Bytes given = pattern(rig.size);
  upload(rig.spare, given);
  const IndexedCopy wanted{small_cache, small_cache, {4, 2, 7, 0}, {0, 11, 3, 3}, 2};
  IndexedCopy copy = wanted;
  Gate gate(rig.stream);
  CHECK_OK(copy.queue(rig.buffer, rig.spare, rig.stream));
  std::ranges::fill(copy.dst_index, 1);
  std::ranges::fill(copy.src_index, 1);
  gate.open();
  CHECK_BYTES(download(rig.buffer), wanted.applied(rig.all(0), given));
}

TEST_CASE("a bad index is refused with its place and value, and nothing is written", "[indexed][errors]") {
  const Rig rig("host", small_cache.end());
  fill(rig.spare, 1, rig.stream);
  const auto refused = [&](const IndexedCopy &copy, ferry_status status, const char *message) {
    CHECK_STATUS(copy.queue(rig.buffer, rig.spare), status);
    CHECK_LAST_ERROR(message);
  };
  const Array cache = small_cache, no_blocks{FERRY_F16, {2, 2, 0, 4, 40}},
              no_layers{FERRY_F16, {0, 2, 12, 4, 40}};
  refused({cache, cache, {0, 1, 12}, {}, 2}, FERRY_ERR_RANGE,
          "dst_index[2] is 12, but axis 2 has 12 positions");
  refused({cache, cache, {0, 1}, {3, -1}, 2}, FERRY_ERR_RANGE, "src_index[1] is -1");
  refused({cache, cache, {INT64_MIN}, {}, 2}, FERRY_ERR_RANGE, "dst_index[0] is -9223372036854775808");
  refused({cache, cache, {}, {}, 2, SIZE_MAX}, FERRY_ERR_RANGE, "dst_index is NULL");
  refused({cache, no_blocks, {0}, {0}, 2}, FERRY_ERR_RANGE, "src_index[0] is 0, but axis 2 has 0 positions");
  refused({no_layers, no_layers, {12}, {0}, 2}, FERRY_ERR_RANGE, "dst_index[0] is 12");
  refused({cache, cache, {0}, {0}, 5}, FERRY_ERR_INVALID, "axis is 5, but ndim is 5");
  refused({cache, {FERRY_F16, {12, 4, 40}}, {0}, {0}, 2}, FERRY_ERR_INVALID, "the same ndim");
  refused({cache, {FERRY_F16, {2, 2, 12, 3, 40}}, {0}, {0}, 2}, FERRY_ERR_INVALID, "does not broadcast");
  refused({{FERRY_F16, {12, 4}, {0, 2}}, {FERRY_F16, {12, 4}}, {0, 1}, {}}, FERRY_ERR_INVALID,
          "overlaps itself");
  refused({{FERRY_F32, cache.shape}, cache, {0}, {0}, 2}, FERRY_ERR_RANGE, "its buffer holds");
  const IndexedCopy good{cache, cache, {3}, {}, 2};
  CHECK_STATUS(good.queue(view(rig.buffer, 0, rig.size, FERRY_BUFFER_READ_ONLY), rig.spare),
               FERRY_ERR_READ_ONLY);
  CHECK_OK(IndexedCopy({cache, no_blocks, {}, {}, 2}).queue(rig.buffer, rig.spare));
  CHECK_OK(IndexedCopy({no_layers, no_layers, {3}, {4}, 2}).queue(rig.buffer, rig.spare));
  CHECK_BYTES(download(rig.buffer), rig.all(0));
}
