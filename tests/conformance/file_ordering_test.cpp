// Files are ordered by device, inode and byte, whichever buffers name them.
#include "conformance/fixtures.hpp"
#include "support/arrays.hpp"
#include "support/checks.hpp"
#include "support/files.hpp"
#include "support/task.hpp"

#include <sys/mman.h>

#include <thread>

using namespace ferry::test;

namespace {

/// The same file under a second name, which lasts as long as `name` does.
void link_as(const TempFile &name, const TempFile &file) {
  std::filesystem::remove(name.path);
  std::filesystem::create_hard_link(file.path, name.path);
}

} // namespace

TEST_CASE("buffers of one file are ordered across contexts, and through a hard link", "[files][ordering]") {
  FOR_EACH_PAIR();
  const Rig a(pair.from, 1000), b(pair.to, 1000);
  const Bytes given = pattern(a.size);
  upload(a.buffer, given);
  const TempFile file(Bytes(1100)), second_name;
  link_as(second_name, file);
  const Buffer first = file.wrap(a.ctx, 100), second = second_name.wrap(b.ctx, 0, 1100);

  Gate gate(a.stream);
  copy_all(first, a.buffer, a.stream);
  must(ferry_buffer_copy_async(b.buffer, 0, second, 100, b.size, b.stream));
  CHECK(is_held(b.stream));
  fill(first, 7, a.other);            // A write after a read.
  fill(second, 8, b.other, 600, 500); // A write after a write.
  gate.open();
  CHECK_BYTES(download(b.buffer), given);
  CHECK_BYTES(download(first), patched(a.all(7), 500, Bytes(500, 8)));
}

TEST_CASE("a file that is wrapped again follows the work of a buffer that is gone", "[files][ordering]") {
  FOR_EACH_DEVICE();
  const Rig rig(device);
  const TempFile file(rig.all(0));
  Bytes got(rig.size);
  Gate gate(rig.stream);
  fill(file.wrap(rig.ctx), 7, rig.stream);
  const Buffer again = file.wrap(make_ctx("host"), 0, rig.size, O_RDONLY);
  CHECK(waits_for(gate, [&] { return ferry_buffer_read(got.data(), again, 0, got.size()); }));
  CHECK_BYTES(got, rig.all(7));
}

TEST_CASE("work on a file waits for nothing but writers of its bytes", "[files][ordering]") {
  FOR_EACH_DEVICE();
  const Rig rig(device);
  const Bytes given = pattern(3000);
  const TempFile file(given), another(given);
  const Buffer held = file.wrap(rig.ctx), again = file.wrap(rig.ctx);
  const Gate gate(rig.stream);
  fill(held, 7, rig.stream, 0, 1001);
  must(ferry_buffer_copy_async(rig.buffer, 0, held, 2000, 1000, rig.stream));

  upload(again, Bytes(999, 1), 1001);
  CHECK_BYTES(download(again, 1001), patched(slice(given, 1001, 1999), 0, Bytes(999, 1)));
  CHECK_BYTES(download(another.wrap(rig.ctx)), given);
  CHECK_BYTES(file.read(0, 1001), slice(given, 0, 1001));
}

TEST_CASE("one column shard of a file does not wait for another", "[files][arrays][ordering]") {
  FOR_EACH_DEVICE();
  const Array left{FERRY_U8, {8, 256}, {512, 1}}, right{FERRY_U8, left.shape, left.strides, 256},
      packed{FERRY_U8, left.shape};
  const Rig rig(device, packed.end());
  const TempFile file(Bytes(right.end()));
  fill(rig.buffer, 1, rig.other);
  fill(rig.spare, 2, rig.other);
  Gate gate(rig.stream);
  CHECK_OK(copy_array(file.wrap(rig.ctx), left, rig.buffer, packed, rig.stream));
  CHECK_OK(copy_array(file.wrap(rig.ctx), right, rig.spare, packed, rig.other));
  CHECK_OK(ferry_stream_sync(rig.other));
  CHECK_BYTES(file.read(), repeated(patched(Bytes(512, 2), 0, Bytes(256, 0)), right.end()));
  CHECK_OK(copy_array(rig.spare, packed, file.wrap(rig.ctx), left, rig.other));
  CHECK(is_held(rig.other));
  gate.open();
  CHECK_BYTES(download(rig.spare), rig.all(1));
}

TEST_CASE("a write to a file holds its source's values as of the call", "[files][ordering]") {
  FOR_EACH_DEVICE();
  const Rig rig(device);
  const Bytes given = pattern(rig.size);
  for (const Kind kind : all_kinds) {
    CAPTURE(kind);
    const TempFile file;
    const Buffer src = make_buffer(rig.ctx, kind, given);
    Gate gate(rig.stream);
    copy_all(file.wrap(rig.ctx, 0, rig.size), src, rig.stream);
    fill(src, 9, rig.other);
    gate.open();
    CHECK_OK(ferry_stream_sync(rig.other));
    CHECK_OK(ferry_stream_sync(rig.stream));
    CHECK_BYTES(file.read(), given);
  }
}

