// A context's device memory or its pinned memory: the pool, joined to the vendor and to the trackers.
#pragma once

#include "memory/pool.hpp"
#include "order/progress.hpp"

namespace ferry {

class Context;

class TrackedBlock final : public Block {
public:
  /// Owns memory that is not the session's to free.
  struct Source {
    virtual ~Source() = default;
  };

  TrackedBlock(driver::Session &session, bool pinned, const driver::Memory &allocated, Ref<Allocation> record,
               std::unique_ptr<Source> source = nullptr) noexcept
      : Block(allocated), session_(session), allocation_(std::move(record)), source_(std::move(source)),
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

  Mark any_pending() noexcept;
  bool known_idle() noexcept override { return any_pending().number == 0; }
  bool poll_idle() noexcept override;
  bool busy_only_on(const void *stream) noexcept override;
  std::function<void()> waiter() override;

  /// What other libraries know it by, once ferry_buffer_native() has told them; else 0. See adoption.hpp.
  std::atomic<uint64_t> lent_as{0};
  /// For the buffer that has the block.
  alignas(std::max_align_t) std::byte handle_room[96];

private:
  driver::Session &session_;
  const Ref<Allocation> allocation_;
  std::unique_ptr<Source> source_;
  const bool pinned_;
  std::atomic<bool> published_{false};
  std::atomic<bool> exported_{false};
  SpinLock publishing_;
};

class Allocator final : private Pool::Supplier, private Job {
public:
  Allocator(Context &context, bool pinned);

  /// The block is free of poison, and idle unless its work is all on `stream`.
  TrackedBlock &take(size_t size, const Clock *stream, Pool::WaitPolicy policy);
  Pool &pool() noexcept { return pool_; }
  /// Some unfinished work on a released block, or an empty mark.
  Mark any_pending() noexcept;

private:
  /// Asks for another shrink when a busy block has become idle.
  struct Reminder final : Continuation {
    explicit Reminder(Allocator &owner) noexcept : allocator(owner) {}
    void set(Mark mark) noexcept;
    void run() noexcept override;

    Allocator &allocator;
    std::atomic<bool> is_set{false};
  };

  std::unique_ptr<Block> make_block(size_t size) override;
  void shrink_later() noexcept override;
  void relieve() override;
  /// Brings the cache back within its bound.
  void run() noexcept override;

  Context &context_;
  const bool pinned_;
  std::atomic<bool> shrinking_{false};
  Reminder reminder_{*this};
  Pool pool_;
};

} // namespace ferry
