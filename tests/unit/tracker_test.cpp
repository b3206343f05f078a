#include "order/hazard_map.hpp"
#include "support/catch.hpp"

#include <random>

using namespace ferry;

namespace {

struct FakeStream : Clock {
  uint64_t queued = 0;
  void finish_all() { set_finished(queued); }
  void finish_up_to(uint64_t number) { set_finished(std::max(number, finished())); }
};

using Waits = std::map<const Clock *, uint64_t>;

Waits latest(const Marks &marks) {
  Waits waits;
  for (const Mark mark : marks)
    waits[mark.clock] = std::max(waits[mark.clock], mark.number);
  return waits;
}

/// Enters one access, and returns what it has to wait for.
Waits enter(HazardMap &tracker, FakeStream &stream, Range range, bool writes) {
  Marks waits;
  tracker.prepare(range, writes, stream, waits);
  tracker.commit(range, writes, {&stream, ++stream.queued});
  tracker.tidy(range);
  return latest(waits);
}

Waits read(HazardMap &tracker, FakeStream &stream, Range range) {
  return enter(tracker, stream, range, false);
}
Waits write(HazardMap &tracker, FakeStream &stream, Range range) {
  return enter(tracker, stream, range, true);
}

} // namespace

TEST_CASE("an access waits for conflicts on its own bytes, and for nothing else") {
  HazardMap tracker;
  FakeStream a, b, c;
  CHECK(write(tracker, a, {10, 20}).empty());
  CHECK(write(tracker, b, {20, 30}).empty());
  CHECK(read(tracker, c, {0, 10}).empty());
  CHECK(read(tracker, c, {19, 21}) == Waits{{&a, 1}, {&b, 1}});
  CHECK(read(tracker, b, {19, 20}) == Waits{{&a, 1}});
  CHECK(write(tracker, a, {19, 20}) == Waits{{&b, 2}, {&c, 2}});
  CHECK(write(tracker, c, {19, 20}) == Waits{{&a, 2}});
}

TEST_CASE("a write waits for every reader, however many there are") {
  HazardMap tracker;
  std::vector<FakeStream> readers(100);
  Waits expected;
  for (int round = 0; round < 3; ++round) {
    for (FakeStream &reader : readers) {
      CHECK(read(tracker, reader, {0, 64}).empty());
      expected[&reader] = reader.queued;
    }
  }
  FakeStream writer;
  CHECK(write(tracker, writer, {63, 64}) == expected);
}

TEST_CASE("finished work is not waited for") {
  HazardMap tracker;
  FakeStream a, b;
  write(tracker, a, {0, 8});
  CHECK(tracker.any_pending() == Mark{&a, 1});
  CHECK(tracker.pending_only_on(&a));
  CHECK_FALSE(tracker.pending_only_on(&b));
  a.finish_all();
  CHECK(write(tracker, b, {0, 4}).empty());
  b.finish_all();
  CHECK(tracker.any_pending() == Mark{});
  CHECK(tracker.segment_count() == 0);
}

TEST_CASE("the record's size follows the work in flight, not the history") {
  HazardMap tracker;
  FakeStream stream;
  size_t most = 0;
  for (uint64_t index = 0; index < 100'000; ++index) {
    write(tracker, stream, {index * 16, index * 16 + 8});
    stream.finish_up_to(stream.queued - std::min<uint64_t>(stream.queued, 50));
    most = std::max(most, tracker.segment_count());
  }
  CHECK(most < 150);
  write(tracker, stream, Range::everything());
  CHECK(tracker.segment_count() == 1);
}

TEST_CASE("an operation that is prepared and not committed changes nothing") {
  HazardMap tracker;
  FakeStream a, b, c;
  write(tracker, a, {0, 100});
  Marks ignored;
  tracker.prepare({10, 20}, true, b, ignored);
  tracker.prepare({50, 200}, false, b, ignored);
  CHECK(write(tracker, c, {0, 300}) == Waits{{&a, 1}});
}

