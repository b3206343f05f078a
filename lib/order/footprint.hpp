// The bytes that an operation uses.
#pragma once

#include "order/hazards.hpp"
#include "order/poison.hpp"

namespace ferry {

/// All that is known about one set of bytes. Ranges are addresses if the host can address the memory,
/// and offsets otherwise.
struct Allocation final : RefCounted {
  explicit Allocation(Ref<Poison> known = {}, bool whole = false) noexcept
      : whole_object(whole), poison(std::move(known)) {}

  const bool whole_object; ///< Any use is ordered as a use of all of it.
  SpinLock lock;           ///< For the hazards.
  Hazards hazards;
  Ref<Poison> poison; ///< Replaced only while no buffer has the memory.
};

enum class Access : uint8_t { read = 1, write = 2, read_write = 3 };
inline bool reads(Access access) noexcept { return access != Access::write; }
inline bool writes(Access access) noexcept { return access != Access::read; }

struct Use {
  Allocation *allocation; ///< Valid until the call returns.
  Poison *poison;         ///< Two uses measure their bytes alike exactly if they have the same.
  Range bytes;
  uint64_t context; ///< The id of the context whose buffer it is, or 0.
  Access access;
  bool sparse = false;    ///< A write that leaves gaps, so it lifts no poison.
  bool overtakes = false; ///< A task's use of memory that it has not declared: see Lane::overtake().
  mutable bool overtook = false;
  /// If there are any, only those of `bytes` that are in them are used. Lane::submit_at_once() takes none.
  Runs *runs = nullptr;

  [[nodiscard]] ByteSet touched() const noexcept { return {bytes, runs}; }
  [[nodiscard]] ByteSet ordered_bytes() const noexcept {
    return allocation->whole_object ? Range::everything() : touched();
  }
  /// For a copy that outlives the call.
  void retain() const noexcept {
    poison->retain();
    if (runs)
      runs->retain();
  }
  void release() const noexcept {
    poison->release();
    if (runs)
      runs->release();
  }
};
using Uses = std::span<const Use>;

/// Why that call must not run with these uses: a poisoned input or a lost context.
Failure find_failure(Uses uses, const Position &call) noexcept;
/// Poisons what the operation was to write or, if it succeeded, lifts the poison from that.
void settle(Uses uses, const Failure &outcome, Mark operation, uint64_t queued = 0) noexcept;

/// Collects an operation's uses during the call that queues it.
class Footprint : Immovable {
public:
  ~Footprint() {
    for (RefCounted *object : kept_)
      object->release();
  }

  void add(Allocation &allocation, Range bytes, Access access, uint64_t context) {
    uses.push_back({&allocation, allocation.poison.get(), bytes, context, access});
  }
  /// Says that the writes so far leave gaps.
  void mark_sparse() noexcept {
    for (Use &use : uses)
      use.sparse = true;
  }
  /// Says that the uses from the `first` on touch only those runs.
  void narrow(size_t first, Runs &runs) {
    keep(runs);
    for (; first != uses.size(); ++first)
      uses[first].runs = &runs;
  }
  /// Keeps an object alive until the call ends. False if its last reference has gone.
  bool keep(RefCounted &object) {
    if (kept_.full())
      kept_.reserve(2 * kept_.size());
    const bool alive = object.try_retain();
    if (alive)
      kept_.push_reserved(&object);
    return alive;
  }

  /// Adds what the operation would have to wait for, without entering it anywhere.
  void collect(Marks &waits) const;

  SmallVector<Use, 8> uses;

private:
  SmallVector<RefCounted *, 4> kept_;
};

/// The work on the bytes of a buffer that has been released. It is looked up once: later work on the same
/// bytes is not that buffer's to wait for.
class LastUses {
public:
  /// A pending mark, or an empty one. `add_uses(footprint)` names the bytes.
  Mark next(const auto &add_uses) {
    if (!marks_) {
      Footprint footprint;
      add_uses(footprint);
      Marks marks;
      footprint.collect(marks);
      marks_ = std::move(marks);
    }
    while (!marks_->empty() && !marks_->back().pending())
      marks_->truncate(&marks_->back());
    return marks_->empty() ? Mark() : marks_->back();
  }

private:
  std::optional<Marks> marks_;
};

/// Locks all the allocations of an operation at once, so that racing calls take effect in one order.
class Claim : Immovable {
public:
  explicit Claim(Uses uses) : Claim(uses, uses) {}
  /// Only `entered`, which are among `locked`, are prepared and committed.
  Claim(Uses locked, Uses entered);
  ~Claim() {
    for (Allocation *allocation : locked_) {
      allocation->hazards.unreserve();
      allocation->lock.unlock();
    }
  }

  /// Adds what the operation must wait for on clocks other than its `own`. Changes nothing that shows.
  void prepare(Clock &own, const Health *context, Marks &waits);
  /// `awaited` is as for Hazards::tidy().
  void commit(Mark mark, std::span<const Mark> awaited) noexcept;

private:
  const Uses uses_;
  SmallVector<Allocation *, 8> locked_;
};

} // namespace ferry
