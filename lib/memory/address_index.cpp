#include "memory/address_index.hpp"

#include "memory/file_index.hpp"
#include "order/caller.hpp"
#include "support/scope_exit.hpp"

namespace ferry::address_index {
namespace {

/// Memory that is not a pool's is ordered by several allocations, so that unrelated threads seldom share a
/// lock. An access is entered, whole, in the shard of each granule that it touches; two that overlap have one
/// in common.
constexpr size_t shard_count = 31;
constexpr uint64_t granule = 2 * MiB;

/// The sum of the entries, from one boundary to the next.
struct Facts {
  Allocation *block = nullptr;
  KnownBlock *known = nullptr;
  uint64_t context = 0;
  size_t wraps = 0;
  size_t read_only = 0;
  SmallVector<Pin, 2> pins;
  size_t boundaries = 0; ///< How many entries begin or end at its start.
};

struct Index {
  using Map = std::map<uint64_t, Facts>;

  Index() { facts[0].boundaries = 1; }

  Map::iterator at(uint64_t address) noexcept { return std::prev(facts.upper_bound(address)); }

  Map::iterator add_boundary(uint64_t address) {
    auto boundary = at(address);
    if (boundary->first != address) {
      boundary = facts.emplace_hint(std::next(boundary), address, boundary->second);
      boundary->second.boundaries = 0;
    }
    ++boundary->second.boundaries;
    return boundary;
  }
  void remove_boundary(Map::iterator boundary) noexcept {
    if (--boundary->second.boundaries == 0)
      facts.erase(boundary);
  }

  /// Calls `visit(bytes, facts)` for each part of the range, under the lock.
  void for_each(Range range, const auto &visit) {
    const std::lock_guard guard(lock.for_reading());
    for (auto next = at(range.begin); !range.empty();) {
      const Facts &here = (next++)->second;
      const uint64_t end = next == facts.end() ? range.end : std::min(range.end, next->first);
      visit(Range{std::exchange(range.begin, end), end}, here);
    }
  }

  void expire(Range range, bool only_acknowledged) noexcept {
    const uint64_t epoch = call_epoch++;
    for_each(range, [&](Range bytes, const Facts &here) {
      if (here.wraps == 0)
        poison->expire(bytes, only_acknowledged, epoch);
    });
  }

