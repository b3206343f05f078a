#include "back_pressure.hpp"

#include "context.hpp"

#include <algorithm>
#include <atomic>
#include <cctype>
#include <charconv>
#include <chrono>
#include <cmath>
#include <cstdlib>
#include <thread>

namespace ferry::python {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

std::atomic<int> blockers{0};

/// FERRY_POOL_BYTES. No context opens unless the library understands it.
std::optional<double> pool_setting() {
  const char *const typed = std::getenv("FERRY_POOL_BYTES");
  std::string text = typed ? typed : "";
  std::erase_if(text, [](unsigned char letter) { return std::isspace(letter) != 0; });
  double number = 0;
  const auto [unit, error] = std::from_chars(text.c_str(), text.c_str() + text.size(), number);
  if (error != std::errc())
    return {};
  const size_t power = std::string_view("kmgt").find(static_cast<char>(std::tolower(*unit)));
  return power == std::string_view::npos ? number : std::ldexp(number, 10 * static_cast<int>(power + 1));
}

size_t bound_for(const ferry_device_info &device) {
  static const std::optional<double> setting = pool_setting();
  return static_cast<size_t>(
      std::min(setting.value_or(static_cast<double>(device.memory_bytes) / 4), 0x1p30));
}

/// None if the stream cannot say, as in a forked child or during a CUDA capture.
std::optional<size_t> pending_on(ferry_stream *stream) noexcept {
  size_t count = 0;
  return ferry_stream_pending(stream, &count) == FERRY_OK ? std::optional(count) : std::nullopt;
}

/// The C API does not say what a stream is waiting for, so anything in the process counts.
bool may_be_blocked() {
  return blockers != 0 || std::ranges::any_of(Context::all(), [](const Context &context) {
           return context.back_pressure().has_foreign_work();
         });
}

} // namespace

void Blocker::begin() noexcept { ++blockers; }
void Blocker::end() noexcept { --blockers; }

BackPressure::BackPressure(ferry_ctx *context, const ferry_device_info &device)
    : context_(context), bound_(bound_for(device)), allowance_(static_cast<int64_t>(bound_)) {}

void BackPressure::note_foreign_work(const StreamHandle &stream) {
  const auto same = [&](ferry_stream *each) { return each == stream; };
  if (!has_foreign_work() || std::ranges::none_of(foreign_streams_, same))
    foreign_streams_.push_back(stream);
}

bool BackPressure::has_foreign_work() {
  std::erase_if(foreign_streams_, [](ferry_stream *stream) { return pending_on(stream).value_or(0) == 0; });
  return !foreign_streams_.empty();
}

void BackPressure::forget_moved_streams() {
  for (auto each = stalls_.begin(); each != stalls_.end();) {
    auto &[stream, stall] = *each;
    const size_t before = stall.pending;
    // The loan keeps the stream alive.
    const bool moved = !Keeper::is_queued({stream, stall.loan}) ||
                       (stall.pending = pending_on(stream).value_or(before)) < before;
    each = moved ? stalls_.erase(each) : std::next(each);
  }
}

// It polls, since a wait for one of the stream's events would count as having been told of its failures.
void BackPressure::wait_for_loan(LoanId loan) {
  constexpr Clock::duration patience = 100ms, shortest_sleep = 20us, longest_sleep = 5ms;
  const Clock::time_point start = Clock::now();
  Clock::time_point blocked_since = start;
  for (size_t before = 0;;) {
    const bool blocked = may_be_blocked();
    collect();
    if (!Keeper::is_queued(loan) || stalls_.contains(loan.first))
      return;
    const std::optional<size_t> pending = pending_on(loan.first);
    const Clock::time_point now = Clock::now();
    if (!blocked || pending < before)
      blocked_since = now;
    if (!pending || now - blocked_since >= patience) {
      stalls_[loan.first] = {loan.second, pending.value_or(0)};
      return;
    }
    before = *pending;
    without_gil([&] {
      std::this_thread::sleep_for(std::clamp((now - start) / 8, shortest_sleep, longest_sleep));
      return true;
    });
    check_signals();
  }
}

void BackPressure::catch_up() {
  if (check_may_wait(context_) != FERRY_OK)
    return;
  collect();
  forget_moved_streams();
  std::vector<QueuedArray> queued = Keeper::queued_arrays(context_);
  const std::vector<Orphan> orphans = find_orphans(queued);
  // That took time for each loan, so with many of them it is done less often.
  const size_t least_allowance = 1024 * queued.size();
  queued.clear();

  // The newest may stay, as far as they fit. What a stalled stream holds does not count.
  size_t kept = 0;
  auto last_awaited = orphans.rbegin();
  for (; last_awaited != orphans.rend(); ++last_awaited) {
    const size_t bytes = stalls_.contains(last_awaited->last_loan.first) ? 0 : last_awaited->bytes;
    if (bytes > bound_ - kept)
      break;
    kept += bytes;
  }
  for (auto orphan = orphans.begin(); orphan != last_awaited.base(); ++orphan)
    wait_for_loan(orphan->last_loan);
  allowance_ = static_cast<int64_t>(std::max(bound_ - kept, least_allowance));
}

} // namespace ferry::python
