// The bytes that copies and fills leave behind, and the routes that they take.
#include "conformance/fixtures.hpp"
#include "support/checks.hpp"

#include <cstdlib>
#include <set>

using namespace ferry::test;

namespace {

struct Move {
  size_t to, from, size;
};

std::ostream &operator<<(std::ostream &out, const Move &move) {
  return out << move.size << " bytes from " << move.from << " to " << move.to;
}

constexpr size_t small_size = 5003;
constexpr std::array<Move, 5> odd_moves{
    {{0, 0, small_size}, {small_size - 1, 0, 1}, {1, 2, 3}, {129, 7, 4097}, {64, small_size - 255, 255}}};

/// What `dst` holds after a move from `src`, which may be `dst` itself.
Bytes after(const Move &move, const Bytes &dst, const Bytes &src) {
  return patched(dst, move.to, slice(src, move.from, move.size));
}

/// The blocking form if `stream` is null.
ferry_status copy(const Move &move, ferry_buffer *dst, ferry_buffer *src, ferry_stream *stream) {
  return stream ? ferry_buffer_copy_async(dst, move.to, src, move.from, move.size, stream)
                : ferry_buffer_copy(dst, move.to, src, move.from, move.size);
}

void check_move(const Move &move, ferry_buffer *dst, ferry_buffer *src, ferry_stream *stream,
                const Bytes &before, const Bytes &source) {
  CAPTURE(move, stream);
  upload(dst, before);
  CHECK_OK(copy(move, dst, src, stream));
  CHECK_BYTES(download(dst), after(move, before, source));
}

/// Every kind of memory to every kind, blocking and on a stream of either side.
void check_all_kinds(ferry_stream *from, ferry_stream *to) {
  const Bytes source = pattern(small_size, 1), before = pattern(small_size, 2);
  for (const Kind src_kind : all_kinds)
    for (const Kind dst_kind : all_kinds) {
      CAPTURE(src_kind, dst_kind);
      const Buffer src = make_buffer(ferry_stream_ctx(from), src_kind, source);
      const Buffer dst = make_buffer(ferry_stream_ctx(to), dst_kind, before);
      for (ferry_stream *stream : std::array<ferry_stream *, 3>{nullptr, from, to})
        for (const Move &move : odd_moves)
          check_move(move, dst, src, stream, before, source);
      CHECK_BYTES(download(src), source);
    }
}

/// Writes a buffer from a raw pointer and reads it back to another, blocking and then queued.
void check_raw(const Move &move, ferry_buffer *buffer, ferry_stream *stream, const Bytes &source) {
  CAPTURE(move);
  const Bytes zeros(source.size());
  const Bytes written = after(move, zeros, source);
  const Bytes read = after({move.from, move.to, move.size}, zeros, written);
  for (const bool blocking : {true, false}) {
    CAPTURE(blocking);
    Bytes got = zeros;
    fill(buffer, 0, stream);
    if (blocking) {
      CHECK_OK(ferry_buffer_write(buffer, move.to, &source[move.from], move.size));
      CHECK_OK(ferry_buffer_read(&got[move.from], buffer, move.to, move.size));
    } else {
      CHECK_OK(ferry_buffer_write_async(buffer, move.to, &source[move.from], move.size, stream));
      CHECK_OK(ferry_buffer_read_async(&got[move.from], buffer, move.to, move.size, stream));
      CHECK_OK(ferry_stream_sync(stream));
    }
    CHECK_BYTES(got, read);
    CHECK_BYTES(download(buffer), written);
  }
}

const Bytes &large_data() {
  static const Bytes data = pattern(large_size);
  return data;
}

bool staging_is_forced() {
  const char *setting = std::getenv("FERRY_FORCE_STAGING");
  return setting && std::string(setting) == "1";
}

} // namespace

TEST_CASE("every kind of memory copies to every kind within a context", "[copies]") {
  FOR_EACH_DEVICE();
  const Rig rig(device);
  check_all_kinds(rig.stream, rig.other);
}

TEST_CASE("every kind of memory copies to every kind between contexts", "[copies]") {
  FOR_EACH_PAIR();
  const Rig a(pair.from), b(pair.to);
  check_all_kinds(a.stream, b.stream);
}

