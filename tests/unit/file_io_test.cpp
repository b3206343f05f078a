// Arrays and pieces in files: the bytes that are moved, and the system calls that move them.
#include "file/array_io.hpp"
#include "support/catch.hpp"

#include <numeric>
#include <random>
#include <sys/mman.h>
#include <sys/syscall.h>

using namespace ferry;

namespace {

struct Traffic {
  std::atomic<size_t> calls{0}, bytes{0};
} traffic;

ssize_t counted(long call, int descriptor, const iovec *vectors, int count, off_t offset) {
  const ssize_t moved = syscall(call, descriptor, vectors, count, offset, 0);
  ++traffic.calls;
  traffic.bytes += moved;
  return moved;
}

using Bytes = std::vector<std::byte>;

Bytes random_bytes(size_t size, std::mt19937_64 &random) {
  Bytes bytes(size);
  for (std::byte &byte : bytes)
    byte = static_cast<std::byte>(random());
  return bytes;
}

struct MemoryFile {
  explicit MemoryFile(Bytes contents) : size(contents.size()) {
    file.attach(inode);
    file.transfer(Direction::write, 0, contents.data(), size);
    traffic.calls = traffic.bytes = 0;
  }
  [[nodiscard]] Bytes contents() const {
    Bytes bytes(size);
    file.transfer(Direction::read, 0, bytes.data(), size);
    return bytes;
  }
  void copy(Direction direction, Bytes &memory, const Part &part, const PageList *pages = nullptr,
            size_t room_bytes = 2 * MiB) {
    Bytes room(room_bytes);
    for (ArrayIo io(direction, file.address(0), memory.data(), part, pages, room_bytes); !io.done();)
      io.run(room.data(), 3 * room_bytes);
  }

