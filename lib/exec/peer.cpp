#include "exec/peer.hpp"

#include "exec/pipeline.hpp"
#include "os/log.hpp"

#include <random>

namespace ferry {
namespace {

constexpr size_t probe_bytes = 64 * KiB;

Context::Peers &peers_of(Context &dst, Context &src) noexcept {
  return (dst.id() > src.id() ? dst : src).peers;
}

/// Device memory that no tracker knows of. The context may have no references left to take.
class ProbeMemory {
public:
  explicit ProbeMemory(Context &context)
      : context_(context),
        block_(context.allocator(false).take(probe_bytes, nullptr, Pool::WaitPolicy::none)) {}
  ProbeMemory(const ProbeMemory &) = delete;
  ProbeMemory &operator=(const ProbeMemory &) = delete;
  ~ProbeMemory() { context_.allocator(false).pool().give(block_); }

  [[nodiscard]] Endpoint endpoint() const noexcept {
    return {&context_, {nullptr, &context_.session(), block_.memory.handle, 0}, false};
  }

private:
  Context &context_;
  TrackedBlock &block_;
};

bool probe(Context &dst, Context &src) {
  if (!dst.session().connect(src.session()))
    return false;
  // Bytes that differ with every probe, since the blocks may hold those of an earlier one.
  static constinit std::atomic<uint32_t> probes{0};
  std::minstd_rand random(++probes);
  std::vector<std::byte> sent(probe_bytes), received(probe_bytes);
  std::generate(sent.begin(), sent.end(), [&] { return static_cast<std::byte>(random() >> 8); });

  const ProbeMemory to(dst), from(src);
  bool started = false;
  copy_staged(from.endpoint(), {nullptr, {sent.data()}}, probe_bytes, started);
  {
    driver::Channel channel(dst.channels());
    channel.queue().copy(to.endpoint().address, from.endpoint().address, probe_bytes);
    channel.finish();
  }
  copy_staged({nullptr, {received.data()}}, to.endpoint(), probe_bytes, started);
  if (sent != received)
    log_debug("the peer copy from ", src.info().name, " to ", dst.info().name,
              " loses data, and is not used");
  return sent == received;
}

} // namespace

std::optional<bool> known_peer_copy(Context &dst, Context &src) noexcept {
  if (std::string_view(dst.info().driver) != src.info().driver)
    return false;
  Context::Peers &peers = peers_of(dst, src);
  const std::lock_guard lock(peers.lock);
  const auto entry = peers.works.find({dst.id(), src.id()});
  return entry != peers.works.end() ? std::optional(entry->second) : std::nullopt;
}

bool peer_copy_works(Context &dst, Context &src) noexcept {
  if (const std::optional<bool> known = known_peer_copy(dst, src))
    return *known;
  Context::Peers &peers = peers_of(dst, src);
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
