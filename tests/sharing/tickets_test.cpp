// What cannot be exported or imported gets an error that says why.
#include "sharing/peer.hpp"

#include <cstring>
#include <unistd.h>

using namespace ferry::test;

namespace {

/// Where a ticket has some of its fields.
namespace at {
constexpr size_t checksum = 8, version = 16, machine = 40, pid_space = 48, user = 56, process = 60;
constexpr size_t block_size = 72, offset = 80, size = 88;
} // namespace at

/// As a library with other values would have written it.
ferry_ticket rewritten(ferry_ticket ticket, size_t place, auto value) {
  std::memcpy(&ticket.bytes[place], &value, sizeof value);
  uint64_t sum = 0xcbf29ce484222325;
  for (const uint8_t byte : std::span(ticket.bytes).subspan(at::version))
    sum = (sum ^ byte) * 0x100000001b3;
  std::memcpy(&ticket.bytes[at::checksum], &sum, sizeof sum);
  return ticket;
}

} // namespace

TEST_CASE("a change to any byte of a ticket is noticed") {
  FOR_EACH_MEMORY();
  Peer peer;
  const Ctx ctx = make_ctx(memory.device);
  const ferry_ticket ticket = peer.offer(memory.device, memory.flags, pattern(64));
  Buffer buffer;
  size_t noticed = 0;
  for (size_t index = 0; index < sizeof ticket; ++index) {
    ferry_ticket damaged = ticket;
    damaged.bytes[index] ^= 1U << index % 8;
    const ferry_status status = ferry_buffer_import(ctx, &damaged, 0, buffer.out());
    noticed += status == FERRY_ERR_INVALID && !buffer && std::strstr(ferry_last_error(), "damaged") ? 1 : 0;
  }
  CHECK(noticed == sizeof ticket);
  CHECK_BYTES(download(import_ticket(ctx, ticket)), pattern(64));
}

TEST_CASE("a ticket from elsewhere, or one that does not fit its memory, is refused") {
  const Buffer buffer = alloc(make_ctx("host"), 4096, FERRY_BUFFER_SHAREABLE);
  const ferry_ticket ticket = export_ticket(buffer);
  Peer peer;
  CHECK_PEER_FAILS(peer, import({}), FERRY_ERR_INVALID, "no ticket");
  CHECK_PEER_FAILS(peer, import(rewritten(ticket, at::version, 0x630201)), FERRY_ERR_UNSUPPORTED,
                   "from gpuferry 99.2.1, and this is");
  CHECK_PEER_FAILS(peer, import(rewritten(ticket, at::machine, 1)), FERRY_ERR_INVALID, "another machine");
  const ferry_ticket of_no_process = rewritten(ticket, at::process, INT32_MAX);
  CHECK_PEER_FAILS(peer, import(of_no_process), FERRY_ERR_INVALID, "stale");
  CHECK_PEER_FAILS(peer, import(rewritten(of_no_process, at::pid_space, 1)), FERRY_ERR_INVALID,
                   "PID namespace");
  CHECK_PEER_FAILS(peer, import(rewritten(ticket, at::size, 4097)), FERRY_ERR_INVALID, "damaged");
  CHECK_PEER_FAILS(peer, import(rewritten(ticket, at::offset, UINT64_MAX)), FERRY_ERR_INVALID, "damaged");
  const ferry_ticket larger = rewritten(rewritten(ticket, at::block_size, 8192), at::size, 8192);
  CHECK_PEER_FAILS(peer, import(larger), FERRY_ERR_INVALID, "damaged");
  Buffer refused;
  CHECK_STATUS(ferry_buffer_import(nullptr, &larger, 0, refused.out()), FERRY_ERR_INVALID);
  REQUIRE_PEER_OK(peer, import(rewritten(ticket, at::version, ferry_version())));
}