TEST_CASE("every kind of memory copies to and from raw pointers", "[copies]") {
  FOR_EACH_DEVICE();
  const Rig rig(device);
  for (const Kind kind : all_kinds) {
    CAPTURE(kind);
    const Buffer small = make_buffer(rig.ctx, kind, Bytes(small_size));
    for (const Move &move : odd_moves)
      check_raw(move, small, rig.stream, pattern(small_size));
  }
  check_raw({3, 5, large_size - 9}, alloc(rig.ctx, large_size), rig.stream, large_data());
}

TEST_CASE("a raw range may reach beyond a pinned wrap at both ends", "[copies]") {
  FOR_EACH_DEVICE();
  Loan loan(pattern(64 * KiB));
  const Rig rig(device, loan.bytes.size());
  Buffer middle;
  REQUIRE_OK(loan.try_wrap(rig.ctx, FERRY_BUFFER_PINNED, 20 * KiB, 20 * KiB, middle.out()));
  for (const Move &move : {Move{0, 0, 64 * KiB}, Move{0, 0, 30 * KiB}, Move{0, 30 * KiB, 30 * KiB}})
    check_raw(move, rig.buffer, rig.stream, loan.bytes);
}

TEST_CASE("sizes on either side of a chunk boundary arrive whole", "[copies]") {
  FOR_EACH_PAIR();
  const Rig a(pair.from), b(pair.to);
  const Buffer src = make_buffer(a.ctx, Kind::device, large_data()), dst = alloc(b.ctx, large_size);
  const auto check_size = [&](size_t size) {
    CAPTURE(size);
    fill(dst, 0, b.stream, 0, size + 6);
    CHECK_OK(copy({3, 5, size}, dst, src, size % 2 ? a.stream : b.stream));
    CHECK_BYTES(download(dst, 3, size), std::span(large_data()).subspan(5, size));
    CHECK_BYTES(download(dst, 0, 3), Bytes(3));
    CHECK_BYTES(download(dst, 3 + size, 3), Bytes(3));
  };
  for (size_t boundary = 64 * KiB; boundary <= 2 * MiB; boundary *= 2)
    for (const size_t size : {boundary - 1, boundary, boundary + 1})
      check_size(size);
  check_size(8 * MiB + 1);
  check_size(large_size - 6);
}

TEST_CASE("a large copy passes through every kind of memory", "[copies]") {
  FOR_EACH_DEVICE();
  const Rig rig(device, large_size);
  upload(rig.buffer, large_data());
  for (const Kind kind : all_kinds) {
    CAPTURE(kind);
    const Buffer between = make_buffer(rig.ctx, kind, Bytes(large_size));
    fill(rig.spare, 0, rig.other);
    copy_all(between, rig.buffer, rig.stream);
    copy_all(rig.spare, between, rig.other);
    CHECK_BYTES(download(rig.spare), large_data());
  }
}

TEST_CASE("overlapping ranges behave like memmove", "[copies]") {
  FOR_EACH_DEVICE();
  const Rig rig(device);
  const Bytes data = pattern(small_size);
  for (const Kind kind : all_kinds) {
    CAPTURE(kind);
    const Buffer buffer = make_buffer(rig.ctx, kind, data), alias = view(buffer, 0, small_size);
    for (const size_t shift : {0, 1, 128, 2500, 2501}) {
      const size_t size = small_size - shift;
      for (const Move &move : {Move{shift, 0, size}, Move{0, shift, size}}) {
        check_move(move, buffer, buffer, nullptr, data, data);
        check_move(move, buffer, alias, rig.stream, data, data);
      }
    }
  }
}

TEST_CASE("large overlapping ranges behave like memmove", "[copies]") {
  FOR_EACH_DEVICE();
  const Rig rig(device);
  for (const Kind kind : {Kind::device, Kind::wrapped}) {
    CAPTURE(kind);
    const Buffer buffer = make_buffer(rig.ctx, kind, large_data());
    for (const size_t shift : {size_t{1}, 3 * MiB + 1})
      for (const Move &move : {Move{shift, 0, large_size - shift}, Move{0, shift, large_size - shift}})
        check_move(move, buffer, buffer, rig.stream, large_data(), large_data());
  }
}

