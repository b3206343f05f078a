// Which sync, and which event, is told of a stream's failure.
#include "order/failure_log.hpp"
#include "support/catch.hpp"

#include <future>

using namespace ferry;

namespace {

constexpr ferry_status early = FERRY_ERR_DRIVER, late = FERRY_ERR_KERNEL;

struct StreamLog : FailureLog {
  void note(uint64_t number, ferry_status status) { add(number, {status, "planted"}, this_thread()); }
  uint64_t begin_sync_at(uint64_t number) { return begin_sync(std::atomic<uint64_t>(number)); }
  ferry_status sync(uint64_t number) { return take(begin_sync_at(number), false).status(); }
  ferry_status event(uint64_t number) { return share()->up_to(number).status(); }
  /// For work that the calling thread has queued.
  ferry_status sync_context(uint64_t number, std::launch thread) {
    const auto sync_it = [&] { return take(begin_sync_at(number), true).status(); };
    return std::async(thread, sync_it).get();
  }
};
constexpr auto same_thread = std::launch::deferred, other_thread = std::launch::async;
constexpr ThreadId another_thread = UINT64_MAX;

} // namespace

TEST_CASE("a sync reports the first failure that it covers, and ends them all") {
  StreamLog log;
  log.note(2, early);
  log.note(3, late);
  CHECK(log.peek().status() == early);
  CHECK(log.sync(3) == early);
  CHECK(log.sync(3) == FERRY_OK);
  CHECK(log.peek().status() == FERRY_OK);
}

TEST_CASE("a failure of work that was queued during a sync is left for the next") {
  const ferry_status covered = GENERATE(as<ferry_status>(), FERRY_OK, early);
  const bool of_context = GENERATE(false, true);
  StreamLog log;
  const uint64_t last = log.begin_sync_at(2);
  if (covered != FERRY_OK)
    log.note(2, covered);
  log.note(3, late);
  CHECK(log.take(last, of_context).status() == covered);
  CHECK(log.event(3) == late);
  CHECK(log.sync(3) == late);
}

TEST_CASE("each of two syncs under way gets the failure of its own stretch") {
  StreamLog log;
  const uint64_t first = log.begin_sync_at(1), second = log.begin_sync_at(2);
  log.note(1, early);
  log.note(2, late);
  CHECK(log.take(first, false).status() == early);
  CHECK(log.take(second, false).status() == late);
}

TEST_CASE("an event keeps a failure before it, and learns of none after it") {
  StreamLog log;
  const Ref<Report> report = log.share();
  log.note(2, early);
  CHECK(log.sync(2) == early);
  CHECK(report->up_to(1).status() == FERRY_OK);
  CHECK(report->up_to(2).status() == early);
  CHECK(log.event(2) == FERRY_OK);
}

TEST_CASE("a context's sync on another thread leaves the failure for the thread that queued the work") {
  StreamLog log;
  log.note(1, early);
  SECTION("on the same thread, it does not") {
    CHECK(log.sync_context(1, same_thread) == early);
    CHECK(log.event(1) == FERRY_OK);
    CHECK(log.sync(1) == FERRY_OK);
  }
  SECTION("for one event and one sync") {
    CHECK(log.sync_context(1, other_thread) == early);
    CHECK(log.sync_context(1, other_thread) == FERRY_OK);
    CHECK(log.event(1) == early);
    CHECK(log.event(1) == FERRY_OK);
    CHECK(log.sync(1) == early);
    CHECK(log.sync(1) == FERRY_OK);
  }
  SECTION("and the next event after a second such failure is told again") {
    CHECK(log.sync_context(1, other_thread) == early);
    CHECK(log.event(1) == early);
    log.note(2, late);
    CHECK(log.sync_context(2, other_thread) == late);
    CHECK(log.event(2) != FERRY_OK);
  }
  SECTION("and that hides no later failure from a context's sync") {
    CHECK(log.sync_context(1, other_thread) == early);
    log.note(2, late);
    CHECK(log.sync_context(2, other_thread) == late);
    CHECK(log.sync_context(2, other_thread) == FERRY_OK);
    CHECK(log.sync(2) != FERRY_OK);
  }
}

TEST_CASE("on a stream that threads share, a context's sync leaves each thread its own failure") {
  StreamLog log;
  log.note(1, early);
  CHECK(log.sync_context(2, other_thread) == early);
  log.add(3, {late, "planted"}, another_thread);
  CHECK(log.sync_context(3, other_thread) == late);
  CHECK(log.event(3) == early);
  CHECK(log.sync(3) == early);
}

TEST_CASE("threads that end without asking do not make the log grow for ever") {
  StreamLog log;
  log.note(1, early);
  CHECK(log.sync_context(1, other_thread) == early);
  constexpr uint64_t last = 2000;
  for (uint64_t number = 2; number <= last; ++number)
    log.add(number, {late, "planted"}, another_thread - number);
  CHECK(log.sync_context(last, other_thread) == late);
  CHECK(log.sync(last) == FERRY_OK);
}

TEST_CASE("a log that is handed over gives up its failure, and its events learn of no later one") {
  StreamLog log, heir;
  log.note(1, early);
  log.hand_over(heir);
  CHECK(heir.take(0, true).status() == early);
  const Ref<Report> report = log.share();
  log.hand_over(heir);
  CHECK(heir.take(0, true).status() == FERRY_OK);
  log.note(2, late);
  CHECK(report->up_to(UINT64_MAX).status() == FERRY_OK);
}
