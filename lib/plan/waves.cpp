#include "plan/waves.hpp"

#include "support/coverage.hpp"
#include "support/radix_sort.hpp"

namespace ferry {
namespace {

using driver::Location;

/// One end of an entry.
struct Extent {
  Location begin;
  const Entry *entry;

  [[nodiscard]] Location end() const noexcept { return {begin.space, begin.position + entry->size}; }
};

Extent written(const Entry &entry) noexcept {
  return {location_of(entry.dst->address() + entry.dst_offset), &entry};
}
Extent read(const Entry &entry) noexcept {
  return {location_of(entry.src->address() + entry.src_offset), &entry};
}

std::vector<Extent> in_order(const std::vector<Entry> &entries, auto end_of) {
  std::vector<Extent> extents(entries.size());
  std::transform(entries.begin(), entries.end(), extents.begin(), end_of);
  radix_sort(extents, [](const Extent &extent) { return extent.begin.position; });
  radix_sort(extents, [](const Extent &extent) { return extent.begin.space; });
  return extents;
}

bool independent(const std::vector<Extent> &writes, const std::vector<Extent> &reads) noexcept {
  const auto overlap = [](const Extent &first, const Extent &next) { return next.begin < first.end(); };
  if (std::adjacent_find(writes.begin(), writes.end(), overlap) != writes.end())
    return false;
  auto write = writes.begin();
  for (const Extent &each : reads) {
    while (write != writes.end() && write->end() <= each.begin)
      ++write;
    if (write != writes.end() && write->begin < each.end())
      return false;
  }
  return true;
}

void append(Wave &wave, const Entry &entry) {
  Entry *const last = wave.empty() ? nullptr : &wave.back();
  if (last && last->dst == entry.dst && last->src == entry.src &&
      last->dst_offset + last->size == entry.dst_offset && last->src_offset + last->size == entry.src_offset)
    last->size += entry.size;
  else
    wave.push_back(entry);
}

/// One use for each run of sorted extents that touch in one buffer.
void add_uses(const std::vector<Extent> &extents, const Buffer *Entry::*buffer, size_t Entry::*offset,
              Access access, Footprint &footprint) {
  for (auto next = extents.begin(); next != extents.end();) {
    const Entry &first = *next->entry;
    size_t end = first.*offset;
    for (; next != extents.end() && next->entry->*buffer == first.*buffer && next->entry->*offset <= end;
         ++next)
      end = std::max(end, next->entry->*offset + next->entry->size);
    (first.*buffer)->add_use(first.*offset, end - first.*offset, access, footprint);
  }
}

/// Starts a wave at each entry that depends on one in the last.
std::vector<Wave> divide(const std::vector<Entry> &entries, Footprint &footprint) {
  std::vector<Wave> waves;
  Coverage<Location> ever_written;
  Coverage<Location> writes;
  Coverage<Location> reads;
  bool closed = true;
  for (const Entry &entry : entries) {
    const Extent to = written(entry);
    const Extent from = read(entry);
    const bool alone = to.begin < from.end() && from.begin < to.end();
    if (std::exchange(closed, alone) || alone || writes.overlaps(from.begin, from.end()) ||
        writes.overlaps(to.begin, to.end()) || reads.overlaps(to.begin, to.end())) {
      waves.emplace_back();
      writes = reads = {};
    }
    append(waves.back(), entry);
    // Bytes that the batch has written are no input of it, so it does not matter if they were poisoned.
    ever_written.for_each_gap(from.begin, from.end(), [&](Location begin, Location end) {
      entry.src->add_use(entry.src_offset + (begin.position - from.begin.position),
                         end.position - begin.position, Access::read, footprint);
    });
    ever_written.add(to.begin, to.end());
    writes.add(to.begin, to.end());
    reads.add(from.begin, from.end());
  }
  return waves;
}

} // namespace

std::vector<Wave> make_waves(const std::vector<Entry> &entries, Footprint &footprint) {
  const std::vector<Extent> writes = in_order(entries, written);
  const std::vector<Extent> reads = in_order(entries, read);
  footprint.uses.reserve(2 * entries.size());
  add_uses(writes, &Entry::dst, &Entry::dst_offset, Access::write, footprint);
  if (!independent(writes, reads))
    return divide(entries, footprint);
  add_uses(reads, &Entry::src, &Entry::src_offset, Access::read, footprint);
  std::vector<Wave> waves(1);
  waves[0].reserve(entries.size());
  for (const Extent &write : writes)
    append(waves[0], *write.entry);
  return waves;
}

} // namespace ferry
