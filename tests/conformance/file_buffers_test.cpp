// ferry_buffer_wrap_file(): what it makes, what it does to the file, and all that is refused.
#include "conformance/fixtures.hpp"
#include "support/arrays.hpp"
#include "support/checks.hpp"
#include "support/files.hpp"
#include "support/kernels.hpp"

#include <sys/mman.h>

using namespace ferry::test;

namespace {

/// The status of a wrap that should be refused.
ferry_status refused_wrap(ferry_ctx *ctx, int fd, uint64_t offset, uint64_t size, uint32_t flags = 0) {
  Buffer buffer;
  const ferry_status status = ferry_buffer_wrap_file(ctx, fd, offset, size, flags, buffer.out());
  CHECK(buffer.get() == nullptr);
  return status;
}

/// Those of this process's descriptors that are open on the file.
std::vector<int> descriptors_of(const TempFile &file) {
  std::vector<int> found;
  for (const auto &entry : std::filesystem::directory_iterator("/proc/self/fd"))
    if (std::error_code closed; std::filesystem::read_symlink(entry, closed) == file.path)
      found.push_back(std::stoi(entry.path().filename()));
  return found;
}

} // namespace

TEST_CASE("a file's buffer has its size, context and flags, and so do its views", "[files]") {
  FOR_EACH_DEVICE();
  const Rig rig(device);
  const Bytes given = pattern(5000);
  const TempFile file(given);
  Buffer range = file.wrap(rig.ctx, 1001, 3000);
  CHECK(ferry_buffer_size(range) == 3000);
  CHECK(ferry_buffer_ctx(range) == rig.ctx.get());
  CHECK(ferry_buffer_flags(range) == FERRY_BUFFER_FILE);
  CHECK(stats_of(rig.ctx).in_use_bytes == 2 * rig.size);
  const Buffer part = view(view(range, 7, 2000), 11, 100), fixed = view(range, 0, 50, FERRY_BUFFER_READ_ONLY);
  CHECK(ferry_buffer_flags(part) == FERRY_BUFFER_FILE);
  CHECK(ferry_buffer_flags(fixed) == (FERRY_BUFFER_FILE | FERRY_BUFFER_READ_ONLY));
  Bytes got(2);
  CHECK_STATUS(ferry_buffer_read(got.data(), range, 2999, 2), FERRY_ERR_RANGE); // Though the file goes on.
  CHECK_STATUS(ferry_buffer_write(part, 99, got.data(), 2), FERRY_ERR_RANGE);
  range.reset();
  upload(part, Bytes(100, 1));
  CHECK_BYTES(download(fixed), patched(slice(given, 1001, 50), 18, Bytes(32, 1)));
  CHECK_BYTES(file.read(), patched(given, 1019, Bytes(100, 1)));
}

TEST_CASE("an empty range of a file is a buffer on which nothing is queued", "[files]") {
  FOR_EACH_DEVICE();
  const Rig rig(device);
  const TempFile empty, file(pattern(100));
  const Gate gate(rig.stream);
  for (const Buffer &none : {empty.wrap(rig.ctx), file.wrap(rig.ctx, 100, 0, O_RDONLY),
                             file.wrap(rig.ctx, 50, 0), view(file.wrap(rig.ctx), 100, 0)}) {
    CHECK(ferry_buffer_size(none) == 0);
    CHECK((ferry_buffer_flags(none) & FERRY_BUFFER_FILE) != 0);
    CHECK(!overlaps(none, file.wrap(rig.ctx)));
    CHECK(download(none).empty());
    CHECK_OK(ferry_buffer_copy_async(rig.buffer, 0, none, 0, 0, rig.stream));
    CHECK_OK(copy_array(rig.buffer, {FERRY_F32, {0, 3}}, none, {FERRY_F16, {0, 3}}, rig.stream));
    CHECK_OK(ferry_buffer_flush_async(none, rig.other));
  }
  fill(empty.wrap(rig.ctx), 1, rig.stream);
  CHECK(pending(rig.stream) == 1);
  CHECK_OK(ferry_stream_sync(rig.other));
  CHECK(empty.size() == 0);
}

