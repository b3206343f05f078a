// A file as an end of every kind of copy and fill. What it then holds is read without the library.
#include "conformance/fixtures.hpp"
#include "support/files.hpp"
#include "support/indexed.hpp"

#include <cstring>
#include <deque>
#include <optional>

using namespace ferry::test;

namespace {

/// The first four are those of Kind.
enum class Medium { device, pinned, wrapped, pinned_wrap, file, direct_file };

std::ostream &operator<<(std::ostream &out, Medium medium) {
  return medium < Medium::file ? out << static_cast<Kind>(medium)
                               : out << (medium == Medium::file ? "file" : "file with O_DIRECT");
}

/// `file`, and `direct_file` where the folder for temporary files has O_DIRECT.
const std::vector<Medium> &file_media() {
  static const std::vector<Medium> media = []() -> std::vector<Medium> {
    const TempFile file;
    try {
      static_cast<void>(file.open(O_RDWR | O_DIRECT));
      return {Medium::file, Medium::direct_file};
    } catch (const std::system_error &) {
      WARN("skipped: the cases with O_DIRECT, which the file system of " << file.path << " lacks");
      return {Medium::file};
    }
  }();
  return media;
}

std::vector<Medium> all_media() {
  std::vector<Medium> media{Medium::device, Medium::pinned, Medium::wrapped, Medium::pinned_wrap};
  media.insert(media.end(), file_media().begin(), file_media().end());
  return media;
}

int open_mode(Medium medium) { return medium == Medium::direct_file ? O_RDWR | O_DIRECT : O_RDWR; }

/// A buffer, and the bytes that it should hold. In a file, it lies between two margins of an odd size.
class CopyEnd {
public:
  CopyEnd(ferry_ctx *ctx, Medium medium, size_t size, uint64_t seed) : expected(pattern(size, seed)) {
    if (medium < Medium::file) {
      buffer = make_buffer(ctx, static_cast<Kind>(medium), expected);
    } else {
      file_.emplace(patched(Bytes(size + 2 * margin, filler), margin, expected));
      buffer = file_->wrap(ctx, margin, size, open_mode(medium));
    }
  }

  /// Waits for its writers, and checks the margins.
  [[nodiscard]] Bytes actual() const {
    if (!file_)
      return download(buffer);
    REQUIRE_OK(ferry_buffer_sync(buffer, 0, expected.size(), FERRY_IN));
    CHECK_BYTES(file_->read(0, margin), Bytes(margin, filler));
    CHECK_BYTES(file_->read(margin + expected.size()), Bytes(margin, filler));
    return file_->read(margin, expected.size());
  }
  void check() const { CHECK_BYTES(actual(), expected); }

  /// Changes `expected` as that copy will, and describes the copy.
  ferry_copy expect_copy(size_t offset, const CopyEnd &src, size_t src_offset, size_t size) {
    std::memmove(expected.data() + offset, src.expected.data() + src_offset, size);
    return {buffer, offset, src.buffer, src_offset, size};
  }

