// The object behind ferry_ctx.
#pragma once

#include "core/allocator.hpp"
#include "core/stream.hpp"
#include "driver/channel.hpp"
#include "driver/registry.hpp"

#include <optional>

namespace ferry {

/// When its last reference has gone, it waits for the work on its lanes and its blocks, and then
/// closes. So queued work can point to the contexts that it uses without holding them.
class Context final : public Handle, private Continuation, public Link<Context> {
public:
  static constexpr Tag type_tag = Tag::context;

  Context(const driver::Device &device, bool exclusive, bool is_private);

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
  [[nodiscard]] Workers &janitor() const noexcept { return janitor_; }
  Allocator &allocator(bool pinned) noexcept { return pinned ? pinned_memory_ : device_memory_; }
  Stream &default_stream() noexcept { return default_stream_; }
  Ref<Stream> retain_default_stream() noexcept;
  /// For work of that size that belongs to no stream and waits for nothing. Small work has a lane of
  /// its own, so that it never queues behind large.
  Lane &service_lane(size_t bytes);

  Lane &open_lane();
  /// The lane is closed some time after its work has finished.
  void abandon_lane(Lane &lane) noexcept;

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
  Workers &janitor_;
  const uint64_t id_;
  const bool is_private_;
  std::atomic<size_t> holds_{1};
  std::optional<driver::Channels> channels_;
  Allocator device_memory_;
  Allocator pinned_memory_;

  std::mutex mutex_;
  List<Lane> lanes_;
  List<Lane> abandoned_;
  Failure abandoned_failure_; // The first that a closed lane had yet to report.
  std::array<std::atomic<Lane *>, 2> service_lanes_{};
  Stream default_stream_; // Last, so that no failure in the constructor can leave its lane open.
};

} // namespace ferry
