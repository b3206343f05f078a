#include "order/failure_log.hpp"

namespace ferry {

void FailureLog::add(uint64_t number, const Failure &failure) noexcept {
  const std::lock_guard lock(lock_);
  if (shared_ && !first(UINT64_MAX))
    shared_->set(number, failure);
  if (entries_.empty() || entries_.back().number <= last_synced_)
    attempt([&] { entries_.push_back({number, failure}); });
}

Failure FailureLog::first(uint64_t last, ThreadId thread) const noexcept {
  for (const Entry &entry : entries_)
    if (entry.number <= last && (entry.kept_for == nullptr || entry.kept_for == thread))
      return entry.failure;
  return {};
}

void FailureLog::drop(uint64_t last) noexcept {
  if (std::erase_if(entries_, [&](const Entry &entry) { return entry.number <= last; }) != 0)
    shared_ = {};
}

Failure FailureLog::peek() noexcept {
  const std::lock_guard lock(lock_);
  return first(UINT64_MAX);
}

uint64_t FailureLog::begin_sync(const std::atomic<uint64_t> &queued) noexcept {
  const std::lock_guard lock(lock_);
  return last_synced_ = queued.load(std::memory_order_acquire);
}

Failure FailureLog::take(uint64_t last) noexcept {
  const std::lock_guard lock(lock_);
  Failure failure = first(last, this_thread());
  drop(last);
  return failure;
}

Failure FailureLog::take_for_context(uint64_t last, ThreadId queuer) noexcept {
  const std::lock_guard lock(lock_);
  Failure failure = first(last);
  if (queuer == this_thread()) {
    drop(last);
  } else if (failure) {
    std::erase_if(entries_,
                  [&](const Entry &entry) { return entry.number <= last && &entry != entries_.data(); });
    entries_.front().kept_for = queuer;
    entries_.front().given_to_event = false;
    shared_ = {};
  }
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
  Entry *const kept = !entries_.empty() && entries_[0].kept_for != nullptr ? entries_.data() : nullptr;
  if (kept && kept->kept_for == this_thread() && !std::exchange(kept->given_to_event, true))
    return report_of(kept);
  if (const size_t unreported = kept ? 1 : 0; !shared_)
    shared_ = report_of(unreported < entries_.size() ? &entries_[unreported] : nullptr);
  return shared_;
}

Failure FailureLog::reset() noexcept {
  const std::lock_guard lock(lock_);
  Failure unreported = first(UINT64_MAX);
  entries_.clear();
  shared_ = {};
  return unreported;
}

} // namespace ferry
