// Allocations, wraps, views and host pointers.
#include "conformance/fixtures.hpp"
#include "support/checks.hpp"
#include "support/native.hpp"

using namespace ferry::test;

TEST_CASE("an allocation has the size and the flags that were asked for", "[buffers]") {
  FOR_EACH_DEVICE();
  const Rig rig(device);
  for (const uint32_t pinned : {0U, uint32_t{FERRY_BUFFER_PINNED}})
    for (const size_t size : {size_t{0}, size_t{1}, size_t{257}, MiB + 1}) {
      CAPTURE(pinned, size);
      const uint32_t flags = pinned | FERRY_BUFFER_ZERO;
      for (const Buffer &buffer : {alloc(rig.ctx, size, flags), alloc_async(rig.stream, size, flags)}) {
        CHECK(ferry_buffer_size(buffer) == size);
        CHECK(ferry_buffer_flags(buffer) == pinned);
        CHECK_BYTES(download(buffer), Bytes(size));
      }
    }
}

TEST_CASE("FERRY_BUFFER_ZERO clears a block that was used before", "[buffers]") {
  FOR_EACH_DEVICE();
  const Rig rig(device);
  const size_t size = 1001;
  for (const uint32_t pinned : {0U, uint32_t{FERRY_BUFFER_PINNED}}) {
    CAPTURE(pinned);
    upload(alloc(rig.ctx, size, pinned), pattern(size));
    CHECK_BYTES(download(alloc(rig.ctx, size, pinned | FERRY_BUFFER_ZERO)), Bytes(size));

    Gate gate(rig.stream);
    fill(alloc_async(rig.stream, size, pinned), 7, rig.stream);
    const size_t before = pending(rig.stream);
    const Buffer zeroed = alloc_async(rig.stream, size, pinned | FERRY_BUFFER_ZERO);
    CHECK(pending(rig.stream) == before + 1);
    gate.open();
    CHECK_BYTES(download(zeroed), Bytes(size));
    CHECK_OK(ferry_stream_sync(rig.stream));
  }
}

TEST_CASE("the host can load and store through a host pointer after a sync", "[buffers]") {
  FOR_EACH_DEVICE();
  const Rig rig(device);
  for (const Kind kind : addressable_kinds(device)) {
    CAPTURE(kind);
    const Buffer buffer = make_buffer(rig.ctx, kind, rig.all(0));
    const std::span memory(host_pointer(buffer), rig.size);
    CHECK(host_pointer(view(buffer, 33, 10)) == &memory[33]);

    upload(rig.buffer, pattern(rig.size));
    copy_all(buffer, rig.buffer, rig.stream);
    CHECK_OK(ferry_buffer_sync(buffer, 0, rig.size, FERRY_INOUT));
    CHECK_BYTES(memory, pattern(rig.size));
    std::fill(memory.begin(), memory.end(), 9);
    copy_all(rig.spare, buffer, rig.stream);
    CHECK_BYTES(download(rig.spare), rig.all(9));
  }
}

TEST_CASE("device memory has a host pointer on the host device only", "[buffers]") {
  FOR_EACH_DEVICE();
  const Rig rig(device);
  void *pointer = nullptr;
  const ferry_status expected = device == "host" ? FERRY_OK : FERRY_ERR_UNSUPPORTED;
  CHECK_STATUS(ferry_buffer_host_pointer(rig.buffer, &pointer), expected);
  CHECK((pointer != nullptr) == (device == "host"));
}

TEST_CASE("a wrap is the caller's own memory", "[buffers]") {
  FOR_EACH_DEVICE();
  Loan loan(pattern(Rig::default_size));
  const Rig rig(device);
  const Buffer buffer = loan.wrap(rig.ctx);
  CHECK(host_pointer(buffer) == loan.bytes.data());
  CHECK(ferry_buffer_size(buffer) == rig.size);
  CHECK(ferry_buffer_flags(buffer) == 0);
  CHECK_BYTES(download(buffer), pattern(rig.size));
  upload(buffer, rig.all(3));
  CHECK_BYTES(loan.bytes, rig.all(3));
  CHECK(ferry_buffer_size(wrap(rig.ctx, nullptr, 0)) == 0);
}

