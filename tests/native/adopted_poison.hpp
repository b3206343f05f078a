// How long the poison of adopted memory lasts, on any driver.
#pragma once

#include "support/checks.hpp"
#include "support/native.hpp"

namespace ferry::test {

/// It has sections, so a test case calls it once.
inline void check_poison_outlives_adoption(ferry_ctx *ctx, void *native, size_t size) {
  const Stream stream = make_stream(ctx);
  const auto read_anew = [&](size_t offset) {
    uint8_t byte = 0;
    return ferry_buffer_read(&byte, adopt(ctx, native, size), offset, 1);
  };
  call(stream, [](ferry_status) { return FERRY_ERR_DRIVER; },
       {arg(adopt(ctx, native, size), FERRY_OUT, 10, 2)});
  CHECK(eventually([&] { return pending(stream) == 0; })); // Unlike a sync, it leaves the poison.
  for (int adoption = 0; adoption < 20; ++adoption) {      // The first few may overlap the one that failed.
    CHECK_OK(read_anew(9));
    CHECK_STATUS(read_anew(10), FERRY_ERR_DRIVER);
  }

  SECTION("until it is overwritten") {
    upload(adopt(ctx, native, size), {1}, 10);
    CHECK_STATUS(read_anew(11), FERRY_ERR_DRIVER);
  }
  SECTION("until a sync") { CHECK_STATUS(ferry_stream_sync(stream), FERRY_ERR_DRIVER); }
  SECTION("until a release function is called") {
    Releases releases;
    adopt(ctx, native, size, 0, &releases);
    CHECK(releases.come());
  }
  CHECK_OK(read_anew(10));
  ferry_stream_sync(stream);
}

} // namespace ferry::test