  size_t size;
  Inode inode;
  OpenFile file{File(memfd_create("array", MFD_CLOEXEC)).descriptor()};
};

/// Gives one side of the axes the strides of a sliced and transposed array, and returns its bytes.
size_t scatter(Part &part, int64_t Axis::*side, std::mt19937_64 &random) {
  std::vector<size_t> order(part.axes.size());
  std::iota(order.begin(), order.end(), 0);
  if (random() % 2 == 0)
    std::shuffle(order.begin(), order.end(), random);
  int64_t filled = size_of(side == &Axis::dst ? part.dst_type : part.src_type);
  for (const size_t index : order) {
    Axis &axis = part.axes[index];
    const auto reach = static_cast<int64_t>(axis.count - 1);
    constexpr int64_t gaps[] = {0, 0, 0, 0, 3, 300, 9000};
    int64_t stride = filled + gaps[random() % (index == order[0] ? 5 : 7)];
    if (side == &Axis::src && random() % 8 == 0) // It is broadcast, or a sliding window.
      stride = random() % 2 == 0 ? 0 : filled / 2;
    filled += stride * reach;
    axis.*side = random() % 6 == 0 ? -stride : stride;
    (side == &Axis::dst ? part.dst : part.src) += axis.*side < 0 ? stride * reach : 0;
  }
  return filled;
}

/// Turns one axis into pages, in any order.
PageList take_pages(Part &part, std::mt19937_64 &random) {
  std::swap(part.axes[random() % part.axes.size()], part.axes.back());
  const Axis axis = part.axes.back();
  part.axes.truncate(&part.axes.back());
  PageList list{{},
                {0, 0, static_cast<uint64_t>(std::abs(axis.dst))},
                {0, 0, static_cast<uint64_t>(std::abs(axis.src))}};
  for (int64_t index = 0; index != static_cast<int64_t>(axis.count); ++index)
    if (index == 0 || random() % 4 != 0)
      list.pages.push_back({index * axis.dst, static_cast<int64_t>(random() % axis.count) * axis.src});
  std::shuffle(list.pages.begin(), list.pages.end(), random);
  return list;
}

Part columns(ferry_dtype to, uint64_t rows, uint64_t width, int64_t pitch) {
  Part part{{to, FERRY_F32, {}}};
  part.axes.push_back({rows, static_cast<int64_t>(width * size_of(to)), 4 * pitch});
  part.axes.push_back({width, size_of(to), 4});
  return part;
}

} // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): glibc's are reserved.
ssize_t preadv(int descriptor, const iovec *vectors, int count, off_t offset) {
  return counted(SYS_preadv, descriptor, vectors, count, offset);
}
ssize_t pwritev(int descriptor, const iovec *vectors, int count, off_t offset) {
  return counted(SYS_pwritev, descriptor, vectors, count, offset);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

TEST_CASE("an array is read from a file, or written to it, as it would be in memory, with any room") {
  constexpr ferry_dtype types[] = {FERRY_U8, FERRY_I16, FERRY_I32, FERRY_I64};
  for (uint64_t seed = 0; seed < 600; ++seed) {
    CAPTURE(seed);
    std::mt19937_64 random(seed);
    Part part{{types[random() % 4], types[random() % 4], {}}};
    if (seed % 2 == 0)
      part.src_type = part.dst_type;
    const size_t rank = 1 + random() % 4;
    for (size_t axis = 0; axis < rank; ++axis)
      part.axes.push_back({1 + random() % (axis == 0 ? 6000 >> 2 * rank : 6), 0, 0});
    Bytes dst = random_bytes(scatter(part, &Axis::dst, random), random);
    Bytes src = random_bytes(scatter(part, &Axis::src, random), random);
    const std::optional list = seed % 3 == 0 ? std::optional(take_pages(part, random)) : std::nullopt;
    const PageList *const pages = list ? &*list : nullptr;
    simplify(part);
    Bytes expected = dst;
    copy_on_cpu(expected.data(), src.data(), part, pages);

    const size_t room = size_t{128} << random() % 10;
    MemoryFile written(dst);
    written.copy(Direction::write, src, part, pages, room);
    REQUIRE((written.contents() == expected));
    MemoryFile(src).copy(Direction::read, dst, part, pages, room);
    REQUIRE((dst == expected));
  }
}

TEST_CASE("a column shard reads through short gaps and skips long ones") {
  const ferry_dtype type = GENERATE(as<ferry_dtype>(), FERRY_F32, FERRY_BF16);
  Bytes memory(MiB);
  MemoryFile file{Bytes(8 * MiB)};
  SECTION("short") {
    file.copy(Direction::read, memory, columns(type, 64, 256, 512));
    CHECK(traffic.calls == 1);
  }
  SECTION("between single elements") {
    file.copy(Direction::read, memory, columns(type, 10000, 1, 2));
    CHECK(traffic.calls == 1);
  }
  SECTION("long") {
    file.copy(Direction::read, memory, columns(type, 8, 256, 256 * KiB));
    CHECK(traffic.bytes == 8 * KiB);
  }
}

TEST_CASE("columns that an index picks are read in one pass over the file") {
  constexpr int64_t rows = 200, width = 100;
  Part column{{FERRY_F32, FERRY_F32, {}}};
  column.axes.push_back({rows, 2 * width, 4 * width});
  PageList list{{}, {0, 0, 4}, {0, 0, 4}};
  for (int64_t index = 0; index < width / 2; ++index)
    list.pages.push_back({4 * index, 8 * index});
  Bytes memory(2 * rows * width);
  MemoryFile(Bytes(4 * rows * width)).copy(Direction::read, memory, column, &list);
  CHECK(traffic.bytes <= 4 * rows * width);
  CHECK(traffic.calls <= 25);
}

TEST_CASE("neighbouring pieces are written by one call, and the gaps between others by none") {
  MemoryFile file{Bytes(4 * KiB)};
  Bytes memory(KiB);
  MergedIo io(Direction::write);
  for (size_t piece = 0; piece < 20; ++piece)
    io.add(file.file, 16 * piece + (piece < 10 ? 0 : 1), &memory[32 * piece], 16);
  io.finish();
  CHECK(traffic.calls == 2);
  CHECK(traffic.bytes == 20 * size_t{16});
}
