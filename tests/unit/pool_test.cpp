#include "memory/pool.hpp"
#include "support/catch.hpp"
#include "support/range.hpp"

#include <deque>

using namespace ferry;
using WaitPolicy = Pool::WaitPolicy;

namespace {

constexpr WaitPolicy full{true, true, true}, brief{false, true, false}, none{};

/// One operation, on a clock of its own.
struct FakeWork : Clock {
  explicit FakeWork(bool behind_host_function) : stuck(behind_host_function) {}
  void finish() { set_finished(1); }
  const bool stuck;
};

struct FakeDevice;

struct FakeBlock final : Block {
  FakeBlock(FakeDevice &owner, size_t size);
  ~FakeBlock() override;

  Mark any_pending() noexcept override { return work && work->finished() == 0 ? Mark{work, 1} : Mark(); }
  bool busy_only_on(const Clock *other) noexcept override { return stream == other; }

  FakeDevice &device;
  const Clock *stream = nullptr; // Where it is busy.
  FakeWork *work = nullptr;
};

struct FakeDevice final : Pool::Supplier {
  FakeDevice(size_t memory_bytes, size_t bound)
      : memory(memory_bytes), pool(*this, "test memory", bound, 8 * GiB) {}

  std::unique_ptr<Block> make_block(size_t size) override {
    if (held + size > memory)
      fail(FERRY_ERR_OUT_OF_MEMORY, "the device is full");
    return std::make_unique<FakeBlock>(*this, size);
  }
  void shrink_later() noexcept override { ++shrinks_asked; }
  void relieve() override { ++reliefs; }
  void poll(Mark) noexcept override {
    ++polls;
    pool.usage(); // It would never return if the pool were locked.
  }
  bool wait(Mark mark, bool) override {
    auto &work = static_cast<FakeWork &>(*mark.clock);
    if (work.stuck)
      return false;
    ++waits;
    work.finish();
    return true;
  }

  FakeBlock &take(size_t size, const Clock *stream = nullptr, WaitPolicy policy = full) {
    return static_cast<FakeBlock &>(pool.take(size, stream, policy));
  }
  FakeBlock &give_busy(FakeBlock &block, const Clock *stream, bool behind_host_function = false) {
    block.stream = stream;
    block.work = &works.emplace_back(behind_host_function);
    pool.give(block);
    return block;
  }
  Failure refusal(size_t size, WaitPolicy policy = full) {
    return attempt([&] { pool.give(take(size, nullptr, policy)); });
  }

  size_t memory;
  size_t held = 0, made = 0, waits = 0, shrinks_asked = 0, reliefs = 0, polls = 0;
  std::deque<FakeWork> works;
  Pool pool;
};

FakeBlock::FakeBlock(FakeDevice &owner, size_t size) : Block({nullptr, nullptr, size}), device(owner) {
  device.held += size;
  ++device.made;
}
FakeBlock::~FakeBlock() { device.held -= memory.size; }

const Clock first_stream, second_stream;

} // namespace

TEST_CASE("rounding wastes at most an eighth") {
  for (size_t size = 257; size < 64 * GiB; size += size / 37 + 1) {
    CHECK(rounded_size(size) >= size);
    CHECK(rounded_size(size) - size <= size / 8);
    CHECK(rounded_size(rounded_size(size)) == rounded_size(size));
  }
  CHECK(rounded_size(1) == 256);
  CHECK(rounded_size(4 * GiB) == 4 * GiB);
  CHECK(rounded_size(259 * MiB / 2) == 144 * MiB);
}

TEST_CASE("an idle block serves its own size class and no other") {
  FakeDevice device(64 * GiB, 64 * GiB);
  for (size_t size = 256; size <= GiB; size = rounded_size(size + 1)) {
    FakeBlock &block = device.take(size);
    CHECK(block.memory.size == size);
    device.pool.give(block);
    CHECK(&device.take(size - 1) == &block);
    device.pool.give(block);
  }
  device.pool.trim();
  CHECK(device.held == 0);
}

