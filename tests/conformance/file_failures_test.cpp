// Reads and writes that fail, and poison in files.
#include "conformance/fixtures.hpp"
#include "support/files.hpp"
#include "support/indexed.hpp"
#include "support/task.hpp"

#include <sys/mman.h>

using namespace ferry::test;

namespace {

/// Checks that just bytes [begin, end) of the buffer are poisoned, with that status.
void check_only_poisoned(ferry_buffer *buffer, size_t begin, size_t end, ferry_status status) {
  CAPTURE(begin, end);
  CHECK_STATUS(ferry_buffer_sync(buffer, begin, 1, FERRY_IN), status);
  CHECK_STATUS(ferry_buffer_sync(buffer, end - 1, 1, FERRY_IN), status);
  CHECK_OK(ferry_buffer_sync(buffer, 0, begin, FERRY_IN));
  CHECK_OK(ferry_buffer_sync(buffer, end, ferry_buffer_size(buffer) - end, FERRY_IN));
}

/// Each kind of copy, to bytes [100, 1100) from within [0, 2000).
const std::pair<const char *, std::function<ferry_status(ferry_buffer *, ferry_buffer *, ferry_stream *)>>
    kinds_of_copy[] = {
        {"flat",
         [](auto dst, auto src, auto on) { return ferry_buffer_copy_async(dst, 100, src, 1000, 1000, on); }},
        {"converting",
         [](auto dst, auto src, auto on) {
           return copy_array(dst, {FERRY_F32, {250}, {}, 100}, src, {FERRY_I16, {250}, {8}}, on);
         }},
        {"indexed",
         [](auto dst, auto src, auto on) {
           return IndexedCopy{{FERRY_U8, {2, 500}, {}, 100}, {FERRY_U8, {4, 500}}, {1, 0}, {0, 3}}.queue(
               dst, src, on);
         }},
        {"batched", [](auto dst, auto src, auto on) {
           const ferry_copy copies[] = {{dst, 100, src, 0, 300}, {dst, 400, src, 1300, 700}};
           return ferry_buffer_copy_batch_async(copies, 2, on);
         }}};

} // namespace