TEST_CASE("only the same user can import") {
  const uid_t one = 65533, another = 65534;
  const Buffer own = alloc(make_ctx("host"), 16, FERRY_BUFFER_SHAREABLE);
  Peer exporter, same, other;
  CHECK_PEER_FAILS(other, import(rewritten(export_ticket(own), at::user, geteuid() + 1)), FERRY_ERR_INVALID,
                   "only the same user");
  if (geteuid() != 0) {
    WARN("not tested with real other users, which takes root");
    return;
  }
  exporter.become(one);
  same.become(one);
  other.become(another);
  const ferry_ticket ticket = exporter.offer("host", FERRY_BUFFER_SHAREABLE, pattern(16));
  REQUIRE_PEER_OK(same, import(ticket));
  CHECK_BYTES(same.read(), pattern(16));
  CHECK_PEER_FAILS(other, import(ticket), FERRY_ERR_INVALID, "only the same user");

  // It is the system that decides, and not what the ticket says.
  CHECK_PEER_FAILS(other, import(rewritten(ticket, at::user, another)), FERRY_ERR_INVALID,
                   "the system hides");
  const ferry_ticket for_root = rewritten(ticket, at::user, 0);
  Buffer refused;
  CHECK_STATUS(ferry_buffer_import(nullptr, &for_root, 0, refused.out()), FERRY_ERR_INVALID);

  exporter.become(one, false);
  CHECK_PEER_FAILS(same, import(ticket), FERRY_ERR_INVALID, "PR_SET_DUMPABLE");
}

TEST_CASE("a buffer that is not shareable says what to use instead") {
  FOR_EACH_DEVICE();
  const Ctx ctx = make_ctx(device);
  const bool can = driver_of(device) != "opencl";
  ferry_ticket ticket;
  CHECK_STATUS(ferry_buffer_export(alloc(ctx, 16), &ticket), can ? FERRY_ERR_INVALID : FERRY_ERR_UNSUPPORTED);
  CHECK_LAST_ERROR("FERRY_BUFFER_SHAREABLE");
  CHECK_STATUS(ferry_buffer_export(alloc(ctx, 16, FERRY_BUFFER_PINNED), &ticket), FERRY_ERR_INVALID);
  CHECK_LAST_ERROR("FERRY_BUFFER_SHAREABLE");
  if (!can) {
    Buffer refused;
    CHECK_STATUS(ferry_buffer_alloc(ctx, 16, FERRY_BUFFER_SHAREABLE, refused.out()), FERRY_ERR_UNSUPPORTED);
    CHECK_LAST_ERROR("FERRY_BUFFER_SHAREABLE | FERRY_BUFFER_PINNED");
  }
}

TEST_CASE("bad arguments are refused") {
  const Ctx ctx = make_ctx("host");
  const Buffer buffer = alloc(ctx, 16, FERRY_BUFFER_SHAREABLE);
  ferry_ticket ticket;
  Buffer out;
  CHECK_STATUS(ferry_buffer_export(nullptr, &ticket), FERRY_ERR_INVALID);
  CHECK_STATUS(ferry_buffer_export(buffer, nullptr), FERRY_ERR_INVALID);
  call(default_stream(ctx), [&](ferry_status) { return ferry_buffer_export(buffer, &ticket); });
  CHECK_STATUS(ferry_ctx_sync(ctx), FERRY_ERR_INVALID);

  Peer peer;
  ticket = peer.offer("host", FERRY_BUFFER_SHAREABLE, pattern(16));
  CHECK_STATUS(ferry_buffer_import(ctx, nullptr, 0, out.out()), FERRY_ERR_INVALID);
  CHECK_STATUS(ferry_buffer_import(ctx, &ticket, 0, nullptr), FERRY_ERR_INVALID);
  CHECK_STATUS(ferry_buffer_import(ctx, &ticket, FERRY_BUFFER_ZERO, out.out()), FERRY_ERR_INVALID);
  CHECK_STATUS(ferry_buffer_import(reinterpret_cast<ferry_ctx *>(buffer.get()), &ticket, 0, out.out()),
               FERRY_ERR_INVALID);
  CHECK_STATUS(ferry_buffer_wrap(ctx, &ticket, 1, FERRY_BUFFER_SHAREABLE, nullptr, nullptr, out.out()),
               FERRY_ERR_INVALID);

  const Buffer imported = import_ticket(ctx, ticket, FERRY_BUFFER_READ_ONLY);
  CHECK_STATUS(ferry_buffer_write(imported, 0, "x", 1), FERRY_ERR_READ_ONLY);
  CHECK_STATUS(ferry_buffer_export(imported, &ticket), FERRY_ERR_INVALID);
  CHECK_LAST_ERROR("pass on its ticket");
}
