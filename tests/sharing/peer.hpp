// A second process, which makes the calls that a test asks for. Its buffers are in numbered slots.
#pragma once

#include "support/checks.hpp"
#include "support/gate.hpp"
#include "support/handles.hpp"

#include <sys/types.h>

namespace ferry::test {

class Peer {
public:
  /// `settings` are "NAME=value", for its environment.
  explicit Peer(std::vector<std::string> settings = {});
  Peer(const Peer &) = delete;
  Peer &operator=(const Peer &) = delete;
  /// Checks that it exits well, with whatever it still holds.
  ~Peer();

  // After a failure, ferry_last_error() is not the peer's; error() is.
  /// A buffer of those bytes, on the device's shared context.
  ferry_ticket offer(const std::string &device, uint32_t flags, const Bytes &bytes, size_t slot = 0);
  /// An empty `device` is no context.
  ferry_status import(const ferry_ticket &ticket, const std::string &device = "", size_t slot = 0);
  std::string device(size_t slot = 0);
  Bytes read(size_t slot = 0);
  ferry_status write(const Bytes &bytes, size_t slot = 0);
  void release(size_t slot = 0);
  /// Only root can. As after any such change, the peer is then hidden from others unless it is `visible`.
  void become(uid_t user, bool visible = true);
  /// Limits the peer, as `ulimit` does.
  void limit(int resource, uint64_t value);
  /// SIGKILL. It has ended when this returns.
  void kill();
  /// SIGSTOP, until the next request.
  void stop();

  [[nodiscard]] const std::string &error() const { return error_; }

  struct Request;

private:
  ferry_status ask(const Request &request, const Bytes &given = {}, Bytes *answer = nullptr);
  Bytes demand(const Request &request, const Bytes &given = {});

  int socket_;
  pid_t process_ = 0;
  std::string error_;
};

/// A kind of memory that can be shared.
struct Memory {
  std::string device;
  uint32_t flags;

  [[nodiscard]] bool on_device() const { return device != "host" && (flags & FERRY_BUFFER_PINNED) == 0; }
  friend std::ostream &operator<<(std::ostream &out, const Memory &memory) {
    return out << memory.device << ((memory.flags & FERRY_BUFFER_PINNED) != 0 ? ", pinned" : "");
  }
};
/// Of every device under test.
const std::vector<Memory> &memories();

ferry_ticket export_ticket(ferry_buffer *buffer);
Buffer import_ticket(ferry_ctx *ctx, const ferry_ticket &ticket, uint32_t flags = 0);
ferry_ctx_stats stats_of(ferry_ctx *ctx);
/// How many descriptors and mappings of the library's shared memory this process has.
size_t shared_objects();

} // namespace ferry::test

#define FOR_EACH_MEMORY()                                                                                    \
  const ::ferry::test::Memory memory = GENERATE(from_range(::ferry::test::memories()));                      \
  CAPTURE(memory)

/// The peer's call fails with that status, and a message that has `part`.
#define CHECK_PEER_FAILS(peer, call, expected, part)                                                         \
  do {                                                                                                       \
    CHECK(std::string(ferry_status_name((peer).call)) == ferry_status_name(expected));                       \
    CHECK_CONTAINS((peer).error(), part);                                                                    \
  } while (false)

#define REQUIRE_PEER_OK(peer, call)                                                                          \
  do {                                                                                                       \
    const ferry_status peers_status = (peer).call;                                                           \
    INFO((peer).error());                                                                                    \
    REQUIRE(peers_status == FERRY_OK);                                                                       \
  } while (false)