  Bytes expected;
  Buffer buffer;

private:
  static constexpr size_t margin = 1001;
  static constexpr uint8_t filler = 0xEE;
  std::optional<TempFile> file_;
};

/// Where the two ends of a copy are. At least one is a file.
struct Leg {
  Medium dst, src;
};

std::vector<Leg> legs_with_a_file() {
  std::vector<Leg> legs;
  for (const Medium dst : all_media())
    for (const Medium src : all_media())
      if (dst >= Medium::file || src >= Medium::file)
        legs.push_back({dst, src});
  return legs;
}

/// Those that the library treats differently, for tests that move many bytes.
const std::vector<Leg> main_legs{{Medium::device, Medium::file}, {Medium::file, Medium::device}};

ferry_status queue_flat(const ferry_copy &copy, ferry_stream *stream) {
  return ferry_buffer_copy_async(copy.dst, copy.dst_offset, copy.src, copy.src_offset, copy.size, stream);
}

void check_file_array(ferry_ctx *ctx, Leg leg, const Array &to, const Array &from) {
  CAPTURE(leg.dst, leg.src, to, from);
  const CopyEnd dst(ctx, leg.dst, to.end(), 2), src(ctx, leg.src, from.end(), 3);
  REQUIRE_OK(copy_array(dst.buffer, to, src.buffer, from));
  CHECK_BYTES(with_plain_nans(dst.actual(), to, from.type), copied(dst.expected, to, src.expected, from));
}

void check_array_within_file(ferry_ctx *ctx, Medium medium, const Array &to, const Array &from) {
  CAPTURE(medium, to, from);
  const CopyEnd both(ctx, medium, std::max(to.end(), from.end()), 1);
  REQUIRE_OK(copy_array(both.buffer, to, both.buffer, from));
  CHECK_BYTES(with_plain_nans(both.actual(), to, from.type), copied(both.expected, to, both.expected, from));
}

void check_file_indexed(ferry_ctx *ctx, Leg leg, const IndexedCopy &copy) {
  CAPTURE(leg.dst, leg.src, copy.to, copy.from, copy.axis, copy.count);
  const CopyEnd dst(ctx, leg.dst, copy.to.end(), 2), src(ctx, leg.src, copy.from.end(), 3);
  REQUIRE_OK(copy.queue(dst.buffer, src.buffer));
  CHECK_BYTES(copy.with_plain_nans(dst.actual()), copy.applied(dst.expected, src.expected));
}

void check_random_file_arrays(ferry_ctx *ctx, uint64_t seed, size_t rounds, size_t most_elements) {
  CAPTURE(seed);
  std::mt19937_64 random(seed);
  for (size_t round = 0; round < rounds; ++round) {
    for (const Leg leg : legs_with_a_file()) {
      const auto [to, from] = random_arrays(random, most_elements);
      check_file_array(ctx, leg, to, from);
      if (leg.dst >= Medium::file && leg.src >= Medium::file)
        check_array_within_file(ctx, leg.dst, to, from);
      check_file_indexed(ctx, leg, random_indexed_copy(random, most_elements / 10));
    }
  }
}

} // namespace

