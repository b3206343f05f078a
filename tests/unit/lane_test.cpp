// When an operation reaches its queue, and what it waits for.
#include "unit/fake_driver.hpp"

using namespace ferry;

TEST_CASE("work with nothing to wait for reaches its queue during the call") {
  const fake::Device device;
  const Ref<Buffer> shared = device.allocate(64), own = device.allocate(64);
  const fake::Stream one(device), other(device);
  one.copy(*own, Access::write);
  one.copy(*own, Access::read);
  one.copy(*shared, Access::read);
  other.copy(*shared, Access::read);
  CHECK(one.queue.log() == "copy copy copy");
  CHECK(other.queue.log() == "copy");
  CHECK(one.lane.pending() == 3);
}

TEST_CASE("within an engine, a conflict is a wait on the device, and is made once") {
  const auto [earlier, later] = GENERATE(table<Access, Access>(
      {{Access::write, Access::read}, {Access::read, Access::write}, {Access::write, Access::write}}));
  const fake::Device device;
  const Ref<Buffer> first = device.allocate(64), second = device.allocate(64);
  const fake::Stream producer(device), consumer(device);
  producer.copy(*first, earlier);
  producer.copy(*second, earlier);
  consumer.copy(*first, later);
  consumer.copy(*second, later);
  CHECK(producer.queue.log() == "copy copy record");
  CHECK(consumer.queue.log() == "follow(2) copy copy");
  CHECK(producer.queue.calls("await") == 0);
}

TEST_CASE("a wait on the device is for no later kernel, and holds up no earlier work") {
  const fake::Device device;
  const Ref<Buffer> buffer = device.allocate(64);
  const fake::Stream producer(device), consumer(device);
  producer.copy(*buffer, Access::write);
  producer.launch();
  consumer.copy();
  consumer.copy(*buffer, Access::read);
  CHECK(consumer.queue.log() == "copy record follow(1) copy");
}

TEST_CASE("work that is known to have finished needs no wait") {
  const fake::Device device;
  const Ref<Buffer> buffer = device.allocate(64);
  const fake::Stream producer(device), consumer(device);
  const Mark written = producer.copy(*buffer, Access::write);
  producer.queue.complete();
  producer.lane.wait(written.number);
  consumer.copy(*buffer, Access::read);
  CHECK(consumer.queue.log() == "copy");
}

TEST_CASE("across engines, work is held on the host, and so is all that follows it") {
  const fake::Device near, far;
  const Ref<Buffer> shared = near.allocate(64, true), result = far.allocate(64);
  const fake::Stream producer(near), consumer(far), next(far), unrelated(far);
  producer.copy(*shared, Access::write);
  consumer.copy(*shared, Access::read);
  consumer.copy(*result, Access::write);
  const Mark last = next.copy(*result, Access::read);
  unrelated.copy();
  CHECK(fake::eventually([&] { return producer.queue.calls("reached") >= 3; }));
  CHECK(consumer.queue.calls("copy") == 0);
  CHECK(next.queue.calls("copy") == 0);
  CHECK(unrelated.queue.log() == "copy");
  CHECK(consumer.lane.pending() == 2);

  // `next` needs the consumer's work to be submitted, not finished.
  producer.queue.complete();
  next.lane.wait_until_submitted(last.number);
  CHECK(consumer.queue.calls("copy") == 2);
  CHECK(consumer.queue.calls("follow") == 0);
  CHECK(next.queue.log() == "follow(2) copy");
}

TEST_CASE("if the device refuses a wait, the host makes it") {
  const fake::Device device;
  const Ref<Buffer> buffer = device.allocate(64);
  const fake::Stream producer(device), consumer(device);
  const Mark written = producer.copy(*buffer, Access::write);
  producer.queue.complete();
  consumer.queue.break_call("follow");
  consumer.copy(*buffer, Access::read);
  CHECK_FALSE(written.pending());
  CHECK(consumer.queue.log() == "copy");
}

TEST_CASE("a refusal during the call leaves no work, no poison and no failure, and keeps the order") {
  const fake::Device device;
  const Ref<Buffer> buffer = device.allocate(64);
  const fake::Stream producer(device), refused(device), consumer(device);
  producer.copy(*buffer, Access::write);
  refused.queue.break_call("copy");
  CHECK(attempt([&] { refused.copy(*buffer, Access::write); }).status() == FERRY_ERR_DRIVER);
  CHECK(refused.lane.failures().peek().status() == FERRY_OK);

  // The consumer must still come after the producer, if only by way of the refused call's stream.
  consumer.copy(*buffer, Access::read);
  CHECK(refused.queue.log() == "follow(1) record");
  CHECK(consumer.queue.log() == "follow(0) copy");
  refused.launch();
  CHECK(refused.lane.pending() == 1);
}

TEST_CASE("a refusal of held work poisons its output, and is reported by its stream") {
  const fake::Device near, far;
  const Ref<Buffer> buffer = near.allocate(64, true);
  const fake::Stream producer(near), refused(far), consumer(far);
  producer.copy(*buffer, Access::write);
  refused.queue.break_call("copy");
  refused.copy(*buffer, Access::write);
  consumer.copy(*buffer, Access::read);
  producer.queue.complete();
  for (const fake::Stream *stream : {&refused, &consumer}) {
    CHECK(std::string(attempt([&] { stream->handle->sync(); }).message()) == "copy is broken");
    CHECK(attempt([&] { stream->handle->sync(); }).status() == FERRY_OK);
  }
  CHECK(consumer.queue.calls("copy") == 0);
}
