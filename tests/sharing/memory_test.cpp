// Both processes have the same bytes, and each orders its own work on them.
#include "sharing/peer.hpp"
#include "support/kernels.hpp"

#include <algorithm>
#include <future>

using namespace ferry::test;

TEST_CASE("the devices that must be shared are here") {
  for (const std::string &device : required_devices()) {
    CAPTURE(device);
    CHECK(std::ranges::count(all_devices(), device) == 1);
  }
}

TEST_CASE("each process sees what the other writes") {
  FOR_EACH_MEMORY();
  const Ctx ctx = make_ctx(memory.device);
  Peer peer;
  for (const size_t size : {size_t{0}, size_t{1}, 3 * MiB + 5}) {
    CAPTURE(size);
    const Buffer buffer = alloc(ctx, size, memory.flags | FERRY_BUFFER_ZERO);
    CHECK(ferry_buffer_flags(buffer) == memory.flags);
    REQUIRE_PEER_OK(peer, import(export_ticket(buffer)));
    CHECK(peer.device() == (memory.on_device() ? memory.device : "host"));
    CHECK_BYTES(peer.read(), Bytes(size));
    upload(buffer, pattern(size, 1));
    CHECK_BYTES(peer.read(), pattern(size, 1));
    REQUIRE_PEER_OK(peer, write(pattern(size, 2)));
    CHECK_BYTES(download(buffer), pattern(size, 2));
    peer.release();
  }
}

TEST_CASE("a view's ticket stands for its bytes, and is read-only if it is") {
  FOR_EACH_MEMORY();
  const Ctx ctx = make_ctx(memory.device);
  const Buffer buffer = alloc(ctx, 9000, memory.flags);
  const Bytes bytes = pattern(9000);
  upload(buffer, bytes);
  Peer peer;
  REQUIRE_PEER_OK(peer, import(export_ticket(view(view(buffer, 1000, 8000), 3097, 77)), memory.device));
  CHECK_BYTES(peer.read(), slice(bytes, 4097, 77));
  REQUIRE_PEER_OK(peer, write(pattern(77, 2)));
  CHECK_BYTES(download(buffer), patched(bytes, 4097, pattern(77, 2)));

  REQUIRE_PEER_OK(peer, import(export_ticket(view(buffer, 5, 10, FERRY_BUFFER_READ_ONLY)), memory.device, 1));
  CHECK_BYTES(peer.read(1), slice(bytes, 5, 10));
  CHECK_PEER_FAILS(peer, write({1}, 1), FERRY_ERR_READ_ONLY, "read-only");
}

TEST_CASE("export waits for the buffer's writes, and for nothing else") {
  FOR_EACH_MEMORY();
  const Ctx ctx = make_ctx(memory.device);
  const Stream stream = make_stream(ctx), other = make_stream(ctx);
  const Buffer buffer = alloc_async(stream, 4096, memory.flags | FERRY_BUFFER_ZERO);
  Peer peer;
  std::future<ferry_ticket> ticket;
  Gate writer(stream);
  fill(buffer, 0x5A, stream, 0, 2048);
  const Gate reader(other, {arg(buffer, FERRY_IN)});

  REQUIRE_PEER_OK(peer, import(export_ticket(view(buffer, 2048, 2048))));
  ticket = std::async(std::launch::async, [&] { return export_ticket(buffer); });
  CHECK_BYTES(peer.read(), Bytes(2048));
  CHECK(ticket.wait_for(std::chrono::milliseconds(20)) == std::future_status::timeout);
  writer.open();
  REQUIRE_PEER_OK(peer, import(ticket.get()));
  CHECK_BYTES(peer.read(), patched(Bytes(4096), 0, Bytes(2048, 0x5A)));
}

