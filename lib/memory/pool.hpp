// The stream-ordered cache of one context's blocks, of one kind.
#pragma once

#include "driver/driver.hpp"
#include "order/mark.hpp"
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

  /// Any of its work that is not known to have finished, or an empty mark. Asks no vendor.
  virtual Mark any_pending() noexcept = 0;
  /// Whether all of its unfinished work is on that stream.
  virtual bool busy_only_on(const Clock *stream) noexcept = 0;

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
    /// Asks the vendor how far the mark's stream has got. Never waits.
    virtual void poll(Mark mark) noexcept = 0;
    /// Returns false if it has given up, because the wait might never end.
    virtual bool wait(Mark mark, bool out_of_memory) = 0;

  protected:
    ~Supplier() = default;
  };

  struct WaitPolicy {
    bool throttles = false; ///< Past the bound, let the device catch up first.
    bool frees = false;     ///< Out of memory, free idle blocks,
    bool waits = false;     ///< and then wait for released ones.
  };

  /// `what` names the memory in messages. The cache holds up to `bound` bytes.
  Pool(Supplier &supplier, std::string what, uint64_t bound, uint64_t max_block) noexcept
      : supplier_(supplier), what_(std::move(what)), bound_(bound),
        max_block_(std::min(max_block, largest_block)) {}
  /// Every block must have been given back, and be idle.
  ~Pool() { trim(); }

  /// A block of at least `size` bytes, which is not 0. It is idle, or busy only on `stream`.
  Block &take(size_t size, const Clock *stream, WaitPolicy policy);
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

  /// Some work on the oldest block that is still busy, or an empty mark.
  Mark oldest_pending() noexcept;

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

  using Lock = std::unique_lock<SpinLock>;
  // These need lock_. Those that are given it let it go while they ask a vendor.
  SizeClass &class_of(const Block &block) noexcept { return classes_[block.size_class]; }
  Block *reuse(Lock &lock, size_t size, const Clock *stream) noexcept;
  void add_idle(Block &block) noexcept;
  void remove_idle(Block &block) noexcept;
  void remove_busy(Block &block) noexcept;
  Mark reap(Block &block) noexcept;
  void reap_polling(Lock &lock, const auto &search) noexcept;
  void reap_one(Lock &lock, SizeClass &sized) noexcept;
  Mark reap_oldest() noexcept;
  void reap_all(Lock &lock) noexcept;

  Block &take_uncached(size_t size, const Clock *stream, WaitPolicy policy, const Maker *special);
  Block *try_reuse(size_t size, const Clock *stream) noexcept;
  Block *try_make(size_t size, const Maker *special, Failure &refusal);
  bool wait_for_one(bool out_of_memory);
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
