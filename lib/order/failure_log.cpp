#include "order/failure_log.hpp"

namespace ferry {

void FailureLog::add(uint64_t number, const Failure &failure, ThreadId queuer) noexcept {
  const std::lock_guard lock(lock_);
  if (shared_ && !first(UINT64_MAX))
    shared_->set(number, failure);
  if (entries_.empty() || entries_.back().number <= last_synced_)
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

Failure FailureLog::take(uint64_t last) noexcept {
  const std::lock_guard lock(lock_);
  Failure failure = failure_of(first(last, this_thread()));
  if (std::erase_if(entries_, [&](const Entry &entry) { return entry.number <= last; }) != 0)
    shared_ = {};
  return failure;
}

Failure FailureLog::take_for_context(uint64_t last) noexcept {
  const std::lock_guard lock(lock_);
  Entry taken{};
  if (Entry *entry = first(last)) {
    entry->kept = true;
    taken = *entry;
    shared_ = {};
  }
  std::erase_if(entries_, [&](const Entry &entry) {
    const bool replaced = entry.queuer == taken.queuer && entry.number != taken.number;
    return entry.number <= last && (!entry.kept || replaced || entry.queuer == this_thread());
  });
  return taken.failure;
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

Failure FailureLog::reset() noexcept {
  const std::lock_guard lock(lock_);
  Failure unreported = failure_of(first(UINT64_MAX));
  entries_.clear();
  shared_ = {};
  return unreported;
}

} // namespace ferry