TEST_CASE("overlap through two wraps or a raw pointer behaves like memmove", "[copies]") {
  FOR_EACH_DEVICE();
  const size_t size = GENERATE(as<size_t>{}, small_size, large_size);
  const Bytes data = slice(large_data(), 0, size);
  Loan loan(data);
  const Rig a(device), b("host");
  const Buffer first = loan.wrap(a.ctx), second = loan.wrap(b.ctx);
  for (const Move &move : {Move{7, 0, size - 7}, Move{0, 7, size - 7}}) {
    CAPTURE(move);
    const Bytes expected = after(move, data, data);
    const auto check_and_restore = [&] {
      CHECK_OK(ferry_buffer_sync(first, 0, size, FERRY_INOUT));
      CHECK_BYTES(loan.bytes, expected);
      upload(first, data);
    };
    CHECK_OK(copy(move, first, second, a.stream));
    check_and_restore();
    CHECK_OK(ferry_buffer_write_async(first, move.to, &loan.bytes[move.from], move.size, a.stream));
    check_and_restore();
    CHECK_OK(ferry_buffer_read(&loan.bytes[move.to], first, move.from, move.size));
    check_and_restore();
  }
}

TEST_CASE("size 0 within bounds succeeds, waits for nothing and queues nothing", "[copies]") {
  FOR_EACH_PAIR();
  const Rig a(pair.from), b(pair.to);
  const Buffer empty = alloc(a.ctx, 0);
  const Gate gate(a.stream, {arg(a.buffer, FERRY_OUT)});
  const uint32_t word = 1;
  for (ferry_buffer *buffer : {a.buffer.get(), empty.get()})
    for (const size_t at : {ferry_buffer_size(buffer) / 2, ferry_buffer_size(buffer)}) {
      CHECK_OK(ferry_buffer_write(buffer, at, nullptr, 0));
      CHECK_OK(ferry_buffer_read(nullptr, buffer, at, 0));
      CHECK_OK(ferry_buffer_copy(b.buffer, at, buffer, at, 0));
      CHECK_OK(ferry_buffer_sync(buffer, at, 0, FERRY_INOUT));
      CHECK_OK(ferry_buffer_write_async(buffer, at, nullptr, 0, a.stream));
      CHECK_OK(ferry_buffer_read_async(nullptr, buffer, at, 0, a.stream));
      CHECK_OK(ferry_buffer_copy_async(buffer, at, b.buffer, at, 0, a.stream));
      CHECK_OK(ferry_buffer_fill_async(buffer, at, 0, &word, sizeof word, a.stream));
    }
  CHECK(pending(a.stream) == 1);
}

TEST_CASE("a fill repeats any pattern from any offset", "[fills]") {
  FOR_EACH_DEVICE();
  const Rig rig(device);
  for (const Kind kind : all_kinds) {
    Bytes expected = pattern(small_size + 1);
    const Buffer parent = make_buffer(rig.ctx, kind, expected), shifted = view(parent, 1, small_size);
    uint64_t seed = 2;
    for (const size_t unit_size : {1, 2, 4, 8, 16})
      for (const size_t offset : {0, 1, 2, 3, 7, 15, 127})
        for (const size_t count : {1, 2, 259}) {
          CAPTURE(kind, unit_size, offset, count);
          const Bytes unit = pattern(unit_size, seed++);
          CHECK_OK(ferry_buffer_fill_async(shifted, offset, count * unit_size, unit.data(), unit_size,
                                           rig.stream));
          expected = patched(expected, 1 + offset, repeated(unit, count * unit_size));
          CHECK_BYTES(download(parent), expected);
        }
  }
}

TEST_CASE("a large fill keeps its phase, and its pattern is copied at the call", "[fills]") {
  FOR_EACH_DEVICE();
  const Rig rig(device, large_size);
  const size_t size = large_size / 16 * 16;
  for (const size_t unit_size : {2, 4, 16}) {
    CAPTURE(unit_size);
    Bytes unit = pattern(unit_size);
    const Bytes expected = patched(Bytes(large_size), 3, repeated(unit, size));
    Gate gate(rig.stream);
    CHECK_OK(ferry_buffer_fill_async(rig.buffer, 3, size, unit.data(), unit_size, rig.stream));
    unit.assign(unit_size, 0);
    gate.open();
    CHECK_BYTES(download(rig.buffer), expected);
  }
}

