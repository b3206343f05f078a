// The hardware may read a packet as soon as it has a type. To see it at that very moment, the thread that
// has reserved it is stepped one instruction at a time.
#include "layer.hpp"

#include <csignal>
#include <cstring>

namespace hsa_layer {
namespace {

struct Watch {
  const Packet *slot;
  bool seen;
  Packet first_seen;
};
[[gnu::tls_model("initial-exec")]] thread_local Watch watch; // A signal handler must not allocate it.

} // namespace

#if defined(__x86_64__) && !defined(FERRY_HSA_NO_STEPPING)
bool can_watch_headers() {
  struct sigaction action {};
  action.sa_flags = SA_SIGINFO;
  action.sa_sigaction = [](int, siginfo_t *, void *context) {
    constexpr greg_t trap_flag = 0x100;
    greg_t &flags = static_cast<ucontext_t *>(context)->uc_mcontext.gregs[REG_EFL];
    if (watch.slot) {
      watch.first_seen = *watch.slot;
      watch.seen = (watch.first_seen.dispatch.header & 0xff) != HSA_PACKET_TYPE_INVALID;
    }
    flags = watch.slot && !watch.seen ? flags | trap_flag : flags & ~trap_flag;
  };
  return sigaction(SIGTRAP, &action, nullptr) == 0;
}
#else
bool can_watch_headers() { return false; }
#endif

void watch_header(const Packet &slot) {
  watch = {&slot, false, {}};
  sigset_t trap; // The library's threads block it.
  sigemptyset(&trap);
  sigaddset(&trap, SIGTRAP);
  pthread_sigmask(SIG_UNBLOCK, &trap, nullptr);
  std::raise(SIGTRAP);
}

bool header_came_last(const Packet &slot) {
  if (watch.slot != &slot)
    return true;
  watch.slot = nullptr;
  // NOLINTNEXTLINE(bugprone-suspicious-memory-comparison): a packet has no padding.
  return std::memcmp(&watch.first_seen, &slot, sizeof slot) == 0;
}

} // namespace hsa_layer