TEST_CASE("poisoned bytes are not exported") {
  FOR_EACH_MEMORY();
  const Ctx ctx = make_ctx(memory.device);
  const Stream stream = make_stream(ctx);
  const Buffer buffer = alloc(ctx, 64, memory.flags);
  ferry_ticket ticket = export_ticket(buffer);
  Gate(stream, {arg(buffer, FERRY_OUT)}).open(FERRY_ERR_KERNEL);
  CHECK_STATUS(ferry_buffer_export(buffer, &ticket), FERRY_ERR_KERNEL);
  CHECK(std::count(std::begin(ticket.bytes), std::end(ticket.bytes), 0) == sizeof ticket);
  upload(buffer, pattern(64));
  CHECK_OK(ferry_buffer_export(buffer, &ticket));
}

TEST_CASE("imported memory is copied to and from every device") {
  FOR_EACH_MEMORY();
  const size_t size = 300 * KiB + 1;
  Peer peer;
  Bytes bytes = pattern(size);
  const Ctx ctx = make_ctx(memory.device);
  const Buffer imported = import_ticket(ctx, peer.offer(memory.device, memory.flags, bytes));
  CHECK(ferry_buffer_flags(imported) == (memory.flags & FERRY_BUFFER_PINNED));
  uint64_t seed = 1;
  for (const std::string &device : devices()) {
    CAPTURE(device);
    const Buffer other = alloc(make_ctx(device, 0), size);
    copy_all(other, imported, nullptr);
    CHECK_BYTES(download(other), bytes);
    upload(other, bytes = pattern(size, ++seed));
    copy_all(imported, other, nullptr);
    CHECK_OK(ferry_buffer_sync(imported, 0, size, FERRY_IN));
    CHECK_BYTES(peer.read(), bytes);
  }
}

TEST_CASE("shared host memory is pinned on both sides, where the device can pin") {
  FOR_EACH_DEVICE();
  const Ctx ctx = make_ctx(device);
  const Buffer on_device = alloc(ctx, 4096), plain = alloc(ctx, 4096, FERRY_BUFFER_PINNED);
  Bytes pageable(4096);
  const std::string expected =
      route(on_device, driver_of(device) == "opencl" ? wrap(ctx, pageable.data(), 4096).get() : plain.get());
  Peer peer;
  const Buffer own = alloc(ctx, 4096, FERRY_BUFFER_SHAREABLE | FERRY_BUFFER_PINNED);
  const Buffer imported =
      import_ticket(ctx, peer.offer("host", FERRY_BUFFER_SHAREABLE, pattern(4096)), FERRY_BUFFER_PINNED);
  CHECK(route(on_device, own) == expected);
  CHECK(route(on_device, imported) == expected);
  copy_all(on_device, imported, nullptr);
  copy_all(own, on_device, nullptr);
  CHECK_OK(ferry_buffer_sync(own, 0, 4096, FERRY_IN));
  CHECK_BYTES(std::span(host_pointer(own), 4096), pattern(4096));
}

TEST_CASE("kernels read imported memory and write shareable memory", "[kernels]") {
  FOR_EACH_MEMORY();
  if (std::count(kernel_devices().begin(), kernel_devices().end(), memory.device) == 0)
    return; // kernel_devices() has said why.
  const uint64_t count = 500;
  Peer peer;
  const Ctx ctx = make_ctx(memory.device);
  const Buffer in = import_ticket(ctx, peer.offer(memory.device, memory.flags, bytes_of(counting(count))));
  const Buffer out = alloc(ctx, 4 * count, memory.flags);
  launch(make_kernel(ctx, add1_source, "add1"), count, {arg(out, FERRY_OUT), arg(in, FERRY_IN), value(count)},
         nullptr);
  REQUIRE_PEER_OK(peer, import(export_ticket(out), "", 1));
  CHECK_BYTES(peer.read(1), bytes_of(counting(count, 1)));
}

