#include "order/failure_log.hpp"

namespace ferry {

void FailureLog::add(uint64_t number, const Failure &failure, ThreadId queuer) noexcept {
  const std::lock_guard lock(lock_);
  if (shared_ && !first(UINT64_MAX))
    shared_->set(number, failure);
  for (auto entry = entries_.rbegin(); entry != entries_.rend() && entry->number > last_synced_; ++entry)
    if (entry->queuer == queuer)
      return;
  attempt([&] { entries_.push_back({number, failure, queuer}); });
}

FailureLog::Entry *FailureLog::first(uint64_t last, ThreadId thread) noexcept {
  for (Entry &entry : entries_)
    if (entry.number <= last && (!entry.kept || entry.queuer == thread))
      return &entry;
  return nullptr;
}

Failure FailureLog::peek() noexcept {
  const std::lock_guard lock(lock_);
  return failure_of(first(UINT64_MAX));
}

uint64_t FailureLog::begin_sync(const std::atomic<uint64_t> &queued) noexcept {
  const std::lock_guard lock(lock_);
  return last_synced_ = queued.load(std::memory_order_acquire);
}

Failure FailureLog::take(uint64_t last, bool for_context) noexcept {
  const std::lock_guard lock(lock_);
  Failure failure = failure_of(first(last, this_thread()));
  if (first(last))
    shared_ = {};
  // Another thread is left one covered entry: its first new one, or else the one that was kept for it.
  auto end = entries_.begin();
  for (const Entry &entry : entries_) {
    const bool covered = entry.number <= last;
    if (covered && (entry.queuer == this_thread() || !(entry.kept || for_context)))
      continue;
    const auto place = covered ? std::ranges::find(entries_.begin(), end, entry.queuer, &Entry::queuer) : end;
    if (place == end || place->kept)
      *(place == end ? end++ : place) = entry;
  }
  entries_.erase(end, entries_.end());
  for (Entry &entry : entries_)
    entry.kept = entry.kept || entry.number <= last;
  while (entries_.size() > most_kept && entries_.front().kept)
    entries_.erase(entries_.begin());
  return failure;
}

Ref<Report> FailureLog::share() {
  const std::lock_guard lock(lock_);
  const auto report_of = [](const Entry *entry) {
    Ref<Report> report = make_ref<Report>();
    if (entry)
      report->set(entry->number, entry->failure);
    return report;
  };
  if (Entry *own = first(UINT64_MAX, this_thread());
      own && own->kept && !std::exchange(own->given_to_event, true))
    return report_of(own);
  if (!shared_)
    shared_ = report_of(first(UINT64_MAX));
  return shared_;
}

void FailureLog::hand_over(FailureLog &heir) noexcept {
  const std::scoped_lock locks(lock_, heir.lock_);
  for (Entry &entry : entries_) {
    entry.number = 0;
    const auto same = [&](const Entry &old) { return old.queuer == entry.queuer && old.kept == entry.kept; };
    if ((heir.entries_.size() < most_kept || !heir.first(0)) && std::ranges::none_of(heir.entries_, same))
      attempt([&] { heir.entries_.push_back(entry); });
  }
  entries_.clear();
  shared_ = {};
}

} // namespace ferry