TEST_CASE("memory that is pinned already can be wrapped as pinned, and outlives the wrap", "[buffers]") {
  FOR_EACH_PAIR();
  const Rig a(pair.from), b(pair.to);
  for (const Kind kind : {Kind::pinned, Kind::pinned_wrap}) {
    CAPTURE(kind);
    const Buffer owner = make_buffer(a.ctx, kind, pattern(a.size));
    const uint32_t flags = ferry_buffer_flags(owner);
    Releases releases;
    Buffer inner;
    REQUIRE_OK(ferry_buffer_wrap(b.ctx, host_pointer(owner) + 5, 1000, FERRY_BUFFER_PINNED,
                                 Releases::function, releases.owe(), inner.out()));
    copy_all(b.buffer, inner, b.stream);
    inner.reset();
    CHECK_OK(ferry_stream_sync(b.stream));
    CHECK_BYTES(download(b.buffer, 0, 1000), slice(pattern(a.size), 5, 1000));
    CHECK(ferry_buffer_flags(owner) == flags);
    copy_all(a.buffer, owner, a.stream);
    CHECK_BYTES(download(a.buffer), pattern(a.size));
    CHECK(releases.come()); // Until then the pages may be locked, so their owner must not free them.
  }
}

TEST_CASE("a pinned wrap of part of another works on after the outer one is given back", "[buffers]") {
  FOR_EACH_DEVICE();
  Loan loan(pattern(64 * KiB));
  const Rig rig(device);
  Buffer outer = loan.wrap(rig.ctx, FERRY_BUFFER_PINNED);
  Buffer inner;
  REQUIRE_OK(loan.try_wrap(rig.ctx, FERRY_BUFFER_PINNED, 10001, rig.size, inner.out()));
  outer.reset();
  CHECK(eventually([&] { return loan.releases == 1; }));
  copy_all(rig.buffer, inner, rig.stream);
  CHECK_BYTES(download(rig.buffer), slice(loan.bytes, 10001, rig.size));
  CHECK(loan.releases == 1);
  inner.reset();
  CHECK(loan.comes_back());
}

TEST_CASE("two pinned wraps of one page each outlive the other", "[buffers]") {
  FOR_EACH_PAIR();
  constexpr size_t page = 4 * KiB, size = 100;
  Loan loan(pattern(2 * page));
  const size_t start = -reinterpret_cast<uintptr_t>(loan.bytes.data()) % page;
  const Rig a(pair.from, size), b(pair.to, size);
  for (const size_t distance : {size_t{0}, 10 * size})
    for (const size_t kept : {0, 1}) {
      CAPTURE(distance, kept);
      std::array<Buffer, 2> wraps;
      REQUIRE_OK(loan.try_wrap(a.ctx, FERRY_BUFFER_PINNED, start, size, wraps[0].out()));
      REQUIRE_OK(loan.try_wrap(b.ctx, FERRY_BUFFER_PINNED, start + distance, size, wraps[1].out()));
      const int releases = loan.releases;
      wraps[1 - kept].reset();
      CHECK(eventually([&] { return loan.releases == releases + 1; }));

      const Rig &rig = kept == 0 ? a : b;
      const Bytes data = pattern(size, 2 + distance + kept);
      upload(rig.buffer, data);
      copy_all(wraps[kept], rig.buffer, rig.stream);
      wraps[kept].reset();
      CHECK(loan.comes_back());
      CHECK_BYTES(slice(loan.bytes, start + kept * distance, size), data);
    }
}

