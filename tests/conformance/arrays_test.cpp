// Strided copies: layouts, routes and ordering.
#include "conformance/fixtures.hpp"
#include "support/arrays.hpp"
#include "support/checks.hpp"
#include "support/trials.hpp"

using namespace ferry::test;

namespace {

struct Side {
  ferry_ctx *ctx;
  Kind kind = Kind::device;
};

/// Compares every byte of the destination's buffer, which ends with its last element.
void check_copy(Side dst, const Array &to, Side src, const Array &from, bool on_sources_stream = false) {
  CAPTURE(dst.kind, to, src.kind, from);
  const Bytes before = pattern(to.end(), 2), given = pattern(from.end(), to.end());
  const Buffer written = make_buffer(dst.ctx, dst.kind, before);
  const Stream stream = default_stream(on_sources_stream ? src.ctx : dst.ctx);
  REQUIRE_OK(copy_array(written, to, make_buffer(src.ctx, src.kind, given), from, stream));
  CHECK_BYTES(with_plain_nans(download(written), to, from.type), copied(before, to, given, from));
}

void check_copy_in_place(Side side, const Array &to, const Array &from) {
  CAPTURE(side.kind, to, from);
  const Bytes before = pattern(std::max(to.end(), from.end()));
  const Buffer buffer = make_buffer(side.ctx, side.kind, before);
  REQUIRE_OK(copy_array(buffer, to, view(buffer, 0, from.end()), from));
  CHECK_BYTES(with_plain_nans(download(buffer), to, from.type), copied(before, to, before, from));
}

Kind random_kind(std::mt19937_64 &random) {
  return random() % 3 == 0 ? all_kinds[random() % 4] : Kind::device;
}

void check_random_copies(uint64_t seed, size_t each_pair, size_t most_elements) {
  for_each_context_pair([&](ferry_ctx *dst, ferry_ctx *src) {
    for (const uint64_t end = seed + each_pair * (dst == src ? 6 : 1); seed < end; ++seed) {
      CAPTURE(seed);
      std::mt19937_64 random(seed);
      const auto [to, from] = random_arrays(random, most_elements);
      const Side written{dst, random_kind(random)}, read{src, random_kind(random)};
      if (dst == src && random() % 3 == 0)
        check_copy_in_place(written, to, from);
      else
        check_copy(written, to, read, from, random() % 2 == 0);
    }
  });
}

const Array matrix{FERRY_F32, {8, 8}};
const Array transposed{FERRY_F32, {8, 8}, {4, 32}};
const Array column{FERRY_F32, {8}, {32}};
const Array row{FERRY_F32, {8}};

} // namespace

TEST_CASE("random strided copies give what a loop over the elements does", "[arrays][heavy]") {
  check_random_copies(1, 16, 1500);
}

TEST_CASE("many more random strided copies, and larger ones", "[arrays][.full]") {
  check_random_copies(1000000, 120, 20000);
}

TEST_CASE("a small job for each of the library's kernels is done right", "[arrays][built-in]") {
  FOR_EACH_DEVICE();
  const Ctx ctx = make_ctx(device), host = make_ctx("host");
  check_kernel_jobs(ctx, ctx);
  check_kernel_jobs(host, ctx);
  check_kernel_jobs(ctx, host);
}

TEST_CASE("rows and planes of a larger array are copied to and from every kind of memory",
          "[arrays][heavy]") {
  FOR_EACH_DEVICE();
  const Ctx ctx = make_ctx(device);
  const Array planes{FERRY_U16, {3, 5, 300}, {8000, 1000, 2}, 7}, packed{FERRY_U16, {3, 5, 300}};
  const Array uneven{FERRY_U16, {3, 5, 300}, {5003, 700, 2}},
      upside_down{FERRY_U16, {5, 300}, {-600, 2}, 2400};
  for (const Kind kind : all_kinds) {
    for (const Array &other : {packed, uneven}) {
      check_copy({ctx}, planes, {ctx, kind}, other);
      check_copy({ctx, kind}, other, {ctx}, planes);
    }
    check_copy({ctx}, planes, {ctx, kind}, upside_down);
    check_copy({ctx, kind}, planes, {ctx}, upside_down);
  }
}