TEST_CASE("a small write of raw memory follows the read of a file that fills it", "[files][ordering]") {
  FOR_EACH_DEVICE();
  Bytes memory(100);
  const Rig rig(device, memory.size());
  const TempFile file(rig.all(7));
  const Buffer buffer = file.wrap(rig.ctx);
  CHECK_OK(ferry_buffer_read_async(memory.data(), buffer, 0, rig.size, rig.stream));
  CHECK_OK(ferry_buffer_write_async(rig.buffer, 0, memory.data(), rig.size, rig.other));
  CHECK_BYTES(download(rig.buffer), rig.all(7));
}

TEST_CASE("syncs and events of a file wait for the work on it", "[files][ordering]") {
  FOR_EACH_DEVICE();
  const Rig rig(device), owner("host");
  const TempFile file(rig.all(0));
  const Buffer buffer = file.wrap(owner.ctx);
  const std::function<ferry_status()> waits[] = {
      [&] { return ferry_buffer_sync(file.wrap(rig.ctx), 5, 1, FERRY_IN); },
      [&] { return ferry_ctx_sync(owner.ctx); },
      [&] {
        Event event;
        must(ferry_buffer_record(buffer, 0, rig.size, FERRY_IN, event.out()));
        return ferry_event_wait(event, FERRY_FOREVER);
      }};
  uint8_t value = 0;
  for (const auto &wait : waits) {
    Gate gate(rig.stream);
    fill(rig.buffer, ++value, rig.stream);
    copy_all(buffer, rig.buffer, rig.stream);
    CHECK(waits_for(gate, wait));
    CHECK_BYTES(file.read(), rig.all(value));
  }
}

TEST_CASE("threads that each wrap one file over and over stay ordered", "[files][threads]") {
  const Rig rig(devices().front());
  constexpr size_t threads = 4, rounds = 50;
  const TempFile file(Bytes(threads * 100));
  std::atomic<int> stale = 0;
  std::vector<std::thread> running;
  for (size_t index = 0; index < threads; ++index)
    running.emplace_back([&, offset = index * 100] {
      const Stream stream = make_stream(rig.ctx);
      for (size_t round = 1; round <= rounds; ++round) {
        fill(file.wrap(rig.ctx, offset, 100), round, stream);
        stale += download(file.wrap(rig.ctx, offset, 100)) != Bytes(100, round);
      }
    });
  for (std::thread &thread : running)
    thread.join();
  CHECK(stale == 0);
}

TEST_CASE("buffers overlap where they name the same bytes of one file", "[files][overlaps]") {
  const Rig rig(devices().front()), host("host");
  const TempFile file(rig.all(0)), another(rig.all(0)), second_name;
  link_as(second_name, file);
  const Buffer middle = file.wrap(rig.ctx, 100, 100);
  CHECK(overlaps(middle, middle));
  CHECK(overlaps(middle, file.wrap(host.ctx, 199, 50, O_RDONLY)));
  CHECK(overlaps(view(middle, 0, 1), second_name.wrap(rig.ctx, 0, 101)));
  CHECK(!overlaps(view(middle, 1, 99), second_name.wrap(rig.ctx, 0, 101)));
  CHECK(!overlaps(middle, file.wrap(rig.ctx, 200)));
  CHECK(!overlaps(middle, another.wrap(rig.ctx)));
  CHECK(!overlaps(middle, rig.buffer));

  // Neither a mapping of the file, nor memory whose address happens to be one of its offsets.
  void *mapping = mmap(nullptr, rig.size, PROT_READ, MAP_SHARED, file.open(), 0);
  REQUIRE(mapping != MAP_FAILED);
  CHECK(!overlaps(middle, wrap(host.ctx, mapping, rig.size, FERRY_BUFFER_READ_ONLY)));
  munmap(mapping, rig.size);
  const Descriptor vast(memfd_create("vast", MFD_CLOEXEC));
  const auto address = reinterpret_cast<uintptr_t>(host_pointer(host.buffer));
  or_errno(ftruncate(vast, static_cast<off_t>(address + host.size)), "ftruncate");
  CHECK(!overlaps(wrap_file(host.ctx, vast, address, host.size), host.buffer));
}

TEST_CASE("a host function that declares a file may use its bytes through a descriptor",
          "[files][host_functions]") {
  FOR_EACH_DEVICE();
  const Rig rig(device);
  const TempFile file(rig.all(0));
  const Buffer buffer = file.wrap(rig.ctx);
  Bytes seen;
  Gate gate(rig.other);
  fill(buffer, 1, rig.other);
  const auto replace = [&](ferry_status status) {
    seen = file.read(100, 50);
    file.write(100, Bytes(50, 2));
    return status;
  };
  call(rig.stream, replace, {arg(buffer, FERRY_INOUT, 100, 50)});
  copy_all(rig.buffer, file.wrap(rig.ctx), rig.other);
  gate.open();
  CHECK_BYTES(download(rig.buffer), patched(rig.all(1), 100, Bytes(50, 2)));
  CHECK_BYTES(seen, Bytes(50, 1));
}

