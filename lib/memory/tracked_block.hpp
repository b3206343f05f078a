// A block of a vendor's memory, with the work that uses it.
#pragma once

#include "memory/address_index.hpp"
#include "memory/pool.hpp"

namespace ferry {

class TrackedBlock final : public Block {
public:
  /// Owns memory that is not the session's to free.
  struct Source {
    virtual ~Source() = default;
  };

  TrackedBlock(driver::Session &session, bool pinned, const driver::Memory &allocated, Ref<Allocation> known,
               std::unique_ptr<Source> source = nullptr) noexcept
      : Block(allocated), session_(session), allocation_(std::move(known)), source_(std::move(source)),
        pinned_(pinned) {}
  ~TrackedBlock() override;

  [[nodiscard]] Allocation &allocation() const noexcept { return *allocation_; }
  [[nodiscard]] bool pinned() const noexcept { return pinned_; }
  [[nodiscard]] driver::Address address() const noexcept {
    return memory.host ? driver::Address{memory.host} : driver::Address{nullptr, &session_, memory.handle, 0};
  }
  /// Makes raw pointers into the block count as uses of it, from now until it is freed. Programs that
  /// never ask for its address do not pay for that.
  void publish();

  /// Another library may queue work on it, so it leaves the pool, and is freed only after that work.
  void mark_exported() noexcept { exported_ = retired = true; }

  Mark any_pending() noexcept override;
  bool busy_only_on(const Clock *stream) noexcept override;

  /// Set while other libraries know it, through ferry_buffer_native(). See interop/adoption.hpp.
  std::atomic<KnownBlock *> lent{nullptr};
  /// Ends that, for the buffer's last release.
  void (*forget_lent)(TrackedBlock &) noexcept = nullptr;
  /// For the buffer that has the block.
  alignas(std::max_align_t) std::byte handle_room[96];

private:
  [[nodiscard]] address_index::Entry index_entry() const noexcept;

  driver::Session &session_;
  const Ref<Allocation> allocation_;
  std::unique_ptr<Source> source_;
  const bool pinned_;
  std::atomic<bool> published_{false};
  std::atomic<bool> exported_{false};
  SpinLock publishing_;
};

} // namespace ferry