TEST_CASE("transposes of every element size reach the edges of their tiles", "[arrays]") {
  FOR_EACH_DEVICE();
  const Ctx ctx = make_ctx(device);
  for (const ferry_dtype type : {FERRY_U8, FERRY_F16, FERRY_F32, FERRY_F64, FERRY_C128}) {
    const auto size = static_cast<int64_t>(item_size(type));
    const Array to{type, {2, 65, 70}};
    check_copy({ctx}, to, {ctx}, {type, to.shape, {size * 65 * 70, size, size * 65}});
    check_copy({ctx}, to, {ctx}, {type, to.shape, {size * 65, -size, size * 130}, item_size(type) * 64});
  }
}

TEST_CASE("a permutation of more axes than a kernel takes at once is copied whole", "[arrays][heavy]") {
  FOR_EACH_DEVICE();
  const Ctx ctx = make_ctx(device);
  Array reversed{FERRY_U8, Shape(18, 2)};
  for (size_t axis = 0; axis < 18; ++axis)
    reversed.strides.push_back(int64_t{1} << axis);
  check_copy({ctx}, {FERRY_U8, reversed.shape}, {ctx}, reversed);
}

TEST_CASE("strided copies of several staging chunks arrive whole", "[arrays][heavy]") {
  FOR_EACH_DEVICE();
  const Ctx ctx = make_ctx(device), other = make_ctx(device), host = make_ctx("host");
  const Array wide{FERRY_C128, {601, 500}}, tall{FERRY_C128, {601, 500}, {16, int64_t{16} * 601}};
  check_copy({other}, wide, {ctx}, tall);
  check_copy({host}, tall, {ctx}, wide);
  check_copy({ctx}, {FERRY_C128, {2, 601, 250}}, {host}, {FERRY_F64, {601, 250}, {4000, 16}});
}

TEST_CASE("an array that overlaps its source gets the values from before", "[arrays]") {
  FOR_EACH_DEVICE();
  const Ctx ctx = make_ctx(device);
  for (const Kind kind : all_kinds) {
    check_copy_in_place({ctx, kind}, matrix, transposed);
    check_copy_in_place({ctx, kind}, matrix, column);
    check_copy_in_place({ctx, kind}, {FERRY_I16, {500}}, {FERRY_I16, {500}, {-2}, 998});
    check_copy_in_place({ctx, kind}, {FERRY_F64, {500}}, {FERRY_I8, {500}});
  }
}

TEST_CASE("wraps of two contexts that overlap are copied like one array", "[arrays]") {
  FOR_EACH_DEVICE();
  const Bytes before = pattern(matrix.end());
  Loan loan(before);
  const Ctx ctx = make_ctx(device), host = make_ctx("host");
  const Buffer dst = loan.wrap(ctx), src = loan.wrap(host);
  CHECK_OK(copy_array(dst, matrix, src, transposed));
  CHECK_BYTES(download(src), copied(before, matrix, before, transposed));
}

TEST_CASE("strided copies work with no device memory to spare", "[arrays]") {
  FOR_EACH_DEVICE();
  const Rig rig(device, matrix.end()), other(device, matrix.end());
  const Bytes before = pattern(rig.size);
  const Array halves{FERRY_F16, {8, 8}, {32, 4}};
  upload(rig.buffer, before);
  for (const Rig *each : {&rig, &other})
    REQUIRE_OK(ferry_ctx_set_memory_limit(each->ctx, 1));
  CHECK_OK(copy_array(other.buffer, halves, rig.buffer, transposed));
  CHECK_OK(copy_array(rig.buffer, matrix, rig.buffer, transposed));
  CHECK_BYTES(download(rig.buffer), copied(before, matrix, before, transposed));
  CHECK_BYTES(with_plain_nans(download(other.buffer), halves, FERRY_F32),
              copied(other.all(0), halves, before, transposed));
}