TEST_CASE("a task copies and flushes its part of a file ahead of later work", "[files][tasks]") {
  FOR_EACH_DEVICE();
  const Rig rig(device);
  const Bytes given = pattern(rig.size), old = pattern(rig.size, 2);
  upload(rig.buffer, given);
  const TempFile file(old);
  const Buffer buffer = file.wrap(rig.ctx);
  uint32_t flags[2] = {};
  const auto body = [&](Parts parts, ferry_status) {
    flags[0] = ferry_buffer_flags(parts[0]);
    flags[1] = ferry_buffer_flags(parts[1]);
    const Stream own = make_stream(rig.ctx);
    copy_all(parts[0], parts[2], own);
    must(ferry_buffer_copy(parts[0], 10, parts[1], 0, 20));
    must(ferry_buffer_copy(parts[0], 1, parts[0], 0, 99));
    must(ferry_buffer_flush_async(parts[0], own));
    return ferry_stream_sync(own);
  };
  Gate gate(rig.stream);
  task(rig.stream,
       {arg(buffer, FERRY_OUT, 101, 100), arg(buffer, FERRY_IN, 1000, 20), arg(rig.buffer, FERRY_IN, 0, 100)},
       body);
  copy_all(rig.spare, file.wrap(rig.ctx), rig.other);
  fill(buffer, 9, rig.other);
  gate.open();
  CHECK_OK(ferry_stream_sync(rig.stream));
  const Bytes part = patched(slice(given, 0, 100), 10, slice(old, 1000, 20));
  CHECK_BYTES(download(rig.spare), patched(old, 101, patched(part, 1, slice(part, 0, 99))));
  CHECK(flags[0] == FERRY_BUFFER_FILE);
  CHECK(flags[1] == (FERRY_BUFFER_FILE | FERRY_BUFFER_READ_ONLY));
}

TEST_CASE("a task moves bytes between two parts of one file that overlap", "[files][tasks]") {
  const Rig rig("host");
  const Bytes old = pattern(large_size + 5);
  const TempFile file(old);
  const Buffer to = file.wrap(rig.ctx, 5), from = file.wrap(rig.ctx, 0, large_size);
  task(rig.stream, {arg(to, FERRY_OUT), arg(from, FERRY_IN)},
       [](Parts parts, ferry_status) { return ferry_buffer_copy(parts[0], 0, parts[1], 0, large_size); });
  CHECK_OK(ferry_stream_sync(rig.stream));
  CHECK_BYTES(file.read(), patched(old, 5, slice(old, 0, large_size)));
}

TEST_CASE("a flush follows the writes to its bytes, from any stream and buffer", "[files][flush]") {
  FOR_EACH_DEVICE();
  const Rig rig(device), other("host");
  const TempFile file(rig.all(0));
  const Buffer buffer = file.wrap(rig.ctx);
  Gate gate(other.stream);
  fill(file.wrap(other.ctx, 1000, 100), 7, other.stream);
  CHECK_OK(ferry_buffer_flush_async(view(buffer, 0, 1000), rig.stream));
  CHECK_OK(ferry_stream_sync(rig.stream));
  CHECK_OK(ferry_buffer_flush_async(buffer, nullptr));
  CHECK_OK(ferry_buffer_flush_async(view(buffer, 1099, 1, FERRY_BUFFER_READ_ONLY), rig.stream));
  CHECK(is_held(default_stream(rig.ctx)));
  CHECK(is_held(rig.stream));
  gate.open();
  CHECK_OK(ferry_stream_sync(default_stream(rig.ctx)));
  CHECK_BYTES(file.read(), patched(rig.all(0), 1000, Bytes(100, 7)));
  CHECK_OK(ferry_stream_sync(rig.stream));
}

TEST_CASE("only a file is flushed, on a stream of its context", "[files][flush][errors]") {
  const Rig rig("host"), other("host");
  const TempFile file(rig.all(0));
  const Gate gate(rig.stream);
  CHECK_STATUS(ferry_buffer_flush_async(rig.buffer, rig.stream), FERRY_ERR_INVALID);
  CHECK_LAST_ERROR("file");
  CHECK_STATUS(ferry_buffer_flush_async(nullptr, rig.stream), FERRY_ERR_INVALID);
  CHECK_STATUS(ferry_buffer_flush_async(file.wrap(other.ctx), rig.stream), FERRY_ERR_CONTEXT_MISMATCH);
  CHECK(pending(rig.stream) == 1);
}