  ShardedLock lock;
  Map facts;
  std::mutex expiring; // A second sync of one failure must not return before its poison has expired.
  const Ref<Poison> poison = make_ref<Poison>();
  std::array<Allocation, shard_count> shards;
};
constinit process::Global<Index> index;

} // namespace

void prepare() { *index; }
Poison &poison() noexcept { return *index->poison; }

void add(const Entry &entry) {
  Index &all = *index;
  const std::lock_guard guard(all.lock);
  const auto first = all.add_boundary(entry.range.begin);
  ScopeExit undo_first([&] { all.remove_boundary(first); });
  const auto end = all.add_boundary(entry.range.end);
  ScopeExit undo_end([&] { all.remove_boundary(end); });
  for (auto part = first; entry.pin.domain && part != end; ++part)
    part->second.pins.reserve(part->second.pins.size() + 1);
  undo_first.dismiss();
  undo_end.dismiss();
  for (auto part = first; part != end; ++part) {
    Facts &facts = part->second;
    if (entry.block || (entry.wrap && !facts.block && facts.wraps == 0))
      facts.context = entry.context;
    facts.block = entry.block ? entry.block : facts.block;
    facts.known = entry.known ? entry.known : facts.known;
    facts.wraps += entry.wrap ? 1 : 0;
    facts.read_only += entry.read_only ? 1 : 0;
    if (entry.pin.domain)
      facts.pins.push_reserved(entry.pin);
  }
}

void remove(const Entry &entry) noexcept {
  Index &all = *index;
  const std::lock_guard guard(all.lock);
  const auto first = all.facts.find(entry.range.begin);
  auto part = first;
  for (; part->first != entry.range.end; ++part) {
    Facts &facts = part->second;
    facts.block = facts.block == entry.block ? nullptr : facts.block;
    facts.known = facts.known == entry.known ? nullptr : facts.known;
    facts.wraps -= entry.wrap ? 1 : 0;
    facts.read_only -= entry.read_only ? 1 : 0;
    facts.context = facts.block || facts.wraps != 0 ? facts.context : 0;
    facts.pins.erase_if([&](const Pin &pin) { return pin == entry.pin; });
  }
  all.remove_boundary(first);
  all.remove_boundary(part);
}

void add_uses(Range range, Access access, uint64_t context, const char *name, Footprint &footprint) {
  Index &all = *index;
  // Each live wrap cuts the range at its ends, so neighbours that are ordered alike are joined again.
  Range joined{range.begin, range.begin};
  Allocation *block = nullptr;
  uint64_t owner = 0;
  const auto add_joined = [&] {
    if (joined.empty())
      return;
    if (block)
      return footprint.add(*block, joined, access, owner);
    const uint64_t first = joined.begin / granule;
    const uint64_t end = std::min((joined.end - 1) / granule + 1, first + shard_count);
    for (uint64_t shard = first; shard != end; ++shard)
      footprint.uses.push_back({&all.shards[shard % shard_count], all.poison.get(), joined, owner, access});
  };
  all.for_each(range, [&](Range bytes, const Facts &facts) {
    if (name && writes(access) && facts.read_only != 0) [[unlikely]]
      fail(FERRY_ERR_READ_ONLY, "byte ", bytes.begin - range.begin, " of ", name,
           " is in a read-only wrap (FERRY_BUFFER_READ_ONLY), and cannot be written; release that wrap "
           "first, or ",
           "write through a wrap that is not read-only");
    const uint64_t own = context != 0 ? context : facts.context;
    if (facts.block != block || own != owner) {
      add_joined();
      joined.begin = bytes.begin;
      owner = own;
      block = facts.block;
      if (block)
        footprint.keep(*block);
    }
    joined.end = bytes.end;
  });
  add_joined();
}

Ref<Allocation> block_of(Range range, uint64_t context) noexcept {
  Index &all = *index;
  const std::lock_guard guard(all.lock.for_reading());
  const auto next = all.facts.upper_bound(range.begin);
  const Facts &facts = std::prev(next)->second;
  const bool fits = facts.block && facts.context == context && facts.read_only == 0 && !facts.pins.empty() &&
                    !facts.pins[0].wrap && range.end <= next->first;
  return fits ? Ref(*facts.block) : Ref<Allocation>();
}

Use plain_read(Range range) noexcept {
  Index &all = *index;
  const std::lock_guard guard(all.lock.for_reading());
  const auto next = all.facts.upper_bound(range.begin);
  const Facts &facts = std::prev(next)->second;
  const uint64_t first = range.begin / granule;
  const bool plain = !facts.block && facts.pins.empty() && first == (range.end - 1) / granule &&
                     (next == all.facts.end() || range.end <= next->first);
  return {plain ? &all.shards[first % shard_count] : nullptr, all.poison.get(), range, facts.context,
          Access::read};
}

bool is_pinned(const void *domain, Range range, bool writing, Footprint &footprint) {
  Index &all = *index;
  const std::lock_guard guard(all.lock.for_reading());
  for (const Pin &pin : all.at(range.begin)->second.pins)
    if (pin.domain == domain && pin.range.contains(range) && !(writing && pin.read_only) &&
        (!pin.wrap || footprint.keep(*pin.wrap)))
      return true;
  return false;
}

bool overlaps_pin(const void *domain, Range range) noexcept {
  bool found = false;
  index->for_each(range, [&](Range, const Facts &facts) {
    for (const Pin &pin : facts.pins)
      found = found || pin.domain == domain;
  });
  return found;
}

KnownBlock *known_at(uint64_t address) noexcept {
  const std::lock_guard guard(index->lock.for_reading());
  return index->at(address)->second.known;
}

void acknowledge(std::span<const Stretch> told) noexcept {
  file_index::acknowledge(told);
  if (!poison().any())
    return;
  const std::lock_guard guard(index->expiring);
  if (poison().acknowledge(told))
    index->expire(Range::everything(), true);
}

void expire_poison(Range range, bool only_acknowledged) noexcept {
  if (!poison().any())
    return;
  const std::lock_guard guard(index->expiring);
  index->expire(range, only_acknowledged);
}

} // namespace ferry::address_index
