#include "memory/address_index.hpp"

#include "os/process.hpp"
#include "support/scope_exit.hpp"

namespace ferry::address_index {
namespace {

/// Bytes that the same covers lie over.
struct Piece {
  uint64_t end;
  Ref<Allocation> allocation;
  size_t covers = 0;
  size_t covers_starting = 0; // While any starts or ends here, this edge stays.
  size_t covers_ending = 0;
  size_t read_only_covers = 0;
};

class Map {
public:
  ShardedLock lock;
  std::map<uint64_t, Piece> pieces;

  /// Gaps get `record`, and so does the rest if `replace` is set.
  void cover(Range range, Allocation &record, bool replace, CoverKind kind) {
    const std::lock_guard guard(lock);
    ScopeExit undo([&] { tidy(range); });
    split_at(range.begin);
    split_at(range.end);
    auto piece = pieces.lower_bound(range.begin);
    for (uint64_t at = range.begin; at != range.end; at = (piece++)->second.end) {
      if (piece == pieces.end() || piece->first != at) {
        const uint64_t end = piece == pieces.end() ? range.end : std::min(range.end, piece->first);
        piece = pieces.emplace_hint(piece, at, Piece{end, Ref(record)});
      }
      if (Allocation &found = *piece->second.allocation; found.temporary && !record.temporary)
        found.temporary = false;
    }
    undo.dismiss();
    count(range, 1, replace ? &record : nullptr);
    count_read_only(range, kind, 1);
  }

  void uncover(Range range, CoverKind kind) noexcept {
    const std::lock_guard guard(lock);
    count_read_only(range, kind, -1);
    remove_cover(range);
  }

  void linger(Lingering &cover) noexcept {
    const std::lock_guard guard(lock);
    count_read_only(cover.range, cover.kind, -1);
    cover.covering = true;
    lingering_.push_back(cover);
  }

  void uncover(Lingering &cover) noexcept {
    const std::lock_guard guard(lock);
    end(cover);
  }

  /// Once a released wrap's work has finished, its owner may use the memory for something else, before
  /// any library thread has noticed. Only poison could show that, so only poison prompts this.
  void end_finished(Range range) noexcept {
    const std::lock_guard guard(lock);
    const auto pending = [](Mark mark) { return mark.pending(); };
    for (Lingering &cover : lingering_)
      if (cover.range.overlaps(range) && std::none_of(cover.uses.begin(), cover.uses.end(), pending))
        end(cover);
  }

  /// Needs the lock, for reading.
  bool may_have_stale_poison(Range range) noexcept {
    if (lingering_.empty())
      return false;
    for (auto piece = first_ending_after(pieces, range.begin);
         piece != pieces.end() && piece->first < range.end; ++piece)
      if (!piece->second.allocation->poison->clean())
        return true;
    return false;
  }

private:
  void remove_cover(Range range) noexcept {
    count(range, -1, nullptr);
    tidy(range);
  }

  void end(Lingering &cover) noexcept {
    if (std::exchange(cover.covering, false)) {
      lingering_.remove(cover);
      remove_cover(cover.range);
    }
  }

  void split_at(uint64_t position) {
    const auto piece = first_ending_after(pieces, position);
    if (piece == pieces.end() || piece->first >= position)
      return;
    Piece &first = piece->second;
    pieces.emplace(position, Piece{first.end, first.allocation, first.covers, 0, first.covers_ending,
                                   first.read_only_covers});
    first.end = position;
    first.covers_ending = 0;
  }

  void count(Range range, int change, Allocation *replacement) noexcept {
    auto piece = pieces.find(range.begin);
    piece->second.covers_starting += change;
    for (;; ++piece) {
      piece->second.covers += change;
      if (replacement)
        piece->second.allocation = Ref(*replacement);
      if (piece->second.end == range.end)
        break;
    }
    piece->second.covers_ending += change;
  }

  void count_read_only(Range range, CoverKind kind, int change) noexcept {
    if (kind != CoverKind::read_only)
      return;
    for (auto piece = pieces.find(range.begin); piece != pieces.end() && piece->first < range.end; ++piece)
      piece->second.read_only_covers += change;
  }

