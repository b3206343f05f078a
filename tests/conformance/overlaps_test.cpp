// ferry_buffer_overlaps(). tests/native has other libraries' memory, and tests/sharing has imports.
#include "conformance/fixtures.hpp"
#include "support/checks.hpp"
#include "support/native.hpp"

using namespace ferry::test;

namespace {

/// `alias` is to be the same bytes as `buffer`, at least 20 of them.
void check_same_bytes(ferry_buffer *buffer, ferry_buffer *alias) {
  CHECK(overlaps(buffer, alias));
  const Buffer middle = view(view(buffer, 3, 12), 2, 5, FERRY_BUFFER_READ_ONLY); // Bytes 5 to 9.
  for (size_t offset = 0; offset < 13; ++offset) {
    CAPTURE(offset);
    CHECK(overlaps(middle, view(alias, offset, 2)) == (offset >= 4 && offset <= 9));
    CHECK_FALSE(overlaps(middle, view(alias, offset, 0)));
  }
}

} // namespace

TEST_CASE("buffers overlap where their views share a byte", "[overlaps]") {
  FOR_EACH_DEVICE();
  const Ctx ctx = make_ctx(device);
  std::vector<Buffer> others;
  for (const Kind kind : all_kinds) {
    CAPTURE(kind);
    for (int twice = 0; twice < 2; ++twice) {
      Buffer buffer = make_buffer(ctx, kind, Bytes(20));
      check_same_bytes(buffer, buffer);
      for (const Buffer &other : others)
        CHECK_FALSE(overlaps(buffer, other));
      others.push_back(std::move(buffer));
    }
    const Buffer empty = make_buffer(ctx, kind, {});
    CHECK_FALSE(overlaps(empty, empty));
    CHECK_FALSE(overlaps(empty, others.back()));
  }
}

TEST_CASE("wraps overlap by address, in any two contexts, and allocations never do", "[overlaps]") {
  FOR_EACH_PAIR();
  const Ctx one = make_ctx(pair.from), other = make_ctx(pair.to);
  Bytes bytes(40);
  const Buffer first = wrap(one, bytes.data(), 20);
  check_same_bytes(first, wrap(other, bytes.data(), 40, FERRY_BUFFER_READ_ONLY));
  CHECK(overlaps(first, wrap(other, &bytes[19], 20)));
  CHECK_FALSE(overlaps(first, wrap(other, &bytes[20], 20)));
  CHECK_FALSE(overlaps(first, wrap(other, &bytes[5], 0)));

  const Buffer pinned = alloc(one, 20, FERRY_BUFFER_PINNED);
  check_same_bytes(pinned, wrap(other, host_pointer(pinned), 20));
  CHECK_FALSE(overlaps(alloc(one, 20), alloc(other, 20)));
}

TEST_CASE("memory that is adopted again overlaps its buffer, and its other adoptions", "[overlaps][native]") {
  FOR_EACH_DEVICE();
  const Rig rig(device);
  const Buffer again = adopt(rig.ctx, native_of(rig.buffer), 20);
  check_same_bytes(rig.buffer, again);
  check_same_bytes(again, adopt(rig.ctx, native_of(rig.buffer), rig.size, FERRY_BUFFER_READ_ONLY));
  CHECK_FALSE(overlaps(again, rig.spare));
}

TEST_CASE("a task's part overlaps the bytes that it stands for", "[overlaps][tasks]") {
  FOR_EACH_DEVICE();
  const Rig rig(device);
  Buffer part;
  const ferry_arg argument = arg(rig.buffer, FERRY_IN, 100, 20);
  const auto keep = [](void *out, ferry_buffer *const *parts, ferry_status) {
    return ferry_buffer_view(parts[0], 0, 20, 0, static_cast<ferry_buffer **>(out));
  };
  REQUIRE_OK(ferry_stream_task(rig.stream, keep, static_cast<void *>(part.out()), &argument, 1));
  REQUIRE_OK(ferry_stream_sync(rig.stream));
  check_same_bytes(view(rig.buffer, 100, 20), part);
  CHECK_FALSE(overlaps(view(rig.buffer, 0, 100), part));
}

TEST_CASE("asking for an overlap needs two buffers and a place for the answer", "[overlaps]") {
  const Rig rig("host");
  int result = 1;
  CHECK_STATUS(ferry_buffer_overlaps(rig.buffer, nullptr, &result), FERRY_ERR_INVALID);
  CHECK_LAST_ERROR("b is NULL");
  CHECK(result == 0);
  CHECK_STATUS(ferry_buffer_overlaps(nullptr, rig.buffer, &result), FERRY_ERR_INVALID);
  CHECK_STATUS(ferry_buffer_overlaps(rig.buffer, rig.buffer, nullptr), FERRY_ERR_INVALID);
}