TEST_CASE("the tracker agrees with a record of each byte") {
  constexpr uint64_t size = 48;
  struct Byte {
    Mark write;
    Waits reads;
  };
  std::mt19937 random(GENERATE(1U, 2U, 3U));
  HazardMap tracker;
  std::array<FakeStream, 9> streams;
  std::array<Byte, size> bytes;

  for (int step = 0; step < 20'000; ++step) {
    FakeStream &stream = streams[random() % streams.size()];
    if (random() % 4 == 0) {
      stream.finish_up_to(stream.queued - std::min<uint64_t>(stream.queued, random() % 3));
      continue;
    }
    // One operation with up to three ranges, which may overlap.
    std::vector<std::pair<Range, bool>> uses(1 + random() % 3);
    Marks waits, expected;
    for (auto &[range, writes] : uses) {
      range.begin = random() % size;
      range.end = range.begin + 1 + random() % (size - range.begin);
      writes = random() % 4 == 0;
      tracker.prepare(range, writes, stream, waits);
      for (uint64_t at = range.begin; at < range.end; ++at) {
        expected.add(bytes[at].write);
        for (const auto &[clock, number] : writes ? bytes[at].reads : Waits())
          expected.add({const_cast<Clock *>(clock), number});
      }
    }
    Waits foreign = latest(expected);
    foreign.erase(&stream);
    REQUIRE(latest(waits) == foreign);

    const Mark mark{&stream, ++stream.queued};
    std::stable_partition(uses.begin(), uses.end(), [](const auto &use) { return !use.second; });
    for (const auto &[range, writes] : uses) {
      tracker.commit(range, writes, mark);
      for (uint64_t at = range.begin; at < range.end; ++at) {
        if (writes)
          bytes[at] = {mark, {}};
        else
          bytes[at].reads[&stream] = mark.number;
      }
    }
    for (const auto &use : uses)
      tracker.tidy(use.first);
  }
}

TEST_CASE("a run through a buffer keeps one segment for each fence") {
  const bool writes = GENERATE(false, true);
  HazardMap tracker;
  FakeStream stream;
  for (int round = 0; round < 2; ++round) {
    size_t slow = 0;
    for (uint64_t at = 0; at < 1000; ++at) {
      const Range range{at, at + 1};
      if (tracker.find_repeatable(range, writes, stream, stream.queued / 100 * 100 + 1)) {
        tracker.repeat(range, writes, {&stream, ++stream.queued});
      } else {
        enter(tracker, stream, range, writes);
        ++slow;
      }
    }
    CHECK(slow == 10);
    CHECK(tracker.segment_count() == 10);
  }
}

TEST_CASE("merged accesses are waited for up to the same fences as separate ones") {
  constexpr uint64_t size = 24;
  constexpr uint64_t between_fences = 5;
  const auto fences = [](const HazardMap &tracker, uint64_t at, bool writes) {
    Marks marks;
    tracker.collect({at, at + 1}, writes, marks);
    Waits waits = latest(marks);
    for (auto &entry : waits)
      entry.second = (entry.second - 1) / between_fences;
    return waits;
  };
  std::mt19937 random(GENERATE(1U, 2U));
  HazardMap merging, plain;
  std::array<FakeStream, 2> streams;
  Range range;
  bool writes = false;
  size_t merges = 0;
  for (int step = 0; step < 20'000; ++step) {
    FakeStream &stream = streams[random() % 16 == 0];
    const uint64_t fenced = stream.queued / between_fences * between_fences;
    if (random() % 8 == 0)
      stream.finish_up_to(fenced);
    writes = writes != (random() % 8 == 0);
    range.begin = random() % 8 == 0 ? random() % size : range.end % size;
    range.end = range.begin + 1 + random() % 3;
    const Waits needed = enter(plain, stream, range, writes);
    const size_t before = merging.segment_count();
    if (merging.find_repeatable(range, writes, stream, fenced + 1)) {
      REQUIRE(needed.empty());
      merging.repeat(range, writes, {&stream, stream.queued});
      merges += before < plain.segment_count();
    } else {
      --stream.queued;
      enter(merging, stream, range, writes);
    }
    for (uint64_t at = 0; at < size + 3; ++at)
      for (const bool writing : {false, true})
        REQUIRE(fences(merging, at, writing) == fences(plain, at, writing));
  }
  CHECK(merges > 1000);
}
