// What copies between a file and a GPU cost in calls of the vendor's.
#include "fixture.hpp"
#include "support/arrays.hpp"
#include "support/files.hpp"

#define FILE_TEST(name) TEST_CASE_METHOD(Simulated, name, "[files][.no_nvrtc]")

FILE_TEST("a file is read into pinned memory, and written from it, with no call of the vendor's") {
  const IdleRig rig("cuda:0");
  const Bytes bytes = pattern(3 * MiB);
  const TempFile from(bytes), to;
  const Buffer pinned = alloc(rig.ctx, bytes.size(), FERRY_BUFFER_PINNED);
  ferry_sim_reset_counts();
  copy_all(pinned, from.wrap(rig.ctx), rig.stream);
  copy_all(to.wrap(rig.ctx, 0, bytes.size()), pinned, rig.other);
  must(ferry_stream_sync(rig.other));
  CHECK(stats().enqueues == 0);
  CHECK(difference(to.read(), bytes).empty());
}

FILE_TEST("an array that is transposed on its way between a file and a GPU takes a copy and a launch") {
  const Array stored{FERRY_I32, {40, 50}, {4, 160}}, dense{FERRY_I16, {40, 50}};
  const IdleRig rig("cuda:0", dense.end());
  const Bytes bytes = pattern(stored.end());
  const TempFile from(bytes), to;
  const Bytes loaded = copied(Bytes(dense.end()), dense, bytes, stored);
  ferry_sim_reset_counts();
  must(copy_array(rig.buffer, dense, from.wrap(rig.ctx), stored, rig.stream));
  must(copy_array(to.wrap(rig.ctx, 0, stored.end()), stored, rig.buffer, dense, rig.stream));
  must(ferry_stream_sync(rig.stream));
  CHECK(ferry_sim_calls("cuLaunchKernel") == 2);
  CHECK(vendor_copies() == 2);
  CHECK(difference(download(rig.buffer), loaded).empty());
  CHECK(difference(to.read(), copied(Bytes(stored.end()), stored, loaded, dense)).empty());
}

FILE_TEST("a batch of small pages from a file takes a copy and a launch") {
  constexpr size_t page = 64, pages = 100;
  const IdleRig rig("cuda:0", page * pages);
  const Bytes bytes = pattern(rig.size);
  const TempFile from(bytes);
  const Buffer file = from.wrap(rig.ctx);
  std::vector<ferry_copy> copies;
  Bytes expected(rig.size);
  for (size_t index = 0; index < pages; ++index) {
    const size_t source = index * 37 % pages * page;
    copies.push_back({rig.buffer, index * page, file, source, page});
    expected = patched(expected, index * page, slice(bytes, source, page));
  }
  ferry_sim_reset_counts();
  must(ferry_buffer_copy_batch_async(copies.data(), pages, rig.stream));
  must(ferry_stream_sync(rig.stream));
  CHECK(ferry_sim_calls("cuLaunchKernel") == 1);
  CHECK(vendor_copies() == 1);
  CHECK(difference(download(rig.buffer), expected).empty());
}