TEST_CASE("a busy block goes only to its own stream, until its work ends") {
  FakeDevice device(GiB, GiB);
  FakeBlock &busy = device.give_busy(device.take(MiB), &first_stream);
  FakeBlock &for_none = device.take(MiB);
  FakeBlock &for_other = device.take(MiB, &second_stream);
  CHECK(device.made == 3);
  CHECK(&device.take(MiB, &first_stream) == &busy);
  device.give_busy(busy, &first_stream).work->finish();
  CHECK(&device.take(MiB) == &busy);
  CHECK(device.waits == 0);
  CHECK(device.polls > 0);
  for (FakeBlock *block : {&busy, &for_none, &for_other})
    device.pool.give(*block);
}

TEST_CASE("a stuck block does not hide those that have become idle") {
  FakeDevice device(GiB, GiB);
  FakeBlock &stuck = device.give_busy(device.take(MiB), &first_stream, true);
  for (int round = 0; round < 100; ++round)
    device.give_busy(device.take(MiB), &second_stream).work->finish();
  CHECK(device.made <= 4);
  stuck.work->finish();
}

TEST_CASE("out of memory, it frees idle blocks, then waits for busy ones, then fails with the sizes") {
  FakeDevice device(4 * MiB, GiB);
  device.pool.give(device.take(3 * MiB));
  CHECK(device.refusal(2 * MiB, none).status() == FERRY_ERR_OUT_OF_MEMORY);
  FakeBlock &live = device.take(2 * MiB);
  CHECK(device.reliefs == 1);

  device.give_busy(device.take(2 * MiB), &first_stream);
  CHECK(device.refusal(MiB, brief).status() == FERRY_ERR_OUT_OF_MEMORY);
  CHECK(device.waits == 0);
  FakeBlock &held = device.give_busy(device.take(MiB), &first_stream, true);
  CHECK(device.waits == 1);

  CHECK(std::string(device.refusal(2 * MiB).message()) ==
        "cannot allocate 2097152 bytes of test memory, with 2097152 in use and 1048576 cached: the device is "
        "full");
  CHECK(device.waits == 1);
  held.work->finish();
  device.pool.give(live);
}

TEST_CASE("a loop that runs ahead of the device stays near the bound") {
  FakeDevice device(GiB, 8 * MiB);
  for (int round = 0; round < 100; ++round) {
    device.give_busy(device.take(MiB), &first_stream);
    CHECK(device.held <= 10 * MiB);
  }
  CHECK(device.waits > 0);
  CHECK(device.shrinks_asked > 0);
  device.memory = 0; // Makes the pool wait for all that is left.
  CHECK(device.refusal(64 * MiB));
  CHECK(device.held == 0);
}

TEST_CASE("it stays near the bound however many other blocks are stuck") {
  FakeDevice device(GiB, 16 * MiB);
  const Clock stream;
  for (int stuck = 0; stuck < 1000; ++stuck)
    device.give_busy(device.take(256), &stream, true);
  for (int step = 0; step < 200; ++step)
    device.give_busy(device.take(4 * MiB), &stream);
  CHECK(device.pool.usage().peak <= 24 * MiB);
  for (FakeWork &work : device.works)
    work.finish();
}

TEST_CASE("the limit counts cached blocks, and is not lost to rounding") {
  FakeDevice device(GiB, GiB);
  device.pool.give(device.take(8 * MiB));
  device.pool.set_limit(MiB + 1);
  CHECK(device.held == 0);
  FakeBlock &exact = device.take(MiB + 1);
  CHECK(exact.memory.size == MiB + 1);
  device.pool.give(exact);
  CHECK(std::string(device.refusal(MiB + 2).message()).find("the limit is 1048577 bytes") !=
        std::string::npos);
  device.pool.set_limit(0);
  FakeBlock &larger = device.take(MiB + 2);
  CHECK(larger.memory.size >= MiB + 2);
  device.pool.give(larger);
}

TEST_CASE("a size that no block can have is refused at once") {
  FakeDevice device(64 * GiB, GiB);
  CHECK(device.refusal(SIZE_MAX).status() == FERRY_ERR_OUT_OF_MEMORY);
  CHECK(device.refusal(8 * GiB + 1).status() == FERRY_ERR_OUT_OF_MEMORY);
  CHECK(device.made == 0);
  CHECK_FALSE(device.refusal(8 * GiB));
}
