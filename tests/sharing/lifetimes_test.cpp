// Shared memory lasts as long as it is used, and no longer.
#include "sharing/peer.hpp"

#include <fstream>
#include <sys/resource.h>

using namespace ferry::test;

namespace {

uint64_t held_by(ferry_ctx *ctx) {
  const ferry_ctx_stats stats = stats_of(ctx);
  return stats.in_use_bytes + stats.cached_bytes + stats.pinned_bytes;
}

bool nothing_is_left() {
  return eventually([] { return shared_objects() == 0; });
}

} // namespace

TEST_CASE("shareable blocks neither come from the pool nor go to it") {
  FOR_EACH_MEMORY();
  const size_t size = 2 * MiB;
  const Ctx ctx = make_ctx(memory.device);
  alloc(ctx, size, memory.flags & FERRY_BUFFER_PINNED);
  REQUIRE(held_by(ctx) == size);
  Buffer buffer = alloc(ctx, size, memory.flags);
  CHECK(held_by(ctx) == 2 * size);
  CHECK(shared_objects() != 0);

  const Stream stream = make_stream(ctx);
  const Buffer copy = alloc(make_ctx("host"), size);
  Gate gate(stream);
  fill(buffer, 9, stream);
  copy_all(copy, buffer, stream);
  buffer.reset();
  CHECK(held_by(ctx) == 2 * size);
  gate.open();
  CHECK_BYTES(download(copy), Bytes(size, 9));
  CHECK(eventually([&] { return held_by(ctx) == size; }));
  CHECK(nothing_is_left());
}

TEST_CASE("shareable blocks count towards the limit, and push cached ones out") {
  FOR_EACH_MEMORY();
  const Ctx ctx = make_ctx(memory.device);
  Buffer refused;
  CHECK_STATUS(ferry_buffer_alloc(ctx, SIZE_MAX, memory.flags, refused.out()), FERRY_ERR_OUT_OF_MEMORY);
  if ((memory.flags & FERRY_BUFFER_PINNED) != 0)
    return; // It has no limit.
  CHECK_OK(ferry_ctx_set_memory_limit(ctx, 5 * MiB));
  alloc(ctx, 4 * MiB);
  for (int round = 0; round < 3; ++round) {
    const Buffer buffer = alloc(ctx, 4 * MiB, memory.flags);
    CHECK_STATUS(ferry_buffer_alloc(ctx, 2 * MiB, memory.flags, refused.out()), FERRY_ERR_OUT_OF_MEMORY);
    CHECK_LAST_ERROR("the limit is");
  }
}

TEST_CASE("a ticket is valid while the exporter holds any of the buffer, and needs none of its threads") {
  FOR_EACH_MEMORY();
  Peer peer;
  const Ctx ctx = make_ctx(memory.device);
  Buffer buffer = alloc(ctx, 100, memory.flags), refused;
  const ferry_ticket ticket = export_ticket(buffer);
  Buffer part = view(buffer, 1, 1);
  buffer.reset();
  REQUIRE_PEER_OK(peer, import(ticket));
  part.reset();
  const Buffer successor = alloc(ctx, 100, memory.flags); // It may well have the same descriptor.
  CHECK_PEER_FAILS(peer, import(ticket, "", 1), FERRY_ERR_INVALID, "stale");
  CHECK_STATUS(ferry_buffer_import(ctx, &ticket, 0, refused.out()), FERRY_ERR_INVALID);
  CHECK_LAST_ERROR("stale");

  const ferry_ticket theirs = peer.offer(memory.device, memory.flags, pattern(100), 2);
  if (!memory.on_device()) // A vendor's driver may want its process's help.
    peer.stop();
  CHECK_BYTES(download(import_ticket(ctx, theirs)), pattern(100));
  CHECK(eventually([&] { return !memory.on_device() || shared_objects() == 2; }));
  peer.kill();
  CHECK_STATUS(ferry_buffer_import(ctx, &theirs, 0, refused.out()), FERRY_ERR_INVALID);
  CHECK_LAST_ERROR("stale");
}

