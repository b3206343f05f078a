#include "exec/peer.hpp"

#include "exec/executor.hpp"
#include "os/log.hpp"

#include <random>

namespace ferry {
namespace {

constexpr size_t probe_bytes = 64 * KiB;

Engine::Peers &peers_of(Engine &dst, Engine &src) noexcept { return (dst.id() > src.id() ? dst : src).peers; }

bool probe(Engine &dst, Engine &src) {
  if (!dst.session().connect(src.session()))
    return false;
  // Bytes that differ with every probe, since the blocks may hold those of an earlier one.
  static constinit std::atomic<uint32_t> probes{0};
  std::minstd_rand random(++probes);
  std::vector<std::byte> sent(probe_bytes), received(probe_bytes);
  std::generate(sent.begin(), sent.end(), [&] { return static_cast<std::byte>(random() >> 8); });

  const auto to_memory = dst.borrow_memory(probe_bytes), from_memory = src.borrow_memory(probe_bytes);
  const driver::Address to{nullptr, &dst.session(), to_memory->handle};
  const driver::Address from{nullptr, &src.session(), from_memory->handle};
  const Command round_trip[] = {{nullptr, Route::staged, probe_bytes, Copy{from, {sent.data()}}},
                                {&dst, Route::peer, probe_bytes, Copy{to, from}},
                                {nullptr, Route::staged, probe_bytes, Copy{{received.data()}, to}}};
  Execution().resume(round_trip, nullptr);
  if (sent != received)
    log_debug("the peer copy from ", src.info().name, " to ", dst.info().name,
              " loses data, and is not used");
  return sent == received;
}

} // namespace

std::optional<bool> known_peer_copy(Engine &dst, Engine &src) noexcept {
  if (std::string_view(dst.info().driver) != src.info().driver)
    return false;
  Engine::Peers &peers = peers_of(dst, src);
  const std::lock_guard lock(peers.lock);
  const auto entry = peers.works.find({dst.id(), src.id()});
  return entry != peers.works.end() ? std::optional(entry->second) : std::nullopt;
}

bool peer_copy_works(Engine &dst, Engine &src) noexcept {
  if (const std::optional<bool> known = known_peer_copy(dst, src))
    return *known;
  Engine::Peers &peers = peers_of(dst, src);
  const std::lock_guard probing(peers.probing);
  if (const std::optional<bool> known = known_peer_copy(dst, src))
    return *known;

  bool works = false;
  const Failure failure = attempt([&] { works = probe(dst, src); });
  log_debug("peer copy from ", src.info().name, " to ", dst.info().name, ": ",
            works ? "works" : "staged instead", failure ? "; " : "", failure.message());
  // A shortage of memory may pass, so then the next copy tries again.
  if (failure.status() != FERRY_ERR_OUT_OF_MEMORY) {
    const std::lock_guard lock(peers.lock);
    attempt([&] { peers.works.emplace(std::pair(dst.id(), src.id()), works); });
  }
  return works;
}

} // namespace ferry