TEST_CASE("a view shares its parent's bytes at any alignment, and keeps them alive", "[buffers]") {
  FOR_EACH_DEVICE();
  const Rig rig(device);
  for (const Kind kind : all_kinds) {
    CAPTURE(kind);
    Buffer parent = make_buffer(rig.ctx, kind, pattern(rig.size));
    const Buffer outer = view(parent, 3, 1001), inner = view(outer, 10, 77);
    CHECK(ferry_buffer_size(inner) == 77);
    CHECK(ferry_buffer_ctx(inner) == rig.ctx.get());
    CHECK(ferry_buffer_flags(inner) == ferry_buffer_flags(parent));
    CHECK(ferry_buffer_size(view(parent, rig.size, 0)) == 0);

    fill(inner, 5, rig.stream);
    const Bytes expected = patched(pattern(rig.size), 13, Bytes(77, 5));
    CHECK_BYTES(download(parent), expected);
    parent.reset();
    const Buffer usurper = make_buffer(rig.ctx, kind, rig.all(1)); // It would get the block if it were free.
    CHECK_BYTES(download(outer), slice(expected, 3, 1001));
  }
}

TEST_CASE("a read-only buffer can be read, and refuses every kind of write", "[buffers]") {
  FOR_EACH_DEVICE();
  const Bytes data = pattern(Rig::default_size);
  Loan loan(data);
  const Rig rig(device);
  upload(rig.buffer, data);
  const Buffer guarded = view(rig.buffer, 0, rig.size, FERRY_BUFFER_READ_ONLY);
  const Buffer view_of_guarded = view(guarded, 0, rig.size);
  const Buffer lent = loan.wrap(rig.ctx, FERRY_BUFFER_READ_ONLY);
  const Buffer locked = loan.wrap(rig.ctx, FERRY_BUFFER_READ_ONLY | FERRY_BUFFER_PINNED);
  CHECK(ferry_buffer_flags(rig.buffer) == 0);

  const uint8_t byte = 1;
  for (ferry_buffer *buffer : {guarded.get(), view_of_guarded.get(), lent.get(), locked.get()}) {
    CHECK((ferry_buffer_flags(buffer) & FERRY_BUFFER_READ_ONLY) != 0);
    CHECK_STATUS(ferry_buffer_write(buffer, 0, &byte, 1), FERRY_ERR_READ_ONLY);
    CHECK_STATUS(ferry_buffer_write_async(buffer, 0, &byte, 1, rig.stream), FERRY_ERR_READ_ONLY);
    CHECK_STATUS(ferry_buffer_copy(buffer, 0, rig.spare, 1, 1), FERRY_ERR_READ_ONLY);
    CHECK_STATUS(ferry_buffer_copy_async(buffer, 0, rig.spare, 1, 1, rig.stream), FERRY_ERR_READ_ONLY);
    CHECK_STATUS(ferry_buffer_fill_async(buffer, 0, 1, &byte, 1, rig.stream), FERRY_ERR_READ_ONLY);
    CHECK_STATUS(ferry_buffer_sync(buffer, 0, 1, FERRY_OUT), FERRY_ERR_READ_ONLY);
    CHECK_STATUS(ferry_buffer_sync(buffer, 0, 1, FERRY_INOUT), FERRY_ERR_READ_ONLY);
    CHECK_OK(ferry_buffer_sync(buffer, 0, 1, FERRY_IN));
    fill(rig.spare, 0, rig.stream);
    copy_all(rig.spare, buffer, rig.stream);
    CHECK_BYTES(download(rig.spare), data);
  }
}

TEST_CASE("pages that the process cannot write can be wrapped as read-only, pinned or not", "[buffers]") {
  FOR_EACH_DEVICE();
  static constexpr std::array<uint8_t, 5> constant{2, 3, 5, 7, 11};
  const Rig rig(device, constant.size());
  for (const uint32_t pinned : {0U, uint32_t{FERRY_BUFFER_PINNED}}) {
    auto *memory = const_cast<uint8_t *>(constant.data());
    fill(rig.buffer, 0, rig.stream);
    copy_all(rig.buffer, wrap(rig.ctx, memory, rig.size, FERRY_BUFFER_READ_ONLY | pinned), rig.stream);
    CHECK_BYTES(download(rig.buffer), constant);
  }
}