TEST_CASE("memory that the exporter has released stays until its importers release it or are killed") {
  FOR_EACH_MEMORY();
  const size_t size = 2 * MiB;
  const Ctx ctx = make_ctx(memory.device);
  Buffer buffer = alloc(ctx, size, memory.flags);
  upload(buffer, pattern(size));
  Peer first, second;
  REQUIRE_PEER_OK(first, import(export_ticket(buffer)));
  REQUIRE_PEER_OK(second, import(export_ticket(buffer)));
  buffer.reset();
  CHECK_OK(ferry_ctx_trim(ctx));
  alloc(ctx, size, (memory.flags & FERRY_BUFFER_PINNED) | FERRY_BUFFER_ZERO);
  CHECK_OK(ferry_ctx_sync(ctx));
  CHECK_OK(ferry_ctx_trim(ctx));

  CHECK_BYTES(first.read(), pattern(size));
  REQUIRE_PEER_OK(first, write(pattern(size, 2)));
  const bool killed_first = GENERATE(false, true);
  killed_first ? first.kill() : first.release();
  CHECK_BYTES(second.read(), pattern(size, 2));
  CHECK(held_by(ctx) == (memory.on_device() ? size : 0));
  killed_first ? second.release() : second.kill();
  CHECK(eventually([&] { return held_by(ctx) == 0; }));
  CHECK(nothing_is_left());
}

TEST_CASE("an importer of host memory survives the exporter's death, and nothing is left after both") {
  FOR_EACH_MEMORY();
  if (memory.on_device())
    return;
  Peer peer;
  const Ctx ctx = make_ctx(memory.device);
  Buffer imported = import_ticket(ctx, peer.offer(memory.device, memory.flags, pattern(MiB)));

  // Only the mappings of a file that no folder lists hold it, so the system frees it with the last of them.
  std::ifstream maps("/proc/self/maps");
  std::string mapping;
  const auto address = reinterpret_cast<uintptr_t>(host_pointer(imported));
  while (std::getline(maps, mapping) && std::stoull(mapping, nullptr, 16) != address) {
  }
  CHECK_CONTAINS(mapping, "memfd:gpuferry-");

  peer.kill();
  const Buffer on_device = alloc(ctx, MiB);
  copy_all(on_device, imported, nullptr);
  CHECK_BYTES(download(on_device), pattern(MiB));
  upload(on_device, pattern(MiB, 2));
  copy_all(imported, on_device, nullptr);
  CHECK_BYTES(download(imported), pattern(MiB, 2));
  imported.reset();
  CHECK(nothing_is_left());
}

TEST_CASE("an exporter exits while an importer has memory that it has released") {
  FOR_EACH_MEMORY();
  const Ctx ctx = make_ctx(memory.device);
  Buffer imported;
  {
    Peer peer;
    imported = import_ticket(ctx, peer.offer(memory.device, memory.flags, pattern(64)));
    peer.release();
    CHECK_BYTES(download(imported), pattern(64));
  }
  imported.reset();
  CHECK(nothing_is_left());
}

TEST_CASE("the system's limits are named, and leave nothing behind") {
  Peer peer;
  const Buffer own = alloc(make_ctx("host"), 16, FERRY_BUFFER_SHAREABLE);
  peer.offer("host", FERRY_BUFFER_SHAREABLE, pattern(16));
  peer.limit(RLIMIT_FSIZE, 8192);
  CHECK_THROWS(peer.offer("host", FERRY_BUFFER_SHAREABLE, pattern(8193), 1));
  CHECK_CONTAINS(peer.error(), "ulimit -f");

#ifdef FERRY_SANITIZED
  WARN("running out of descriptors is not tested, since a sanitizer's runtime needs some");
  return;
#endif
  peer.limit(RLIMIT_NOFILE, 32);
  size_t made = 1;
  CHECK_THROWS([&] {
    for (; made < 32; ++made)
      peer.offer("host", FERRY_BUFFER_SHAREABLE, pattern(16), made);
  }());
  CHECK_CONTAINS(peer.error(), "ulimit -n");
  CHECK_PEER_FAILS(peer, import(export_ticket(own), "", made), FERRY_ERR_OUT_OF_MEMORY, "ulimit -n");
  for (size_t slot = 0; slot < made; ++slot)
    peer.release(slot);
  // Imports of host memory keep no descriptor.
  for (size_t slot = 0; slot < 40; ++slot) {
    const Buffer another = alloc(ferry_buffer_ctx(own), 1, FERRY_BUFFER_SHAREABLE);
    REQUIRE_PEER_OK(peer, import(export_ticket(another), "", slot));
  }
}
