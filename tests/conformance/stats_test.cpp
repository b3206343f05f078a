// ferry_ctx_get_stats.
#include "conformance/fixtures.hpp"
#include "support/arrays.hpp"
#include "support/checks.hpp"

#include <map>

using namespace ferry::test;

namespace {

using Routes = std::map<std::string, uint64_t>;

/// Those that have been used.
Routes routes_of(ferry_ctx *ctx) {
  const ferry_ctx_stats stats = stats_of(ctx);
  Routes routes{{"device", stats.copied_device}, {"peer", stats.copied_peer},     {"dma", stats.copied_dma},
                {"direct", stats.copied_direct}, {"mapped", stats.copied_mapped}, {"host", stats.copied_host},
                {"staged", stats.copied_staged}};
  std::erase_if(routes, [](const auto &entry) { return entry.second == 0; });
  return routes;
}

uint64_t total(const Routes &routes) {
  uint64_t sum = 0;
  for (const auto &entry : routes)
    sum += entry.second;
  return sum;
}

} // namespace

TEST_CASE("the statistics follow memory from use to the cache to the driver", "[stats]") {
  FOR_EACH_DEVICE();
  const Ctx ctx = make_ctx(device);
  Buffer large = alloc(ctx, 4 * MiB);
  const Buffer small = alloc(ctx, MiB);
  const Buffer pinned = alloc(ctx, 2 * MiB, FERRY_BUFFER_PINNED);
  CHECK(stats_of(ctx).in_use_bytes == 5 * MiB);
  large.reset();
  CHECK(stats_of(ctx).cached_bytes == 4 * MiB);
  must(ferry_ctx_trim(ctx));
  const ferry_ctx_stats stats = stats_of(ctx);
  CHECK(stats.in_use_bytes == MiB);
  CHECK(stats.cached_bytes == 0);
  CHECK(stats.peak_bytes == 5 * MiB);
  CHECK(stats.pinned_bytes == 2 * MiB);
  if (stats.free_bytes != FERRY_UNKNOWN_BYTES || device == "host" || driver_of(device) == "cuda") {
    CHECK(stats.free_bytes > 0);
    CHECK(stats.free_bytes <= device_info(ctx).memory_bytes - (driver_of(device) == "cuda" ? MiB : 0));
  }
}

TEST_CASE("bytes count under their route, for the stream's context or the destination's", "[stats]") {
  FOR_EACH_PAIR();
  Rig from(pair.from);
  const Rig to(pair.to);
  const std::string between = route(to.buffer, from.buffer);
  must(ferry_buffer_copy_async(to.buffer, 0, from.buffer, 0, 100, from.stream));
  must(ferry_buffer_copy(to.buffer, 0, from.buffer, 0, 30));
  CHECK_STATUS(ferry_buffer_copy_async(to.buffer, 1, from.buffer, 0, to.size, from.stream), FERRY_ERR_RANGE);
  from.stream.reset();
  must(ferry_ctx_sync(from.ctx));
  CHECK(routes_of(from.ctx) == Routes{{between, 100}});
  CHECK(routes_of(to.ctx) == Routes{{between, 30}});
}

TEST_CASE("every kind of copy counts its bytes once, held back or not", "[stats]") {
  FOR_EACH_DEVICE();
  const Rig rig(device);
  const auto copy_all_ways = [&] {
    for (int round = 0; round < 3; ++round)
      must(ferry_buffer_copy_async(rig.buffer, 0, rig.spare, 0, 64, rig.stream));
    const ferry_copy pieces[] = {{rig.buffer, 0, rig.spare, 100, 10}, {rig.buffer, 50, rig.spare, 0, 20}};
    must(ferry_buffer_copy_batch_async(pieces, 2, rig.stream));
    must(copy_array(rig.buffer, {FERRY_I32, {5}}, rig.spare, {FERRY_I32, {5}, {8}}, rig.stream));
    fill(rig.buffer, 1, rig.stream);
  };
  constexpr uint64_t each_time = 3 * 64 + 30 + 20;
  copy_all_ways();
  CHECK(total(routes_of(rig.ctx)) == each_time);
  const Gate gate(rig.stream);
  copy_all_ways();
  CHECK(total(routes_of(rig.ctx)) == 2 * each_time);
}

TEST_CASE("a wait counts as inserted only the first time that another stream needs it", "[stats]") {
  FOR_EACH_DEVICE();
  const Rig rig(device);
  must(ferry_ctx_sync(rig.ctx));
  const ferry_ctx_stats before = stats_of(rig.ctx);
  const Gate gate(rig.stream);
  fill(rig.buffer, 1, rig.stream);
  fill(rig.buffer, 2, rig.stream);
  for (int round = 0; round < 2; ++round)
    must(ferry_buffer_copy_async(rig.spare, 0, rig.buffer, 0, 64, rig.other));
  CHECK(stats_of(rig.ctx).waits_inserted - before.waits_inserted == 1);
  CHECK(stats_of(rig.ctx).waits_avoided - before.waits_avoided == 3);
}

TEST_CASE("the statistics are written only as far as struct_size goes", "[stats]") {
  const Rig rig("host");
  ferry_ctx_stats stats{};
  CHECK_STATUS(ferry_ctx_get_stats(rig.ctx, &stats), FERRY_ERR_INVALID);
  CHECK_LAST_ERROR("stats->struct_size is 0");
  CHECK_STATUS(ferry_ctx_get_stats(rig.ctx, nullptr), FERRY_ERR_INVALID);
  CHECK_LAST_ERROR("stats is NULL");
  stats.struct_size = offsetof(ferry_ctx_stats, cached_bytes);
  stats.cached_bytes = 77;
  CHECK_OK(ferry_ctx_get_stats(rig.ctx, &stats));
  CHECK(stats.in_use_bytes == 2 * rig.size);
  CHECK(stats.cached_bytes == 77);
}
