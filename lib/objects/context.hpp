// The object behind ferry_ctx.
#pragma once

#include "driver/registry.hpp"
#include "exec/channel.hpp"
#include "memory/allocator.hpp"
#include "objects/stream.hpp"

#include <gpuferry/stats.h>

#include <optional>

namespace ferry {

/// When its last reference has gone, it waits for the work on its lanes and its blocks, and then
/// closes. So queued work can point to the contexts that it uses without holding them.
class Context final : public Handle, private Continuation, public Link<Context> {
public:
  static constexpr Tag type_tag = Tag::context;

  enum class Kind : uint8_t { shared, is_private, adopted };

  Context(const driver::Device &device, std::unique_ptr<driver::Session> session, Kind kind);

  /// Never 0, and larger for later contexts.
  [[nodiscard]] uint64_t id() const noexcept { return id_; }
  [[nodiscard]] const ferry_device_info *device() const noexcept { return device_; }
  [[nodiscard]] const ferry_device_info &info() const noexcept { return *device_; }
  [[nodiscard]] driver::Session &session() const noexcept { return *session_; }
  [[nodiscard]] const driver::Caps &caps() const noexcept { return session_->caps(); }
  [[nodiscard]] Health &health() const noexcept { return session_->health(); }
  /// For messages: "cuda:0", or "cuda:0 (private context 3)".
  [[nodiscard]] std::string description() const;

  driver::Channels &channels() noexcept { return *channels_; }
  [[nodiscard]] Workers &deferred_free() const noexcept { return deferred_free_; }
  Allocator &allocator(bool pinned) noexcept { return pinned ? pinned_memory_ : device_memory_; }
  Stream &default_stream() noexcept { return default_stream_; }
  Ref<Stream> retain_default_stream() noexcept;
  /// For work of that size that belongs to no stream and waits for nothing. Small work has a lane of
  /// its own, so that it never queues behind large.
  Lane &service_lane(size_t bytes);

  /// With a queue of another library's, see Lane::open(). Without a `name`, a trace numbers it as a stream.
  Lane &open_lane(std::unique_ptr<driver::Queue> adopted = nullptr, const char *name = nullptr);
  /// The lane is closed some time after its work has finished.
  void abandon_lane(Lane &lane) noexcept;

  /// Has `release` called when the context has closed.
  void on_close(ReleaseFunction release);

  /// For work that none of its lanes counts. Use only Tally::include().
  Tally &streamless_tally() noexcept { return tallies_[thread_slot()]; }
  ferry_ctx_stats stats();

  void sync();
  /// Whether the vendor has none of its work in hand, so that a call which waits for that would not.
  bool quiet() noexcept;

  /// Keeps the object, but not the vendor's context, for a job that refers to it.
  void hold() noexcept { holds_.fetch_add(1, std::memory_order_relaxed); }
  void let_go() noexcept;

  /// What is known about the vendor's copies between this context and older ones. Keeping it in the
  /// younger of the two means that it never grows with contexts that come and go.
  struct Peers {
    std::mutex probing;
    SpinLock lock;
    std::map<std::pair<uint64_t, uint64_t>, bool> works; ///< By the ids of destination and source.
  } peers;

  /// The library's own kernels, by name. One that the device cannot run is null.
  struct BuiltIns {
    std::mutex mutex;
    std::map<std::string_view, std::unique_ptr<driver::Function>> functions;
  } built_ins;

private:
  ~Context() override = default;
  void last_release() noexcept override;
  void run() noexcept override;
  bool suspend_while_busy() noexcept;
  Mark any_pending() noexcept;
  void close() noexcept;

  // These need mutex_.
  void for_each_lane(const auto &visit);
  void close_abandoned(size_t attempts) noexcept;

  std::unique_ptr<driver::Session> session_;
  const ferry_device_info *const device_;
  Workers &deferred_free_;
  const uint64_t id_;
  const Kind kind_;
  std::atomic<size_t> holds_{1};
  std::atomic<uint64_t> streams_traced_{0};
  std::optional<driver::Channels> channels_;
  Allocator device_memory_;
  Allocator pinned_memory_;

  struct alignas(cache_line) Shard : Tally {};
  std::array<Shard, thread_slots> tallies_;

  std::mutex mutex_;
  std::vector<ReleaseFunction> on_close_;
  List<Lane> lanes_;
  List<Lane> abandoned_;
  Failure abandoned_failure_; // The first that a closed lane had yet to report.
  std::array<std::atomic<Lane *>, 2> service_lanes_{};
  Stream default_stream_; // Last, so that no failure in the constructor can leave its lane open.
};

} // namespace ferry