TEST_CASE("a writable file is extended with zeros, and never cut short", "[files]") {
  const Ctx ctx = make_ctx("host");
  const Bytes given = pattern(100);
  const TempFile file(given);
  CHECK_BYTES(download(file.wrap(ctx, 10, 20)), slice(given, 10, 20));
  CHECK(file.size() == 100);
  CHECK_BYTES(download(file.wrap(ctx, 90, 20)), patched(Bytes(20), 0, slice(given, 90, 10)));
  CHECK(file.size() == 110);
  CHECK_BYTES(download(file.wrap(ctx, 70'001, 9)), Bytes(9));
  CHECK_BYTES(file.read(), patched(Bytes(70'010), 0, given));
}

TEST_CASE("a file that cannot grow is refused at once, with the cause", "[files][errors]") {
  const Ctx ctx = make_ctx("host");
  const Descriptor fd(memfd_create("sealed", MFD_CLOEXEC | MFD_ALLOW_SEALING));
  or_errno(ftruncate(fd, 100), "ftruncate");
  or_errno(fcntl(fd, F_ADD_SEALS, F_SEAL_GROW), "F_ADD_SEALS");
  CHECK_STATUS(refused_wrap(ctx, fd, 50, 51), FERRY_ERR_IO);
  CHECK_LAST_ERROR("memfd:sealed");
  CHECK_LAST_ERROR(std::generic_category().message(EPERM));
  CHECK(lseek(fd, 0, SEEK_END) == 100);
  CHECK_BYTES(download(wrap_file(ctx, fd, 50, 50)), Bytes(50));
}

TEST_CASE("a read-only file is never written or extended", "[files][errors]") {
  const Rig rig(devices().front());
  const Bytes given = pattern(1234);
  const TempFile file(given);
  const Buffer writable = file.wrap(rig.ctx); // Its descriptor must not serve the others' writes.
  const bool by_flag = GENERATE(false, true);
  CAPTURE(by_flag);
  const Descriptor fd = file.open(by_flag ? O_RDWR : O_RDONLY);
  const uint32_t flags = by_flag ? FERRY_BUFFER_READ_ONLY : 0;
  CHECK_STATUS(refused_wrap(rig.ctx, fd, 0, 1235, flags), FERRY_ERR_RANGE);
  CHECK_LAST_ERROR("1234");
  CHECK_LAST_ERROR("1235");
  CHECK_LAST_ERROR(file.path);
  CHECK_STATUS(refused_wrap(rig.ctx, fd, 1235, 0, flags), FERRY_ERR_RANGE);

  const Buffer fixed = wrap_file(rig.ctx, fd, 0, 1234, flags);
  CHECK(ferry_buffer_flags(fixed) == (FERRY_BUFFER_FILE | FERRY_BUFFER_READ_ONLY));
  const ferry_copy copy{fixed, 0, rig.buffer, 0, 4};
  CHECK_STATUS(ferry_buffer_write(fixed, 0, "x", 1), FERRY_ERR_READ_ONLY);
  CHECK_STATUS(ferry_buffer_copy(view(fixed, 1, 9), 0, rig.buffer, 0, 1), FERRY_ERR_READ_ONLY);
  CHECK_STATUS(ferry_buffer_fill_async(fixed, 0, 1, "x", 1, nullptr), FERRY_ERR_READ_ONLY);
  CHECK_STATUS(ferry_buffer_copy_batch_async(&copy, 1, nullptr), FERRY_ERR_READ_ONLY);
  CHECK_STATUS(copy_array(fixed, {FERRY_U8, {2}}, rig.buffer, {FERRY_I32, {2}}), FERRY_ERR_READ_ONLY);
  CHECK_BYTES(download(fixed), given);
  CHECK_BYTES(file.read(), given);
}

TEST_CASE("a file that was first opened for reading is written through a later buffer", "[files]") {
  const Ctx ctx = make_ctx("host");
  const TempFile file(Bytes(100));
  const Buffer reader = file.wrap(ctx, 0, 100, O_RDONLY);
  upload(file.wrap(ctx, 0, 50), Bytes(50, 1));
  upload(file.wrap(ctx, 50, 50, O_WRONLY), Bytes(50, 1));
  CHECK_BYTES(download(reader), Bytes(100, 1));
}

TEST_CASE("only a regular file that is open for positioned access is wrapped", "[files][errors]") {
  const Ctx ctx = make_ctx("host");
  const TempFile file(pattern(100));
  CHECK_STATUS(refused_wrap(ctx, file.open(O_RDWR | O_APPEND), 0, 200), FERRY_ERR_INVALID);
  CHECK_LAST_ERROR("O_APPEND");
  CHECK_STATUS(refused_wrap(ctx, file.open(O_PATH), 0, 100), FERRY_ERR_INVALID);
  CHECK_STATUS(refused_wrap(ctx, -1, 0, 0), FERRY_ERR_INVALID);
  CHECK_STATUS(refused_wrap(ctx, INT32_MAX, 0, 0), FERRY_ERR_INVALID);

  int ends[2] = {-1, -1};
  or_errno(pipe2(ends, O_CLOEXEC), "pipe2");
  const Descriptor from_pipe(ends[0]), to_pipe(ends[1]), folder(open("/", O_RDONLY | O_CLOEXEC)),
      character_device(open("/dev/null", O_RDWR | O_CLOEXEC));
  for (const int fd : std::initializer_list<int>{from_pipe, to_pipe, folder, character_device}) {
    CHECK_STATUS(refused_wrap(ctx, fd, 0, 0), FERRY_ERR_INVALID);
    CHECK_LAST_ERROR("regular file");
  }
  CHECK(file.size() == 100);
}

TEST_CASE("a wrap of a file with a bad argument changes nothing", "[files][errors]") {
  const Ctx ctx = make_ctx("host");
  const TempFile file(pattern(100));
  const Descriptor fd = file.open();
  const std::vector<int> before = descriptors_of(file);
  for (const uint32_t flag :
       std::initializer_list<uint32_t>{FERRY_BUFFER_PINNED, FERRY_BUFFER_ZERO, FERRY_BUFFER_USM,
                                       FERRY_BUFFER_SHAREABLE, FERRY_BUFFER_FILE, 1U << 31})
    CHECK_STATUS(refused_wrap(ctx, fd, 0, 200, flag), FERRY_ERR_INVALID);
  CHECK_STATUS(refused_wrap(nullptr, fd, 0, 200), FERRY_ERR_INVALID);
  CHECK_STATUS(ferry_buffer_wrap_file(ctx, fd, 0, 200, 0, nullptr), FERRY_ERR_INVALID);
  CHECK_STATUS(refused_wrap(ctx, fd, UINT64_MAX, 2), FERRY_ERR_RANGE);
  CHECK_STATUS(refused_wrap(ctx, fd, 2, UINT64_MAX), FERRY_ERR_RANGE);
  CHECK_STATUS(refused_wrap(ctx, fd, INT64_MAX, 1), FERRY_ERR_RANGE);
  CHECK(file.size() == 100);
  CHECK(descriptors_of(file) == before);

  Buffer buffer;
  CHECK_STATUS(ferry_buffer_alloc(ctx, 1, FERRY_BUFFER_FILE, buffer.out()), FERRY_ERR_INVALID);
  CHECK_STATUS(ferry_buffer_view(file.wrap(ctx), 0, 1, FERRY_BUFFER_FILE, buffer.out()), FERRY_ERR_INVALID);
}

TEST_CASE("a file has no address, so nothing that needs one takes it", "[files][errors]") {
  FOR_EACH_DEVICE();
  const Rig rig(device);
  const TempFile file(pattern(100));
  const Buffer whole = file.wrap(rig.ctx), part = view(whole, 4, 8);
  for (ferry_buffer *buffer : {whole.get(), part.get()}) {
    void *pointer = nullptr;
    size_t offset = 0;
    ferry_ticket ticket{};
    const ferry_arg input = arg(buffer, FERRY_IN);
    const auto check_refused = [](ferry_status status) {
      CHECK_STATUS(status, FERRY_ERR_UNSUPPORTED);
      CHECK_LAST_ERROR("file");
    };
    check_refused(ferry_buffer_host_pointer(buffer, &pointer));
    check_refused(ferry_buffer_native(buffer, &pointer, &offset));
    check_refused(ferry_buffer_export(buffer, &ticket));
    check_refused(ferry_stream_begin_native(rig.stream, &input, 1));
    CHECK(pointer == nullptr);
    CHECK_OK(ferry_buffer_bypass_pool(buffer));
  }
  CHECK_OK(ferry_stream_sync(rig.stream));
}

TEST_CASE("a file is not a kernel's argument", "[files][kernels][errors]") {
  FOR_EACH_COMPILER();
  const Rig rig(device);
  const TempFile file(Bytes(4, 1));
  const Buffer buffer = file.wrap(rig.ctx);
  const Kernel add1 = make_kernel(rig.ctx, add1_source, "add1");
  const uint64_t count = 1;
  const std::pair<ferry_buffer *, ferry_buffer *> pairs[] = {{buffer, rig.buffer}, {rig.buffer, buffer}};
  for (const auto &pair : pairs) {
    CHECK_STATUS(try_launch(add1, count,
                            {arg(pair.first, FERRY_OUT), arg(pair.second, FERRY_IN), value(count)},
                            rig.stream),
                 FERRY_ERR_UNSUPPORTED);
    CHECK_LAST_ERROR("file");
  }
  CHECK_BYTES(download(buffer), Bytes(4, 1));
  CHECK_BYTES(download(rig.buffer), rig.all(0));
}

TEST_CASE("the caller's descriptor keeps its position and its flags", "[files]") {
  const Rig rig(devices().front());
  const TempFile file(pattern(100));
  const Descriptor fd = file.open();
  fcntl(fd, F_SETFL, GENERATE(0, O_DIRECT)); // Some file systems refuse the second.
  const int flags = fcntl(fd, F_GETFL);
  lseek(fd, 37, SEEK_SET);
  const Buffer buffer = wrap_file(rig.ctx, fd, 1, rig.size);
  copy_all(buffer, rig.buffer, rig.stream);
  CHECK_OK(ferry_buffer_flush_async(buffer, rig.stream));
  CHECK_BYTES(download(buffer), rig.all(0));
  CHECK_OK(ferry_stream_sync(rig.stream));
  CHECK(lseek(fd, 0, SEEK_CUR) == 37);
  CHECK(fcntl(fd, F_GETFL) == flags);
}

TEST_CASE("the library's descriptor lasts until the work is done, and no program inherits it", "[files]") {
  FOR_EACH_DEVICE();
  const Rig rig(device);
  const Bytes given = pattern(rig.size);
  upload(rig.buffer, given);
  const TempFile file;
  const size_t before = descriptors_of(file).size();
  Gate gate(rig.stream);
  copy_all(file.wrap(rig.ctx, 0, rig.size), rig.buffer, rig.stream);
  CHECK(descriptors_of(file).size() > before);
  for (const int fd : descriptors_of(file))
    CHECK(fcntl(fd, F_GETFD) == FD_CLOEXEC);
  gate.open();
  CHECK_OK(ferry_stream_sync(rig.stream));
  CHECK_BYTES(file.read(), given);
  CHECK(eventually([&] { return descriptors_of(file).size() == before; }));
}

TEST_CASE("a buffer outlives its file's name, and is not the next file of that name", "[files]") {
  const Ctx ctx = make_ctx("host");
  const Bytes given = pattern(10'000);
  const TempFile file(given), successor(Bytes(given.size(), 1));
  const Descriptor fd = file.open();
  fcntl(fd, F_SETFL, GENERATE(0, O_DIRECT)); // Some file systems refuse the second.
  std::filesystem::rename(successor.path, file.path);
  const Buffer old = wrap_file(ctx, fd, 0, given.size());
  upload(old, Bytes(5000, 2), 3);
  CHECK_BYTES(download(old), patched(given, 3, Bytes(5000, 2)));
  CHECK_BYTES(download(file.wrap(ctx)), Bytes(given.size(), 1));
  CHECK(!overlaps(old, file.wrap(ctx)));
}

TEST_CASE("copies of a file take the route \"file\", and count under it alone", "[files][stats]") {
  FOR_EACH_DEVICE();
  const Rig rig(device);
  const TempFile file(pattern(rig.size));
  const Buffer buffer = file.wrap(rig.ctx);
  CHECK(route(buffer, buffer) == "file");
  for (const Kind kind : all_kinds) {
    const Buffer memory = make_buffer(rig.ctx, kind, rig.all(0));
    CHECK(route(memory, buffer) == "file");
    CHECK(route(buffer, memory) == "file");
  }
  const auto by_other_routes = [&] {
    const ferry_ctx_stats stats = stats_of(rig.ctx);
    return stats.copied_device + stats.copied_peer + stats.copied_dma + stats.copied_direct +
           stats.copied_mapped + stats.copied_host + stats.copied_staged;
  };
  const uint64_t before = by_other_routes();
  CHECK(stats_of(rig.ctx).copied_file == 0);
  must(ferry_buffer_copy_async(rig.buffer, 0, buffer, 0, 1000, rig.stream));
  must(ferry_buffer_copy(buffer, 2000, buffer, 0, 200));
  const ferry_copy pieces[] = {{buffer, 0, rig.spare, 100, 10}, {buffer, 50, rig.spare, 0, 20}};
  must(ferry_buffer_copy_batch_async(pieces, 2, rig.stream));
  must(copy_array(rig.buffer, {FERRY_I16, {2}}, buffer, {FERRY_I16, {2}, {8}}, rig.stream));
  fill(buffer, 1, rig.stream);
  must(ferry_buffer_flush_async(buffer, rig.stream));
  CHECK(stats_of(rig.ctx).copied_file == 1234);
  CHECK(by_other_routes() == before);

  ferry_ctx_stats older{};
  older.struct_size = offsetof(ferry_ctx_stats, copied_file);
  CHECK_OK(ferry_ctx_get_stats(rig.ctx, &older));
  CHECK(older.copied_file == 0);
}