TEST_CASE("a file that has shrunk fails with its path and the offset", "[files][poison]") {
  FOR_EACH_DEVICE();
  const Rig rig(device);
  const Bytes given = pattern(20'000);
  const TempFile file(given);
  const Descriptor fd = file.open(O_RDONLY);
  fcntl(fd, F_SETFL, GENERATE(0, O_DIRECT)); // Some file systems refuse the second.
  const Buffer buffer = wrap_file(rig.ctx, fd, 1000, 19'000);
  file.resize(5000);
  CHECK_STATUS(ferry_buffer_copy(rig.buffer, 0, buffer, 7192, 4096), FERRY_ERR_IO);
  CHECK_LAST_ERROR('"' + file.path + '"');
  CHECK_LAST_ERROR("offset 8192");
  check_only_poisoned(rig.buffer, 0, 4096, FERRY_ERR_IO);
  Bytes got(19'000);
  CHECK_STATUS(ferry_buffer_read(got.data(), buffer, 0, 4001), FERRY_ERR_IO);
  CHECK_STATUS(ferry_buffer_read(got.data(), buffer, 0, got.size()), FERRY_ERR_IO);
  CHECK_BYTES(download(buffer, 0, 4000), slice(given, 1000, 4000));
  CHECK_OK(ferry_ctx_sync(rig.ctx));

  file.write(0, given); // The file itself was never poisoned.
  CHECK_BYTES(download(buffer), slice(given, 1000, 19'000));
}

TEST_CASE("a short read poisons its own destination, and loses no context", "[files][poison]") {
  FOR_EACH_DEVICE();
  const Rig rig(device);
  const Bytes given = pattern(2000);
  const TempFile file(given), other_file(rig.all(0));
  const Buffer src = file.wrap(rig.ctx);
  file.resize(1700);
  for (const Buffer &dst : {make_buffer(rig.ctx, Kind::device, rig.all(0)),
                            make_buffer(rig.ctx, Kind::pinned, rig.all(0)), other_file.wrap(rig.ctx)}) {
    for (const auto &kind : kinds_of_copy) {
      CAPTURE(ferry_buffer_flags(dst), kind.first);
      CHECK_OK(kind.second(dst, src, rig.stream));
      CHECK_OK(ferry_buffer_copy_async(dst, 2000, src, 0, 1700, rig.stream));
      CHECK_STATUS(ferry_stream_sync(rig.stream), FERRY_ERR_IO);
      CHECK_LAST_ERROR(file.path);
      CHECK_OK(ferry_stream_sync(rig.stream));
      check_only_poisoned(dst, 100, 1100, FERRY_ERR_IO);
      CHECK_BYTES(download(dst, 2000, 1700), slice(given, 0, 1700));
      upload(dst, rig.all(0));
    }
  }
  CHECK_OK(ferry_ctx_sync(rig.ctx));
}

TEST_CASE("a read that fails after several chunks leaves the device usable", "[files][poison][heavy]") {
  FOR_EACH_DEVICE();
  const Rig rig(device, large_size);
  const TempFile file;
  file.resize(large_size);
  const Buffer src = file.wrap(rig.ctx);
  file.resize(large_size - 1);
  copy_all(rig.buffer, src, rig.stream);
  CHECK_STATUS(ferry_stream_sync(rig.stream), FERRY_ERR_IO);
  check_only_poisoned(rig.buffer, 0, large_size, FERRY_ERR_IO);
  CHECK_OK(ferry_buffer_copy(rig.buffer, 1, src, 0, large_size - 1));
  check_only_poisoned(rig.buffer, 0, 1, FERRY_ERR_IO);
}

TEST_CASE("a write that fails poisons those bytes of the file, and not its source", "[files][poison]") {
  FOR_EACH_DEVICE();
  const Rig rig(device);
  for (const auto &kind : kinds_of_copy) {
    CAPTURE(kind.first);
    const Descriptor fd(memfd_create("sealed", MFD_CLOEXEC | MFD_ALLOW_SEALING));
    const Buffer file = wrap_file(rig.ctx, fd, 0, rig.size);
    or_errno(fcntl(fd, F_ADD_SEALS, F_SEAL_WRITE), "F_ADD_SEALS");
    CHECK_OK(kind.second(file, rig.buffer, rig.stream));
    CHECK_STATUS(ferry_stream_sync(rig.stream), FERRY_ERR_IO);
    CHECK_LAST_ERROR("memfd:sealed");
    CHECK_LAST_ERROR(std::generic_category().message(EPERM));
    check_only_poisoned(file, 100, 1100, FERRY_ERR_IO);
    fill(file, 1, rig.stream, 1100, 100);
    CHECK_STATUS(ferry_stream_sync(rig.stream), FERRY_ERR_IO);
    CHECK_LAST_ERROR("offset 1100");
    check_only_poisoned(file, 100, 1200, FERRY_ERR_IO);
    CHECK_BYTES(download(rig.buffer), rig.all(0));
  }
}

TEST_CASE("poison passes through a file, whichever buffers name it, and spares its bytes",
          "[files][poison]") {
  FOR_EACH_DEVICE();
  const Rig rig(device), other("host");
  const Bytes old = pattern(rig.size);
  for (const auto &kind : kinds_of_copy) {
    CAPTURE(kind.first);
    const TempFile file(old);
    const Buffer written = file.wrap(rig.ctx), again = file.wrap(other.ctx, 50);
    Gate gate(rig.stream, {arg(rig.buffer, FERRY_OUT)});
    CHECK_OK(kind.second(written, rig.buffer, rig.stream));
    CHECK_OK(ferry_buffer_copy_async(other.buffer, 7, again, 1049, 10, other.stream));
    gate.open(planted);
    CHECK_STATUS(ferry_stream_sync(rig.stream), planted);
    CHECK_STATUS(ferry_stream_sync(other.stream), planted);
    check_only_poisoned(other.buffer, 7, 17, planted);
    check_only_poisoned(again, 50, 1050, planted);
    CHECK_BYTES(file.read(), old);
    upload(again, Bytes(500), 50);
    check_only_poisoned(written, 600, 1100, planted);
  }
}

TEST_CASE("a file's poison lasts as long as any buffer of it", "[files][poison]") {
  const Rig rig(devices().front());
  const TempFile file(rig.all(1));
  Buffer elsewhere = file.wrap(rig.ctx, 2000, 1);
  queue_failure(rig.stream, {arg(file.wrap(rig.ctx), FERRY_OUT, 100, 50)});
  CHECK_STATUS(ferry_stream_sync(rig.stream), planted);
  check_only_poisoned(file.wrap(rig.ctx), 100, 150, planted);
  CHECK_STATUS(ferry_buffer_sync(file.wrap(rig.ctx), 0, rig.size, FERRY_IN), planted);
  elsewhere.reset();
  CHECK_BYTES(download(file.wrap(rig.ctx)), rig.all(1));
}

TEST_CASE("a file's poison outlives its last buffer until the failure has been reported", "[files][poison]") {
  const Rig rig(devices().front());
  const TempFile file(rig.all(1));
  queue_failure(rig.stream, {arg(file.wrap(rig.ctx), FERRY_OUT, 100, 50)});
  REQUIRE(eventually([&] { return pending(rig.stream) == 0; }));
  copy_all(rig.buffer, file.wrap(rig.ctx), rig.other);
  CHECK_STATUS(ferry_stream_sync(rig.other), planted);
  CHECK_STATUS(ferry_stream_sync(rig.stream), planted);
  CHECK_BYTES(download(file.wrap(rig.ctx)), rig.all(1));
}

TEST_CASE("a sync for writing does not lift a file's poison", "[files][poison]") {
  const Rig rig("host");
  const TempFile file(rig.all(1));
  const Buffer buffer = file.wrap(rig.ctx);
  queue_failure(rig.stream, {arg(buffer, FERRY_OUT, 100, 50)});
  CHECK_OK(ferry_buffer_sync(buffer, 0, rig.size, FERRY_OUT));
  check_only_poisoned(buffer, 100, 150, planted);
}

TEST_CASE("a task that fails poisons its part of a file", "[files][poison][tasks]") {
  const Rig rig(devices().front());
  const TempFile file(rig.all(1)), shrunk(rig.all(2));
  const Buffer dst = file.wrap(rig.ctx), src = shrunk.wrap(rig.ctx);
  shrunk.resize(0);
  task(rig.stream, {arg(dst, FERRY_OUT, 100, 50), arg(src, FERRY_IN)},
       [](Parts parts, ferry_status) { return ferry_buffer_copy(parts[0], 0, parts[1], 0, 10); });
  CHECK_STATUS(ferry_stream_sync(rig.stream), FERRY_ERR_IO);
  CHECK_LAST_ERROR(shrunk.path);
  check_only_poisoned(dst, 100, 150, FERRY_ERR_IO);
}

TEST_CASE("a flush fails while any of its bytes is poisoned, and poisons no more", "[files][poison][flush]") {
  FOR_EACH_DEVICE();
  const Rig rig(device);
  const TempFile file(rig.all(1));
  const Buffer buffer = file.wrap(rig.ctx);
  Gate gate(rig.other, {arg(buffer, FERRY_OUT, 100, 1)});
  CHECK_OK(ferry_buffer_flush_async(buffer, rig.stream));
  gate.open(planted);
  CHECK_STATUS(ferry_stream_sync(rig.stream), planted);
  CHECK_STATUS(ferry_stream_sync(rig.other), planted);
  check_only_poisoned(buffer, 100, 101, planted);

  const auto flush = [&](ferry_buffer *part) {
    must(ferry_buffer_flush_async(part, rig.stream));
    return ferry_stream_sync(rig.stream);
  };
  CHECK_STATUS(flush(file.wrap(rig.ctx)), planted);
  CHECK_OK(flush(view(buffer, 101, 1000)));
  fill(buffer, 2, rig.other, 100, 1);
  CHECK_OK(flush(buffer));
  CHECK_BYTES(file.read(), patched(rig.all(1), 100, {2}));
}