  /// Drops uncovered pieces, and the edges that no cover needs, in and at the ends of the range.
  void tidy(Range range) noexcept {
    auto kept = pieces.end();
    auto piece = first_ending_after(pieces, range.begin - 1);
    while (piece != pieces.end() && piece->first <= range.end) {
      Piece &next = piece->second;
      const bool joins = kept != pieces.end() && kept->second.end == piece->first &&
                         kept->second.allocation.get() == next.allocation.get() &&
                         kept->second.covers_ending == 0 && next.covers_starting == 0;
      if (next.covers != 0 && !joins) {
        kept = piece++;
        continue;
      }
      if (next.covers != 0) {
        kept->second.end = next.end;
        kept->second.covers_ending = next.covers_ending;
      }
      piece = pieces.erase(piece);
    }
  }

  List<Lingering> lingering_;
};
constinit process::Global<Map> map;

std::unique_lock<SpinLock> lock_without_stale_poison(Map &tracked, Range range) noexcept {
  std::unique_lock lock(tracked.lock.for_reading());
  if (tracked.may_have_stale_poison(range)) {
    lock.unlock();
    tracked.end_finished(range);
    lock.lock();
  }
  return lock;
}

[[noreturn]] void fail_read_only(std::string_view name, uint64_t offset) {
  fail(
      FERRY_ERR_READ_ONLY, "byte ", offset, " of ", name,
      " is in a read-only wrap (FERRY_BUFFER_READ_ONLY), and cannot be written; release that wrap first, or ",
      "write through a wrap that is not read-only");
}

void add_uses_of_pieces(Range range, Access access, uint64_t context, bool must_be_writable,
                        Footprint &footprint) {
  uint64_t at = range.begin;
  if (Map *tracked = map.peek()) {
    const auto lock = lock_without_stale_poison(*tracked, range);
    auto &pieces = tracked->pieces;
    for (auto piece = first_ending_after(pieces, at); piece != pieces.end() && piece->first < range.end;
         ++piece) {
      const Range part = range.within({piece->first, piece->second.end});
      if (must_be_writable && piece->second.read_only_covers != 0) [[unlikely]]
        fail_read_only("dst", part.begin - range.begin);
      Allocation &record = *piece->second.allocation;
      if (at != part.begin)
        footprint.add_untracked({at, part.begin}, access);
      footprint.keep(record);
      footprint.add(record, part, access, context != 0 ? context : record.context);
      if (record.temporary)
        footprint.add_untracked(part, access, true);
      at = part.end;
    }
  }
  if (at != range.end)
    footprint.add_untracked({at, range.end}, access);
}

} // namespace

void cover(Range range, uint64_t context, CoverKind kind) {
  lock_without_stale_poison(*map, range);
  const auto record = make_ref<Allocation>(context, Ref<Health>(), false);
  record->temporary = kind == CoverKind::temporary;
  map->cover(range, *record, false, kind);
}

// Any cover that is there already is a released wrap of memory that has been freed since.
void cover(Range range, Allocation &record) { map->cover(range, record, true, CoverKind::writable); }

void uncover(Range range, CoverKind kind) noexcept { map->uncover(range, kind); }

void linger(Lingering &cover) {
  Footprint footprint;
  add_uses(cover.range, Access::write, 0, footprint);
  footprint.collect(cover.uses);
  map->linger(cover);
}

void uncover(Lingering &cover) noexcept { map->uncover(cover); }

void add_uses(Range range, Access access, uint64_t context, Footprint &footprint) {
  add_uses_of_pieces(range, access, context, false, footprint);
}

void add_raw_uses(Range range, Access access, Footprint &footprint) {
  add_uses_of_pieces(range, access, 0, writes(access), footprint);
}

void check_writable(Range range, std::string_view name) {
  Map *tracked = map.peek();
  if (!tracked || range.empty())
    return;
  const std::lock_guard lock(tracked->lock.for_reading());
  for (auto piece = first_ending_after(tracked->pieces, range.begin);
       piece != tracked->pieces.end() && piece->first < range.end; ++piece)
    if (piece->second.read_only_covers != 0)
      fail_read_only(name, std::max(piece->first, range.begin) - range.begin);
}

} // namespace ferry::address_index