TEST_CASE("the route within a context follows from the kinds of memory", "[routes]") {
  FOR_EACH_DEVICE();
  const Rig rig(device);
  const Buffer pinned = make_buffer(rig.ctx, Kind::pinned, rig.all(0));
  const Buffer pageable = make_buffer(rig.ctx, Kind::wrapped, rig.all(0));
  const bool on_host = device == "host";
  CHECK(route(rig.buffer, rig.spare) == (on_host ? "host" : "device"));
  CHECK(route(rig.buffer, pinned) == (on_host ? "host" : "dma"));
  CHECK(route(pinned, rig.buffer) == (on_host ? "host" : "dma"));
  CHECK(route(pinned, view(pinned, 1, 1)) == "host");
  for (const std::string &name : {route(rig.buffer, pageable), route(pageable, rig.buffer)}) {
    CAPTURE(name);
    if (staging_is_forced())
      CHECK(name == "staged");
    else
      CHECK((on_host ? name == "host" : name == "staged" || name == "direct"));
  }
}

TEST_CASE("the route between contexts is one that can join them", "[routes]") {
  FOR_EACH_PAIR();
  const Rig a(pair.from), b(pair.to);
  const Gate gate(a.stream, {arg(a.buffer, FERRY_OUT), arg(b.buffer, FERRY_OUT)}); // A probe uses neither.
  std::set<std::string> possible{"staged", "mapped"};
  if (staging_is_forced())
    possible = {"staged"};
  else if (pair.from == "host" && pair.to == "host")
    possible = {"host"};
  else if (pair.from == "host" || pair.to == "host")
    possible.insert("direct");
  else if (driver_of(pair.from) == driver_of(pair.to))
    possible.insert("peer");
  const std::string name = route(b.buffer, a.buffer);
  CAPTURE(name, possible);
  CHECK(possible.count(name) == 1);
  CHECK(route(b.spare, a.spare) == name);
}

TEST_CASE("offsets over 4 GiB are not cut to 32 bits", "[copies][.full]") {
  FOR_EACH_DEVICE();
  const Rig rig(device), partner(device, MiB);
  if (!has_room(rig.ctx, 4 * GiB + 8 * MiB))
    return;
  const Buffer huge = alloc(rig.ctx, 4 * GiB + 8 * MiB);
  const Bytes data = pattern(MiB);
  fill(huge, 0, rig.stream, 0, 8 * MiB); // Where a cut offset would land.
  upload(huge, data, 4 * GiB - 1001);
  CHECK_OK(copy({4 * GiB + MiB, 4 * GiB - 1001, MiB}, huge, huge, rig.stream));
  CHECK_OK(copy({0, 4 * GiB + MiB, MiB}, partner.buffer, huge, partner.stream));
  CHECK_OK(copy({4 * GiB + 3 * MiB, 0, MiB}, huge, partner.buffer, partner.stream));
  fill(huge, 9, rig.other, 4 * GiB + 3 * MiB + 1, 10);
  CHECK_BYTES(download(view(huge, 4 * GiB + 3 * MiB, MiB)), patched(data, 1, Bytes(10, 9)));
  CHECK_BYTES(download(huge, 0, 8 * MiB), Bytes(8 * MiB));
}

TEST_CASE("a fill and a copy of over 2 GiB reach every byte", "[fills][.full]") {
  FOR_EACH_DEVICE();
  const Rig a(device), b("host");
  const size_t piece = 32 * MiB, size = 2 * GiB + piece;
  if (!has_room(a.ctx, size + 3) || !has_room(b.ctx, size))
    return;
  const Buffer filled = alloc(a.ctx, size + 3), copied = alloc(b.ctx, size);
  for (const size_t unit_size : {1, 16}) {
    const Bytes unit = pattern(unit_size), expected = repeated(unit, piece);
    CHECK_OK(ferry_buffer_fill_async(filled, 3, size, unit.data(), unit_size, a.stream));
    CHECK_OK(copy({0, 3, size}, copied, filled, b.stream));
    REQUIRE_OK(ferry_buffer_sync(copied, 0, size, FERRY_IN));
    for (size_t at = 0; at < size; at += piece) {
      CAPTURE(unit_size, at);
      CHECK_BYTES(std::span(host_pointer(copied) + at, piece), expected);
    }
  }
}