TEST_CASE("a strided copy is ordered by its span, and keeps nothing of the caller's", "[arrays][ordering]") {
  for_each_context_pair([](ferry_ctx *dst_ctx, ferry_ctx *src_ctx) {
    const Bytes zeros(matrix.end()), ones(matrix.end(), 1);
    const Stream writer = make_stream(src_ctx), copier = make_stream(dst_ctx), later = make_stream(src_ctx);
    Buffer src = make_buffer(src_ctx, Kind::device, zeros);
    const Buffer dst = make_buffer(dst_ctx, Kind::device, zeros),
                 spare = make_buffer(dst_ctx, Kind::device, ones);
    Gate gate(writer);
    fill(src, 1, writer);
    Array to = column, from = row;
    CHECK_OK(copy_array(dst, to, src, from, copier));
    to.strides[0] = from.shape[0] = 0;
    fill(src, 2, later);
    src.reset();
    CHECK_BYTES(download(spare), ones);
    CHECK(pending(copier) == 1);
    gate.open();
    CHECK_BYTES(download(dst), copied(zeros, column, ones, row));
  });
}

TEST_CASE("a strided copy passes poison on, and lifts it only if it leaves no gap", "[arrays][poison]") {
  FOR_EACH_DEVICE();
  const Rig rig(device, matrix.end());
  const Buffer good = alloc(rig.ctx, rig.size, FERRY_BUFFER_ZERO);
  uint8_t byte = 0;
  queue_failure(rig.stream, {arg(rig.spare, FERRY_OUT)});
  CHECK_OK(copy_array(rig.buffer, column, rig.spare, row, rig.other));
  CHECK_STATUS(ferry_stream_sync(rig.other), planted);
  CHECK_STATUS(ferry_buffer_read(&byte, rig.buffer, 32, 1), planted);
  CHECK_OK(ferry_buffer_read(&byte, rig.buffer, column.end(), 1));

  CHECK_OK(copy_array(rig.spare, column, good, row, rig.other));
  CHECK_OK(ferry_stream_sync(rig.other));
  CHECK_STATUS(ferry_buffer_read(&byte, rig.spare, 4, 1), planted);
  CHECK_OK(copy_array(rig.spare, transposed, good, matrix, rig.other));
  CHECK_BYTES(download(rig.spare), rig.all(0));
}

TEST_CASE("arrays of more than 2^32 elements are indexed to their ends", "[arrays][.full]") {
  FOR_EACH_DEVICE();
  const Ctx ctx = make_ctx(device), host = make_ctx("host");
  constexpr int64_t width = 4096, rows = (int64_t{1} << 20) + 3;
  if (!has_room(ctx, width * rows))
    return;
  const Buffer huge = alloc(ctx, width * rows), part = alloc(host, 3 * width);
  const Bytes line = pattern(width), first = pattern(rows, 2);
  CHECK_OK(
      copy_array(huge, {FERRY_U8, {rows, width}}, make_buffer(ctx, Kind::device, line), {FERRY_U8, {width}}));
  const ferry_copy ends[] = {{part, 0, huge, 0, width},
                             {part, width, huge, 4 * GiB - width, width},
                             {part, 2 * width, huge, (rows - 1) * width, width}};
  CHECK_OK(ferry_buffer_copy_batch_async(ends, std::size(ends), nullptr));
  CHECK_BYTES(download(part), repeated(line, 3 * width));

  const Array some_rows{FERRY_U8, {rows / 1024 + 1}, {1024 * width}, 5}, packed{FERRY_U8, some_rows.shape};
  CHECK_OK(copy_array(huge, some_rows, make_buffer(host, Kind::device, first), packed));
  CHECK_BYTES(download(huge, 4 * GiB, width), patched(line, 5, {first[1024]}));
  CHECK_OK(copy_array(part, packed, huge, some_rows));
  CHECK_BYTES(download(part, 0, packed.end()), slice(first, 0, packed.end()));
}