TEST_CASE("all of a process's buffers of the same memory are ordered with each other") {
  FOR_EACH_MEMORY();
  const bool own = GENERATE(false, true);
  CAPTURE(own);
  Peer peer;
  const Ctx ctx = make_ctx(memory.device);
  const Ctx elsewhere = make_ctx("host");
  const Stream stream = make_stream(ctx);
  const Buffer original = own ? alloc(ctx, 256, memory.flags | FERRY_BUFFER_ZERO) : Buffer();
  const ferry_ticket ticket =
      own ? export_ticket(original) : peer.offer(memory.device, memory.flags, Bytes(256));
  const Buffer copy = alloc(elsewhere, 256);

  Gate gate(stream);
  fill(import_ticket(ctx, ticket), 0x33, stream); // It is released before its work has run.
  const Buffer second = import_ticket(memory.on_device() ? ctx : elsewhere, ticket);
  copy_all(copy, second, nullptr);
  CHECK_STATUS(ferry_event_wait(record(default_stream(elsewhere)), 10'000'000), FERRY_ERR_TIMEOUT);
  gate.open();
  CHECK_BYTES(download(copy), Bytes(256, 0x33));
  CHECK_BYTES(own ? download(original) : peer.read(), Bytes(256, 0x33));
}

TEST_CASE("imports of the same memory overlap each other, and the exporter's own buffer", "[overlaps]") {
  FOR_EACH_MEMORY();
  Peer peer;
  const Ctx ctx = make_ctx(memory.device), elsewhere = make_ctx("host");
  const Buffer own = alloc(ctx, 256, memory.flags);
  const Buffer part = import_ticket(memory.on_device() ? ctx : elsewhere, export_ticket(view(own, 100, 50)));
  CHECK(overlaps(part, view(own, 149, 1)));
  CHECK_FALSE(overlaps(part, view(own, 150, 100)));

  const ferry_ticket ticket = peer.offer(memory.device, memory.flags, Bytes(256));
  const Buffer first = import_ticket(ctx, ticket);
  const Buffer second = import_ticket(memory.on_device() ? ctx : elsewhere, ticket, FERRY_BUFFER_READ_ONLY);
  CHECK(overlaps(view(first, 0, 101), view(second, 100, 1)));
  CHECK_FALSE(overlaps(view(first, 0, 100), view(second, 100, 1)));
  CHECK_FALSE(overlaps(first, own));
}

TEST_CASE("device memory belongs to one context of its device") {
  FOR_EACH_MEMORY();
  if (!memory.on_device())
    return;
  Peer peer;
  const Ctx ctx = make_ctx(memory.device), second = make_ctx(memory.device);
  const Buffer own = alloc(ctx, 16, memory.flags);
  Buffer refused;
  for (const ferry_ticket &ticket :
       {peer.offer(memory.device, memory.flags, pattern(16)), export_ticket(own)}) {
    for (const std::string &device : devices()) {
      if (device == memory.device)
        continue;
      CHECK_STATUS(ferry_buffer_import(make_ctx(device, 0), &ticket, 0, refused.out()),
                   FERRY_ERR_CONTEXT_MISMATCH);
      CHECK_LAST_ERROR("but got " + device);
    }
    const Buffer first = import_ticket(ctx, ticket);
    CHECK_STATUS(ferry_buffer_import(second, &ticket, 0, refused.out()), FERRY_ERR_CONTEXT_MISMATCH);
    CHECK_LAST_ERROR("has that device memory already");
    CHECK(ferry_buffer_ctx(import_ticket(nullptr, ticket)) == ctx.get());
    CHECK_STATUS(ferry_buffer_import(ctx, &ticket, FERRY_BUFFER_PINNED, refused.out()), FERRY_ERR_INVALID);
    CHECK_LAST_ERROR("cannot be pinned");
  }
}

TEST_CASE("threads import and release the same memory at once") {
  FOR_EACH_MEMORY();
  Peer peer;
  const Ctx ctx = make_ctx(memory.device);
  const Bytes bytes = pattern(64);
  const Buffer own = alloc(ctx, 64, memory.flags);
  upload(own, bytes);
  const std::array tickets{peer.offer(memory.device, memory.flags, bytes), export_ticket(own)};
  std::array<std::future<size_t>, 4> threads;
  for (auto &thread : threads)
    thread = std::async(std::launch::async, [&] {
      size_t right = 0;
      for (size_t round = 0; round < 40; ++round)
        right += download(import_ticket(ctx, tickets.at(round % 2))) == bytes ? 1 : 0;
      return right;
    });
  for (auto &thread : threads)
    CHECK(thread.get() == 40);
}
