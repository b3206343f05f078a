// The bytes that an operation uses.
#pragma once

#include "order/hazard_map.hpp"
#include "order/poison.hpp"

#include <span>

namespace ferry {

/// All that is known about one allocation. Ranges are addresses if the host can address the memory,
/// and offsets otherwise.
struct Allocation final : RefCounted {
  Allocation(uint64_t context_id, Ref<Health> owner, bool whole)
      : context(context_id), whole_object(whole), poison(make_ref<Poison>(std::move(owner))) {}

  const uint64_t context;
  const bool whole_object; ///< Any use is ordered as a use of all of it.
  bool temporary = false;  ///< See address_index::cover(), whose lock it is under.
  SpinLock lock;           ///< For the hazards. Several are taken in address order.
  HazardMap hazards;
  Ref<Poison> poison; ///< Replaced only while no buffer has the memory.
};

enum class Access : uint8_t { read = 1, write = 2, read_write = 3 };
inline bool reads(Access access) noexcept { return access != Access::write; }
inline bool writes(Access access) noexcept { return access != Access::read; }

struct Use {
  Allocation *allocation; ///< Null for raw memory that only its stream orders. Valid until the call returns.
  Poison *poison;
  Range bytes;
  uint64_t context; ///< The id of the context whose buffer it is.
  Access access;
  bool across_streams = false; ///< Raw memory that is ordered by its address, so any stream's failure counts.
  bool sparse = false;         ///< A write that leaves gaps, so it lifts no poison.

  [[nodiscard]] Range ordered_bytes() const noexcept {
    return allocation->whole_object ? Range::everything() : bytes;
  }
};
using Uses = std::span<const Use>;

/// Why an operation with these uses must not run: a poisoned input or a lost context.
Failure find_failure(Uses uses) noexcept;
/// Poisons what the operation was to write or, if it succeeded, lifts the poison from that.
void settle(Uses uses, const Failure &outcome) noexcept;

/// Collects an operation's uses during the call that queues it.
class Footprint {
public:
  /// `raw_poison` stands for all untracked memory on the operation's stream.
  explicit Footprint(Poison *raw_poison = nullptr) noexcept : raw_poison_(raw_poison) {}
  Footprint(const Footprint &) = delete;
  Footprint &operator=(const Footprint &) = delete;
  ~Footprint() {
    for (RefCounted *object : kept_)
      if (object)
        object->release();
  }

  void add(Allocation &record, Range bytes, Access access, uint64_t context) {
    uses_.push_back({&record, record.poison.get(), bytes, context, access});
  }
  void add(const Use &use) { uses_.push_back(use); }
  void add_untracked(Range bytes, Access access, bool across_streams = false) {
    if (raw_poison_)
      uses_.push_back({nullptr, raw_poison_, bytes, 0, access, across_streams});
  }
  /// Says that the writes so far leave gaps.
  void mark_sparse() noexcept {
    for (Use &use : uses_)
      use.sparse = true;
  }
  void reserve(size_t uses) { uses_.reserve(uses); }
  /// Keeps an object that was found in a table alive until the call ends. False if it is dying.
  bool keep(RefCounted &object) {
    kept_.push_back(nullptr);
    kept_.back() = object.try_retain() ? &object : nullptr;
    return kept_.back() != nullptr;
  }

  [[nodiscard]] Uses uses() const noexcept { return {uses_.begin(), uses_.size()}; }
  /// Adds what the operation would have to wait for, without entering it anywhere.
  void collect(Marks &waits) const;

private:
  Poison *raw_poison_;
  SmallVector<Use, 8> uses_;
  SmallVector<RefCounted *, 4> kept_;
};

/// Locks all the records of an operation at once, so that racing calls take effect in one order.
class Claim {
public:
  explicit Claim(Uses uses) : uses_(uses) {
    // Nearly every operation has one record or two, and sorting would double the cost of those.
    if (uses.size() == 2 && uses[0].allocation && uses[1].allocation) {
      const auto [first, second] = std::minmax(uses[0].allocation, uses[1].allocation, std::less<>());
      allocations_.push_back(first);
      if (second != first)
        allocations_.push_back(second);
    } else {
      list_records();
    }
    for (Allocation *record : allocations_)
      record->lock.lock();
  }
  Claim(const Claim &) = delete;
  Claim &operator=(const Claim &) = delete;
  ~Claim() {
    for (Allocation *record : allocations_)
      record->lock.unlock();
  }

  /// The common case, entered in one step: the operation uses unpoisoned memory of its own context, in the
  /// ranges that were used last, and has nothing to wait for. Otherwise it returns false, and does nothing.
  bool repeat(Mark mark, uint64_t context, const Health *owner) noexcept {
    for (const Use &use : uses_)
      if (use.context != context || use.poison->owner() != owner || !use.poison->clean() ||
          !use.allocation->hazards.can_repeat(use.ordered_bytes(), *mark.clock))
        return false;
    for (const Use &use : uses_)
      use.allocation->hazards.repeat(writes(use.access), mark);
    return true;
  }

  /// Adds what the operation must wait for on clocks other than its `own`. Changes nothing that shows.
  void prepare(Clock &own, Marks &waits);
  void commit(Mark mark) noexcept;

private:
  void list_records();

  Uses uses_;
  SmallVector<Allocation *, 8> allocations_;
};

/// A whole Claim with its repeat(), for one use or for two of different records. Sets `queued` to the mark's
/// number before the records show the mark.
template <size_t Count>
[[gnu::always_inline]] inline bool repeat_uses(const std::array<Use, Count> &uses, Mark mark,
                                               uint64_t unfenced, const Health *owner,
                                               std::atomic<uint64_t> &queued) noexcept {
  static_assert(Count == 1 || Count == 2);
  constexpr bool two = Count == 2;
  const Use &one = uses.front();
  const Use &other = uses.back();
  const auto fits = [&](const Use &use) {
    return use.poison->owner() == owner && use.poison->clean() &&
           use.allocation->hazards.find_repeatable(use.ordered_bytes(), writes(use.access), *mark.clock,
                                                   unfenced);
  };
  Allocation *first = one.allocation;
  Allocation *second = other.allocation;
  if (std::less<>()(second, first))
    std::swap(first, second);
  first->lock.lock();
  if (two)
    second->lock.lock();
  const bool repeated = fits(one) && (!two || fits(other));
  if (repeated) {
    one.allocation->hazards.repeat(one.ordered_bytes(), writes(one.access), mark);
    if (two)
      other.allocation->hazards.repeat(other.ordered_bytes(), writes(other.access), mark);
    queued.store(mark.number, std::memory_order_release);
  }
  first->lock.unlock();
  if (two)
    second->lock.unlock();
  return repeated;
}

} // namespace ferry
