// When a stream records fences, and what it does when they fail.
#include "unit/fake_driver.hpp"

#include <future>

using namespace ferry;

TEST_CASE("no fence is recorded until someone asks, and then one serves all earlier work") {
  const fake::Device device;
  const fake::Stream stream(device);
  const Mark first = stream.copy();
  stream.copy();
  const Mark last = stream.copy();
  CHECK(stream.queue.log() == "copy copy copy");
  CHECK_FALSE(stream.finished(first));
  CHECK_FALSE(stream.finished(last));
  CHECK(stream.queue.log() == "copy copy copy record");

  stream.queue.complete(3);
  CHECK(last.pending());
  CHECK(stream.finished(first));
  CHECK_FALSE(last.pending());
  CHECK(stream.queue.calls("record") == 1);
}

TEST_CASE("there is a fence for each MiB, so earlier work finishes without later work") {
  const fake::Device device;
  const fake::Stream stream(device);
  const Mark first = stream.copy(MiB / 2);
  stream.copy(MiB / 2);
  const Mark third = stream.copy(MiB / 2);
  stream.copy(MiB / 2);
  stream.copy(8 * MiB);
  stream.copy(1);
  CHECK(stream.queue.log() == "copy copy record copy copy record copy record copy");
  stream.queue.complete(2);
  CHECK(stream.finished(first));
  CHECK_FALSE(stream.finished(third));
}

TEST_CASE("tiny operations share fences, but do not go without") {
  const fake::Device device;
  const fake::Stream stream(device);
  for (int count = 0; count < 5000; ++count)
    stream.copy(1);
  CHECK(stream.queue.calls("record") >= 1);
  CHECK(stream.queue.calls("record") <= 50);
}

TEST_CASE("a launch is preceded by a fence, since it may run for any time") {
  const fake::Device device;
  const fake::Stream stream(device);
  const Mark first = stream.launch();
  const Mark copy = stream.copy();
  const Mark second = stream.launch();
  CHECK(stream.queue.log() == "launch copy record launch");
  stream.queue.complete(2);
  stream.lane.wait(copy.number);
  CHECK_FALSE(first.pending());
  CHECK_FALSE(stream.finished(second));
}

TEST_CASE("fences are reused") {
  const fake::Device device;
  const fake::Stream stream(device);
  stream.queue.complete();
  SECTION("by a caller that waits for each operation") {
    for (int count = 0; count < 2000; ++count)
      stream.lane.wait(stream.copy().number);
    CHECK(stream.queue.calls("make_fence") == 1);
  }
  SECTION("by a caller that never asks") {
    for (int count = 0; count <= 2000; ++count)
      stream.copy(MiB);
    CHECK(stream.queue.calls("make_fence") <= 200);
  }
  CHECK(stream.queue.calls("record") == 2000);
}

TEST_CASE("a stream that may be captured gets a fence after every operation") {
  const fake::Device device({.caps = {.queued = true, .can_capture = true}});
  const fake::Stream stream(device);
  stream.copy();
  stream.copy();
  stream.lane.note_exported();
  stream.copy();
  stream.copy();
  CHECK(stream.queue.log() == "copy copy record copy record copy record");
}

TEST_CASE("when a fence fails, the whole queue is waited for, and the context carries on") {
  const auto [call, polls] = GENERATE(table<std::string, bool>({{"make_fence", false},
                                                                {"record", false},
                                                                {"await", false},
                                                                {"make_fence", true},
                                                                {"record", true},
                                                                {"reached", true}}));
  CAPTURE(call, polls);
  const fake::Device device;
  const fake::Stream stream(device);
  stream.queue.break_call(call);
  const Mark mark = stream.copy();
  auto waited = std::async(std::launch::async, [&, by_polling = polls] {
    if (by_polling)
      return fake::eventually([&] { return stream.finished(mark); });
    stream.lane.wait(mark.number);
    return true;
  });
  CHECK(fake::eventually([&] { return stream.queue.calls("finish") == 1; }));
  CHECK(mark.pending());
  stream.queue.complete();
  CHECK(waited.get());
  CHECK_FALSE(mark.pending());
  CHECK_FALSE(device.context().health().lost());
}

TEST_CASE("if the queue cannot be waited for either, the context is lost, and its writes poison others") {
  const fake::Device device, other;
  const Ref<Buffer> written = other.allocate(64, true), read = other.allocate(64, true);
  const fake::Stream stream(device);
  stream.copy(*read, Access::read);
  const Mark mark = stream.copy(*written, Access::write);
  stream.queue.break_call("await");
  stream.queue.break_call("finish");
  stream.lane.wait(mark.number);
  CHECK(device.context().health().lost());
  CHECK(attempt([&] { written->sync(0, 64, Access::read); }).status() == FERRY_ERR_DEVICE_LOST);
  CHECK(attempt([&] { read->sync(0, 64, Access::read); }).status() == FERRY_OK);
}
