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

  [[nodiscard]] Range ordered_bytes() const noexcept {
    return allocation->whole_object ? Range::everything() : bytes;
  }
};
using Uses = std::span<const Use>;

/// Why an operation of that epoch must not run with these uses: a poisoned input or a lost context.
Failure find_failure(Uses uses, uint64_t epoch) noexcept;
/// Poisons what the operation was to write or, if it succeeded, lifts the poison from that.
void settle(Uses uses, const Failure &outcome, Mark operation) noexcept;

/// Collects an operation's uses during the call that queues it.
class Footprint {
public:
  Footprint() = default;
  Footprint(const Footprint &) = delete;
  Footprint &operator=(const Footprint &) = delete;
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
  /// Keeps an object alive until the call ends. False if its last reference has gone.
  bool keep(RefCounted &object) {
    if (kept_.size() == kept_.capacity())
      kept_.reserve(2 * kept_.size());
    const bool alive = object.try_retain();
    if (alive)
      kept_.push_reserved(&object);
    return alive;
  }

  /// Adds what the operation would have to wait for, without entering it anywhere.
  void collect(Marks &waits) const;

  SmallVector<Use, 8> uses;
  bool of_task = false; ///< Whether any use may overtake.

private:
  SmallVector<RefCounted *, 4> kept_;
};

/// Locks all the allocations of an operation at once, so that racing calls take effect in one order.
class Claim {
public:
  explicit Claim(Uses uses) : uses_(uses) {
    for (const Use &use : uses) {
      if (!use.allocation->lock.try_lock()) [[unlikely]] {
        lock_in_order(&use);
        break;
      }
    }
  }
  Claim(const Claim &) = delete;
  Claim &operator=(const Claim &) = delete;
  ~Claim() {
    if (sorted_) [[unlikely]]
      unlock_sorted();
    else
      for (const Use &use : uses_)
        use.allocation->lock.unlock();
  }

  /// For a task's operation, before prepare(): lets the uses overtake that may, and adds what those wait for.
  void overtake(const Clock &own, Marks &waits);
  /// For each use in turn: adds what it must wait for on clocks other than its `own`. Changes nothing that
  /// shows.
  void prepare(const Use &use, Clock &own, Marks &waits) {
    if (use.overtook || !use.allocation->hazards.prepare(use.ordered_bytes(), writes(use.access), own, waits))
      owned_ = false;
  }
  /// `awaited` is as for Hazards::tidy().
  void commit(Mark mark, std::span<const Mark> awaited) noexcept {
    if (!owned_)
      return commit_shared(mark, awaited);
    for (const Use &use : uses_)
      use.allocation->hazards.append(use.ordered_bytes(), writes(use.access), mark.number);
  }

private:
  /// For when a lock is taken, by another thread or for an earlier use: waiting is safe only in address
  /// order.
  void lock_in_order(const Use *taken);
  void unlock_sorted() noexcept;
  void commit_shared(Mark mark, std::span<const Mark> awaited) noexcept;

  const Uses uses_;
  bool owned_ = true;
  std::optional<SmallVector<Allocation *, 8>> sorted_;
};

} // namespace ferry
