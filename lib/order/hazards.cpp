#include "order/hazards.hpp"

#include "support/scope_exit.hpp"

namespace ferry {

bool Hazards::prepare_slowly(Range range, bool writes, Clock &own, Marks &waits) {
  if (owner_ != &own && (owner_ ? any_pending().number == 0 : map_.size() == 0)) {
    owner_ = &own;
    reserved_ = 1;
  }
  if (owner_ == &own) {
    drop_finished();
    if (const size_t needed = log_.size() + reserved_; 4 * needed > 3 * log_.capacity())
      log_.reserve(2 * std::max(needed, log_.capacity()));
    return true;
  }
  if (owner_)
    fold();
  owner_ = nullptr;
  map_.prepare(range, writes, own, waits);
  return false;
}

void Hazards::commit(Range range, bool writes, Mark mark) noexcept {
  if (owner_)
    append(range, writes, mark.number);
  else
    map_.commit(range, writes, mark);
}

// Looking through the map takes time, so a stream first makes as many accesses in a row as the map has
// entries.
void Hazards::tidy(Range range, Mark mark, std::span<const Mark> awaited) noexcept {
  if (owner_)
    return;
  map_.tidy(range, mark);
  const bool newcomer = std::exchange(candidate_, mark.clock) != mark.clock;
  if (!newcomer && --probation_ != 0)
    return;
  probation_ = map_.size() + 8;
  if (!newcomer && map_.pending_only_on(mark.clock, awaited))
    owner_ = mark.clock;
}

void Hazards::collect(Range range, bool writes, Marks &waits) {
  // The log is of one stream, so its last conflict implies the others. Searching far would cost every call.
  constexpr size_t depth = 8;
  for (size_t back = 1; back <= log_.size(); ++back) {
    const Entry &entry = log_[log_.size() - back];
    if (entry.range.overlaps(range) && (writes || entry.writes())) {
      waits.add({owner_, entry.number()});
      break;
    }
    if (back == depth)
      fold();
  }
  map_.collect(range, writes, waits);
}

Mark Hazards::find_pending() noexcept {
  if (last_logged().pending())
    return last_logged();
  constexpr size_t most_kept = 256;
  log_.capacity() > most_kept ? log_.reset() : log_.clear();
  return map_.any_pending();
}

void Hazards::drop_finished() noexcept {
  const auto finished = [last = owner_->finished()](const Entry &entry) { return entry.number() <= last; };
  Entry *const pending = std::partition_point(log_.begin(), log_.end(), finished);
  if (pending != log_.begin())
    log_.truncate(std::copy(pending, log_.end(), log_.begin()));
}

// The owner has waited for all that its entries conflict with.
void Hazards::fold() {
  drop_finished();
  const Entry *entry = log_.begin();
  const ScopeExit keep_the_rest([&] { log_.erase_if([&](const Entry &each) { return &each < entry; }); });
  for (Marks met; entry != log_.end(); ++entry) {
    const Mark mark{owner_, entry->number()};
    map_.prepare(entry->range, entry->writes(), *owner_, met);
    map_.commit(entry->range, entry->writes(), mark);
    map_.tidy(entry->range, mark);
  }
}

} // namespace ferry
