// The stream-ordered cache of one context's blocks, of one kind.
#pragma once

#include "driver/driver.hpp"
#include "support/list.hpp"

#include <functional>

namespace ferry {

struct ByAge;
struct BySize;

/// An allocation, with the pool's view of the work that uses it.
class Block : public Link<Block, ByAge>, public Link<Block, BySize> {
public:
  explicit Block(const driver::Memory &allocation) noexcept;
  virtual ~Block() = default;

  /// Whether its work is known to have finished. Asks no vendor.
  virtual bool known_idle() noexcept = 0;
  /// The same, asking the vendor. Never waits.
  virtual bool poll_idle() noexcept = 0;
  /// Whether all of its unfinished work is on that stream.
  virtual bool busy_only_on(const void *stream) noexcept = 0;
  /// A function that waits for its work, and outlives the block. Empty if that work depends on a host
  /// function.
  virtual std::function<void()> waiter() = 0;

  const driver::Memory memory;
  size_t size_class;
  /// Work that the pool cannot see may use it, so it is freed rather than reused.
  std::atomic<bool> retired{false};
};

/// The size of the block that serves a request: eight classes for each doubling.
size_t rounded_size(size_t size) noexcept;

class Pool {
public:
  class Supplier {
  public:
    /// The block's destructor frees the memory.
    virtual std::unique_ptr<Block> make_block(size_t size) = 0;
    /// Asks for a call of shrink() on a library thread.
    virtual void shrink_later() noexcept = 0;
    /// Has other pools on the device give up their idle blocks.
    virtual void relieve() = 0;

  protected:
    ~Supplier() = default;
  };

  enum class WaitPolicy {
    none,  ///< Fail rather than free or wait for anything.
    brief, ///< Free idle blocks, but wait for no released one.
    full   ///< Also wait for released blocks that are not behind a host function.
  };

  /// `what` names the memory in messages. The cache holds up to `bound` bytes.
  Pool(Supplier &supplier, std::string what, uint64_t bound, uint64_t max_block) noexcept
      : supplier_(supplier), what_(std::move(what)), bound_(bound),
        max_block_(std::min(max_block, largest_block)) {}
  /// Every block must have been given back, and be idle.
  ~Pool() { trim(); }

  /// A block of at least `size` bytes, which is not 0. It is idle, or busy only on `stream`.
  Block &take(size_t size, const void *stream, WaitPolicy policy);
  using Maker = std::function<std::unique_ptr<Block>(size_t size)>;
  /// A new block of exactly `size` bytes from `make`. It counts towards the limit, and is never reused.
  Block &take_special(size_t size, WaitPolicy policy, const Maker &make);
  /// Returns at once, and calls no vendor.
  void give(Block &block) noexcept;

  /// Frees every idle block.
  void trim() noexcept;
  /// Frees the idle blocks that are retired. Frees others, oldest first, while the cache is past its bound
  /// or the pool past its limit.
  void shrink() noexcept;
  /// For all blocks, in use or cached. 0 is no limit.
  void set_limit(uint64_t bytes) noexcept;

  /// Calls `visit` with the oldest block that is still busy, if there is one.
  void with_oldest_busy(const auto &visit) noexcept {
    const std::lock_guard lock(lock_);
    if (Block *block = oldest_busy())
      visit(*block);
  }

  struct Usage {
    uint64_t in_use = 0;
    uint64_t cached = 0;
    uint64_t peak = 0; ///< Of both together.
  };
  Usage usage() noexcept;
  bool over_bound() noexcept { return usage().cached > bound_; }
  /// Whether shrink() will have something to free once a busy block has become idle.
  bool wants_to_shrink() noexcept;

private:
  struct SizeClass {
    List<Block, BySize> idle;
    List<Block, BySize> busy;
    Block *cursor = nullptr; // Roves over `busy`, so that stuck blocks at its front hide no others.
  };
  static constexpr uint64_t largest_block = uint64_t{1} << 48;
  static constexpr size_t class_count = 321;           // Enough for that.
  static constexpr size_t retired_class = class_count; // No request is served from it.

  // These need lock_.
  SizeClass &class_of(const Block &block) noexcept { return classes_[block.size_class]; }
  Block *reuse(size_t size, const void *stream) noexcept;
  void add_idle(Block &block) noexcept;
  void remove_idle(Block &block) noexcept;
  void remove_busy(Block &block) noexcept;
  bool reap(Block &block) noexcept;
  void reap_one(SizeClass &sized) noexcept;
  void reap_all() noexcept;
  Block *oldest_busy() noexcept;

  Block &take_uncached(size_t size, const void *stream, WaitPolicy policy, const Maker *special);
  Block *try_reuse(size_t size, const void *stream) noexcept;
  Block *try_make(size_t size, const Maker *special, Failure &refusal);
  bool wait_for_one(size_t candidates);
  void free_idle_while(const auto &wanted) noexcept;
  [[noreturn]] void fail_out_of_memory(size_t size, const char *reason);

  Supplier &supplier_;
  const std::string what_;
  const uint64_t bound_;
  const uint64_t max_block_;

  std::mutex freeing_; // Held across frees, so that whoever needs the memory can wait for them.
  SpinLock lock_;
  uint64_t limit_ = UINT64_MAX;
  uint64_t held_ = 0; // In use, cached, or on its way to or from the vendor.
  uint64_t cached_ = 0;
  uint64_t peak_ = 0;
  List<Block, ByAge> idle_;
  List<Block, ByAge> busy_;
  std::array<SizeClass, class_count + 1> classes_;
};

} // namespace ferry