TEST_CASE("a file is either end of a flat copy, with every kind of memory and at any offset", "[files]") {
  FOR_EACH_DEVICE();
  const Rig rig(device);
  // With the margin, offset 3095 is the start of a block of the disk.
  const std::array<size_t, 3> cases[] = {{0, 0, 1},          {5, 3, 700},     {3095, 3095, 8192},
                                         {3094, 3096, 4098}, {3095, 1, 4096}, {7, 9, 70'001}};
  for (const Leg leg : legs_with_a_file()) {
    CopyEnd dst(rig.ctx, leg.dst, 70'010, 1);
    const CopyEnd src(rig.ctx, leg.src, 70'010, 2);
    bool blocking = leg.dst < leg.src;
    for (const auto &each : cases) {
      const ferry_copy copy = dst.expect_copy(each[0], src, each[1], each[2]);
      CAPTURE(leg.dst, leg.src, copy.dst_offset, copy.src_offset, copy.size, blocking);
      CHECK_OK(blocking ? ferry_buffer_copy(copy.dst, copy.dst_offset, copy.src, copy.src_offset, copy.size)
                        : queue_flat(copy, rig.stream));
      dst.check();
      blocking = !blocking;
    }
    src.check();
  }
}

TEST_CASE("raw memory is read from a file and written to one, blocking or not", "[files]") {
  FOR_EACH_DEVICE();
  const Bytes given = pattern(100'003, 5);
  Bytes got(given.size());
  const Rig rig(device);
  for (const Medium medium : file_media()) {
    for (const size_t size : {size_t{1}, size_t{4096}, size_t{100'000}}) {
      CAPTURE(medium, size);
      CopyEnd file(rig.ctx, medium, 2 * size + 9, size);
      std::ranges::fill(got, 0);
      CHECK_OK(ferry_buffer_write(file.buffer, 3, &given[1], size));
      CHECK_OK(ferry_buffer_write_async(file.buffer, size + 5, &given[2], size, rig.stream));
      CHECK_OK(ferry_buffer_read_async(&got[1], file.buffer, size + 4, size, rig.other));
      CHECK_OK(ferry_stream_sync(rig.other));
      file.expected =
          patched(patched(file.expected, 3, slice(given, 1, size)), size + 5, slice(given, 2, size));
      file.check();
      CHECK_BYTES(got, patched(Bytes(got.size()), 1, slice(file.expected, size + 4, size)));
      CHECK_BYTES(download(file.buffer), file.expected);
    }
  }
}

TEST_CASE("a file of one context is copied to and from any other, on a stream of either", "[files]") {
  FOR_EACH_PAIR();
  const Rig a(pair.from), b(pair.to);
  CopyEnd file(a.ctx, Medium::file, 3000, 1), memory(b.ctx, Medium::device, 3000, 2);
  CHECK_OK(queue_flat(memory.expect_copy(1, file, 7, 1000), a.stream));
  CHECK_OK(queue_flat(file.expect_copy(3, memory, 500, 1000), b.stream));
  CHECK_OK(queue_flat(memory.expect_copy(1999, file, 2, 1001), b.other));
  CHECK_OK(queue_flat(file.expect_copy(2000, memory, 1500, 1000), a.other));
  file.check();
  memory.check();
}

TEST_CASE("copies of several staging chunks reach a file and come back", "[files][heavy]") {
  FOR_EACH_DEVICE();
  const Rig rig(device, large_size);
  const Bytes given = pattern(large_size);
  const TempFile first(given), second;
  const Medium medium = device.ends_with(":1") || device == "host" ? file_media().back() : Medium::file;
  CAPTURE(medium);
  const Buffer written = second.wrap(rig.ctx, 3, large_size, open_mode(medium));
  copy_all(rig.buffer, first.wrap(rig.ctx, 0, large_size, open_mode(medium)), rig.stream);
  copy_all(written, rig.buffer, rig.other);
  CHECK_BYTES(download(written), given);
  CHECK_BYTES(second.read(3), given);
}

TEST_CASE("overlapping ranges of one file are copied as by memmove, however it was opened",
          "[files][heavy]") {
  const Rig rig("host"), other(devices().front());
  for (const Medium medium : file_media()) {
    for (const size_t size : {size_t{5000}, large_size}) {
      Bytes expected = pattern(size + size / 3);
      const TempFile file(expected);
      const Buffer one = file.wrap(rig.ctx, 0, FERRY_WHOLE, open_mode(medium)),
                   again = file.wrap(other.ctx, 1);
      const std::pair<size_t, size_t> moves[] = {{2, 1}, {1, 2}, {size / 3, 1}, {1, size / 3}, {9, 9}};
      bool reopened = size == large_size;
      for (const std::pair<size_t, size_t> &move : moves) {
        const size_t to = move.first, from = move.second;
        reopened = !reopened;
        CAPTURE(medium, size, to, from, reopened);
        CHECK_OK(ferry_buffer_copy(one, to, reopened ? again : one, reopened ? from - 1 : from, size));
        std::memmove(&expected[to], &expected[from], size);
        CHECK_BYTES(file.read(), expected);
      }
    }
  }
}

TEST_CASE("a file is filled with a pattern of any size, at any offset", "[files][fills]") {
  FOR_EACH_DEVICE();
  const Rig rig(device);
  for (const Medium medium : file_media()) {
    for (const size_t width : {1, 2, 4, 8, 16}) {
      const size_t size = device == "host" && width == 16 ? large_size / 16 * 16 : 701 * width;
      CAPTURE(medium, width, size);
      const Bytes unit = pattern(width, width);
      CopyEnd file(rig.ctx, medium, size + 10, 1);
      CHECK_OK(ferry_buffer_fill_async(file.buffer, 3, size, unit.data(), width, rig.stream));
      file.expected = patched(file.expected, 3, repeated(unit, size));
      file.check();
    }
  }
}

TEST_CASE("random strided and indexed copies of files give what a loop does", "[files][arrays][heavy]") {
  FOR_EACH_DEVICE();
  check_random_file_arrays(make_ctx(device), std::hash<std::string>{}(device), 2, 1000);
}

TEST_CASE("many more random copies of arrays in files, and larger ones", "[files][arrays][.full]") {
  FOR_EACH_DEVICE();
  check_random_file_arrays(make_ctx(device), std::hash<std::string>{}(device) + 1, 40, 30'000);
}

TEST_CASE("shards of a matrix in a file are read and written, with short gaps and long", "[files][arrays]") {
  FOR_EACH_DEVICE();
  const Ctx ctx = make_ctx(device);
  for (const int64_t pitch : {44, 4100, 70'000}) {
    const Array columns{FERRY_F32, {20, 10}, {pitch, 4}, 3},
        backwards{FERRY_F32, {20, 10}, {-pitch, 4}, 19UL * pitch};
    for (const Leg leg : main_legs) {
      check_file_array(ctx, leg, {FERRY_BF16, {20, 10}}, columns);
      check_file_array(ctx, leg, columns, {FERRY_BF16, {20, 10}, {2, 40}});
      check_file_array(ctx, leg, backwards, {FERRY_F32, {10}});
    }
  }
}

TEST_CASE("arrays of several staging chunks are converted to and from a file", "[files][arrays][heavy]") {
  const Ctx ctx = make_ctx(devices().front());
  const Array shard{FERRY_C128, {300, 2000}, {40'000, 16}, 5}, turned{FERRY_C64, {300, 2000}, {8, 2400}};
  check_file_array(ctx, {Medium::device, Medium::file}, turned, shard);
  check_file_array(ctx, {Medium::file, Medium::device}, shard, turned);
  check_file_array(ctx, {Medium::wrapped, Medium::file}, {FERRY_C128, shard.shape}, shard);
  check_array_within_file(ctx, Medium::file, {FERRY_C128, shard.shape, {16, 4800}}, shard);
}

TEST_CASE("the gaps of an array in a file are not written, even with what they held", "[files][arrays]") {
  FOR_EACH_DEVICE();
  constexpr int64_t rows = 8, pitch = 2 * MiB;
  const Rig rig(device);
  const TempFile file;
  file.resize(rows * pitch);
  const Descriptor fd = file.open();
  if (lseek(fd, 0, SEEK_DATA) == 0) {
    WARN("skipped: the file system of " << file.path << " does not tell where its holes are");
    return;
  }
  fill(rig.buffer, 7, rig.stream);
  CHECK_OK(copy_array(file.wrap(rig.ctx), {FERRY_U8, {2, 100}, {(rows - 1) * pitch, 1}}, rig.buffer,
                      {FERRY_U8, {100}}, rig.stream));
  CHECK_OK(ferry_stream_sync(rig.stream));
  CHECK_BYTES(file.read((rows - 1) * pitch, 101), patched(Bytes(101), 0, Bytes(100, 7)));
  CHECK(lseek(fd, pitch, SEEK_DATA) == (rows - 1) * pitch);
}

TEST_CASE("streams that write interleaved columns of one file lose nothing of each other's",
          "[files][arrays]") {
  FOR_EACH_DEVICE();
  constexpr int64_t rows = 500, width = 300; // Wide enough to be ordered by its runs, so the two overlap.
  const Rig rig(device, rows * width);
  for (const Medium medium : file_media()) {
    CAPTURE(medium);
    CopyEnd file(rig.ctx, medium, 2 * rig.size, 1);
    const Array left{FERRY_U8, {rows, width}, {2 * width, 1}},
        right{FERRY_U8, left.shape, left.strides, width};
    fill(rig.buffer, 1, rig.stream);
    fill(rig.spare, 2, rig.stream);
    Gate gate(rig.stream, {arg(rig.spare, FERRY_INOUT)});
    CHECK_OK(copy_array(file.buffer, left, rig.buffer, {FERRY_U8, left.shape}, rig.stream));
    CHECK_OK(copy_array(file.buffer, right, rig.spare, {FERRY_U8, left.shape}, rig.other));
    gate.open();
    file.expected = repeated(patched(Bytes(2 * width, 2), 0, Bytes(width, 1)), 2 * rig.size);
    file.check();
  }
}

TEST_CASE("pages of a file are gathered, scattered and converted by their indices", "[files][indexed]") {
  FOR_EACH_DEVICE();
  const Ctx ctx = make_ctx(device);
  const Array cache{FERRY_F16, {2, 12, 4, 40}}, store{FERRY_F8_E4M3FN, {2, 7, 4, 40}}, table{FERRY_I16, {90}};
  for (const Leg leg : legs_with_a_file()) {
    check_file_indexed(ctx, leg, {store, cache, {6, 0, 3, 2, 5}, {9, 5, 11, 0, 5}, 1});
    check_file_indexed(ctx, leg, {cache, cache, {9, 5, 6, 7, 9}, {}, 1});
    check_file_indexed(ctx, leg, {table, table, {}, some_positions(70, 90, 1)});
  }
  for (const Medium medium : file_media()) {
    const CopyEnd both(ctx, medium, cache.end(), 1);
    const IndexedCopy rotation{cache, cache, {1, 3, 8}, {8, 1, 3}, 1};
    REQUIRE_OK(rotation.queue(both.buffer, both.buffer));
    CHECK_BYTES(both.actual(), rotation.applied(both.expected, both.expected));
  }
}

TEST_CASE("more pieces than one system call takes reach a file and come back", "[files][indexed][batches]") {
  FOR_EACH_DEVICE();
  const Ctx ctx = make_ctx(device);
  constexpr size_t pieces = 2500, size = 24; // IOV_MAX is 1,024.
  const Shape order = some_positions(pieces, pieces, 1);
  for (const Medium memory : {Medium::device, Medium::wrapped}) {
    CAPTURE(memory);
    CopyEnd file(ctx, Medium::file, pieces * size, 1), src(ctx, memory, pieces * size, 2),
        dst(ctx, memory, pieces * size, 3);
    std::vector<ferry_copy> writes;
    for (size_t piece = 0; piece < pieces; ++piece)
      writes.push_back(file.expect_copy(piece * size, src, order[piece] * size, size));
    CHECK_OK(ferry_buffer_copy_batch_async(writes.data(), pieces, nullptr));
    const Array pages{FERRY_U8, {pieces, size}};
    CHECK_OK(IndexedCopy({pages, pages, order, {}}).queue(dst.buffer, file.buffer));
    file.check();
    CHECK_BYTES(dst.actual(), src.expected);
  }
}

TEST_CASE("a batch over files and memory gives what a loop of memmove does", "[files][batches]") {
  FOR_EACH_DEVICE();
  const Ctx ctx = make_ctx(device);
  std::mt19937_64 random(std::hash<std::string>{}(device));
  constexpr size_t size = 20'000;
  std::deque<CopyEnd> ends;
  for (const Medium medium : all_media())
    ends.emplace_back(ctx, medium, size, ends.size() + 1);
  for (int round = 0; round < 12; ++round) {
    CAPTURE(round);
    // A round has one pair of ends and entries of one size, or else any of each.
    const bool uniform = round % 2 == 0;
    size_t dst = random() % ends.size(), src = ends.size() - 1 - random() % file_media().size();
    if (round % 4 == 0)
      std::swap(dst, src);
    std::vector<ferry_copy> copies;
    for (size_t entry = 0; entry < 30; ++entry) {
      const size_t bytes = uniform ? 300 : random() % 3000;
      CopyEnd &to = ends[uniform ? dst : random() % ends.size()];
      const CopyEnd &from = ends[uniform ? src : random() % ends.size()];
      const size_t offset = uniform ? entry * 601 : random() % (size - bytes);
      copies.push_back(to.expect_copy(offset, from, random() % (size - bytes), bytes));
    }
    REQUIRE_OK(ferry_buffer_copy_batch_async(copies.data(), copies.size(), nullptr));
    for (const CopyEnd &end : ends)
      end.check();
  }
}

TEST_CASE("the entries of a batch see each other's writes through two buffers of one file",
          "[files][batches]") {
  FOR_EACH_DEVICE();
  const Rig rig(device);
  const Bytes given = pattern(rig.size), old = pattern(2000, 2);
  upload(rig.buffer, given);
  const TempFile file(old);
  const Buffer one = file.wrap(rig.ctx), again = file.wrap(rig.ctx, 100);
  const ferry_copy copies[] = {{rig.spare, 1000, again, 0, 500},
                               {one, 100, rig.buffer, 0, 500},
                               {again, 250, one, 100, 500},
                               {rig.spare, 0, one, 100, 750}};
  CHECK_OK(ferry_buffer_copy_batch_async(copies, std::size(copies), rig.stream));
  const Bytes result = patched(slice(given, 0, 750), 250, slice(given, 0, 500));
  CHECK_BYTES(download(rig.spare), patched(patched(rig.all(0), 0, result), 1000, slice(old, 100, 500)));
  CHECK_BYTES(file.read(), patched(old, 100, result));
}

TEST_CASE("a transfer of a file is a snapshot in memory, even if it may share", "[files][transfer]") {
  FOR_EACH_DEVICE();
  const Rig rig(device), other(device);
  const Bytes given = pattern(3000);
  const TempFile file(given);
  const Buffer whole = file.wrap(rig.ctx);
  Buffer here, there, shared;
  Gate gate(rig.stream);
  REQUIRE_OK(ferry_buffer_transfer(rig.ctx, whole, 3, 1001, 0, rig.stream, here.out()));
  REQUIRE_OK(
      ferry_buffer_transfer(other.ctx, whole, 3, 1001, FERRY_TRANSFER_MAY_SHARE, rig.stream, there.out()));
  REQUIRE_OK(
      ferry_buffer_transfer(rig.ctx, whole, 3, 1001, FERRY_TRANSFER_MAY_SHARE, rig.stream, shared.out()));
  fill(whole, 9, rig.other);
  gate.open();
  for (ferry_buffer *copy : {here.get(), there.get(), shared.get()}) {
    CHECK(ferry_buffer_flags(copy) == 0);
    CHECK_BYTES(download(copy), slice(given, 3, 1001));
  }
}

TEST_CASE("copies of files need no device memory to spare", "[files]") {
  FOR_EACH_DEVICE();
  const Array halves{FERRY_I16, {32, 32}, {2, 64}}, words{FERRY_I32, {32, 32}};
  const Rig rig(device, words.end());
  const Bytes given = pattern(halves.end());
  const TempFile file(given);
  const Buffer buffer = file.wrap(rig.ctx);
  REQUIRE_OK(ferry_ctx_set_memory_limit(rig.ctx, 1));
  CHECK_OK(copy_array(rig.buffer, words, buffer, halves));
  CHECK_OK(copy_array(buffer, {FERRY_I16, words.shape}, rig.buffer, words));
  CHECK_BYTES(download(rig.buffer), copied(rig.all(0), words, given, halves));
  CHECK_BYTES(download(buffer), copied(given, {FERRY_I16, words.shape}, given, halves));
}

TEST_CASE("every kind of copy works across and past 4 GiB of a file", "[files]") {
  FOR_EACH_DEVICE();
  constexpr size_t edge = 4 * GiB, far = 5 * GiB + 1;
  const Rig rig(device);
  const Bytes given = pattern(rig.size);
  upload(rig.buffer, given);
  const TempFile file;
  file.resize(6 * GiB);
  const Buffer whole = file.wrap(rig.ctx),
               tail = file.wrap(rig.ctx, far, rig.size, open_mode(file_media().back()));
  CHECK(ferry_buffer_size(whole) == 6 * GiB);
  CHECK(overlaps(view(whole, far, 1), tail));
  CHECK(!overlaps(view(whole, far - edge, 1), tail));

  CHECK_OK(ferry_buffer_copy_async(whole, edge - 1001, rig.buffer, 0, rig.size, rig.stream));
  CHECK_OK(ferry_buffer_copy_async(tail, 0, whole, edge - 1001, rig.size, rig.other));
  fill(whole, 7, rig.stream, 6 * GiB - 100, 100);
  // Two rows that are more than 4 GiB apart.
  const Array rows{FERRY_U8, {2, 300}, {edge + 9000, 1}, GiB + 9000}, pages{FERRY_U8, {6 * GiB / 256, 256}};
  CHECK_OK(copy_array(whole, rows, rig.buffer, {FERRY_U8, {2, 300}}, rig.stream));
  CHECK_OK(copy_array(rig.spare, {FERRY_U8, {2, 300}}, whole, rows, rig.other));
  CHECK_OK(IndexedCopy({{FERRY_U8, {2, 256}, {}, 1000}, pages, {}, {edge / 256, edge / 256 - 1}})
               .queue(rig.spare, whole));
  const ferry_copy copies[] = {{rig.spare, 2000, whole, far + 5, 100},
                               {rig.spare, 2100, whole, 6 * GiB - 50, 50}};
  CHECK_OK(ferry_buffer_copy_batch_async(copies, 2, rig.stream));
  CHECK_OK(ferry_ctx_sync(rig.ctx));

  Bytes expected = patched(rig.all(0), 0, slice(given, 0, 600));
  expected = patched(patched(expected, 1000, slice(given, 1001, 256)), 1256, slice(given, 1001 - 256, 256));
  expected = patched(patched(expected, 2000, slice(given, 5, 100)), 2100, Bytes(50, 7));
  CHECK_BYTES(download(rig.spare), expected);
  CHECK_BYTES(file.read(edge - 1001, rig.size), given);
  CHECK_BYTES(file.read(far, rig.size), given);
  CHECK_BYTES(file.read(5 * GiB + 18'000, 300), slice(given, 300, 300));
  for (const size_t truncated : {size_t{0}, far - edge})
    CHECK_BYTES(file.read(truncated, rig.size), rig.all(0));
  CHECK(file.size() == 6 * GiB);
}

TEST_CASE("one read of a file moves more than 4 GiB", "[files][.full]") {
  constexpr size_t size = 4 * GiB + 20'099; // Linux stops each call short of 2 GiB.
  const Ctx ctx = make_ctx("host");
  if (!has_room(ctx, size))
    return;
  const TempFile file;
  const size_t marks[] = {0, 2 * GiB - 5000, 4 * GiB - 5000, size - 10'000};
  for (const size_t mark : marks)
    file.write(mark + 1, pattern(10'000, mark + 1));
  const Buffer memory = alloc(ctx, size);
  CHECK_OK(ferry_buffer_copy(memory, 0, file.wrap(ctx, 1), 0, size));
  for (const size_t mark : marks)
    CHECK_BYTES(download(memory, mark, 10'000), file.read(mark + 1, 10'000));
}
