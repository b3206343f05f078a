// References: release in any order, at any time.
#include "conformance/fixtures.hpp"
#include "support/checks.hpp"

#include <algorithm>

using namespace ferry::test;

TEST_CASE("handles can be released in every order while their work is held", "[lifetimes]") {
  FOR_EACH_DEVICE();
  const Rig witness("host");
  std::array<size_t, 4> order{0, 1, 2, 3};
  uint8_t value = 0;
  do {
    CAPTURE(order);
    Ctx ctx = make_ctx(device);
    Stream stream = make_stream(ctx);
    Buffer buffer = alloc(ctx, witness.size);
    Gate gate(stream);
    fill(buffer, ++value, stream);
    copy_all(witness.buffer, buffer, stream);
    Event event = record(stream);
    const std::array<std::function<void()>, 4> releases{[&] { ctx.reset(); }, [&] { stream.reset(); },
                                                        [&] { buffer.reset(); }, [&] { event.reset(); }};
    for (const size_t which : order)
      releases[which]();
    gate.open();
    CHECK_BYTES(download(witness.buffer), witness.all(value));
  } while (std::next_permutation(order.begin(), order.end()));
}

TEST_CASE("a buffer, a stream or an event alone keeps its context alive", "[lifetimes]") {
  FOR_EACH_DEVICE();
  for (const Kind kind : all_kinds) {
    CAPTURE(kind);
    const Buffer buffer = make_buffer(make_ctx(device), kind, Bytes(100));
    fill(buffer, 1, nullptr);
    CHECK_BYTES(download(buffer), Bytes(100, 1));
    CHECK(device_info(ferry_buffer_ctx(buffer)).name == device);
  }
  for (const auto make : {make_stream, default_stream}) {
    const Stream stream = make(make_ctx(device));
    CHECK_BYTES(download(alloc_async(stream, 100, FERRY_BUFFER_ZERO)), Bytes(100));
  }
  const Event event = record(make_stream(make_ctx(device)), FERRY_EVENT_TIMING);
  uint64_t ns = 1;
  CHECK_OK(ferry_event_elapsed(event, event, &ns));
  CHECK(ns == 0);
}

TEST_CASE("a retain is undone by one release", "[lifetimes]") {
  FOR_EACH_DEVICE();
  Loan loan(pattern(100));
  const Rig rig(device);
  const Event event = record(rig.stream);
  Buffer buffer = loan.wrap(rig.ctx);
  for (int i = 0; i < 10; ++i) {
    ferry_ctx_retain(rig.ctx);
    ferry_stream_retain(rig.stream);
    ferry_event_retain(event);
    ferry_buffer_retain(buffer);
    ferry_ctx_release(rig.ctx);
    ferry_stream_release(rig.stream);
    ferry_event_release(event);
    ferry_buffer_release(buffer);
  }
  CHECK_OK(ferry_stream_wait(rig.stream, event));
  CHECK_BYTES(download(buffer), pattern(100));
  CHECK(loan.releases == 0);
  buffer.reset();
  CHECK(loan.comes_back());
}

TEST_CASE("a copy outlives its source's context, and its stream's", "[lifetimes]") {
  FOR_EACH_PAIR();
  const Rig b(pair.to, MiB);
  for (const Kind kind : {Kind::device, Kind::pinned}) {
    CAPTURE(kind);
    fill(b.buffer, 0, b.stream);
    Gate gate(b.stream, {arg(b.buffer, FERRY_OUT)});
    {
      const Ctx doomed = make_ctx(pair.from);
      const Stream stream = make_stream(doomed);
      copy_all(b.buffer, make_buffer(doomed, kind, pattern(b.size)), kind == Kind::device ? b.other : stream);
    }
    gate.open();
    CHECK_BYTES(download(b.buffer), pattern(b.size));
  }
}

TEST_CASE("the shared context can be made again while its last work is held", "[lifetimes]") {
  FOR_EACH_DEVICE();
  const Rig witness("host");
  Gate gate(witness.stream);
  for (size_t at = 0; at < 3; ++at)
    copy_all(view(witness.buffer, at, 1), make_buffer(make_ctx(device, 0), Kind::device, {7}),
             witness.stream);
  gate.open();
  CHECK_BYTES(download(witness.buffer, 0, 3), Bytes(3, 7));
}

TEST_CASE("a release function runs once, after the last view and the last use", "[lifetimes]") {
  FOR_EACH_DEVICE();
  const Rig rig(device);
  for (const uint32_t flags : {0U, uint32_t{FERRY_BUFFER_PINNED}}) {
    CAPTURE(flags);
    Loan source(pattern(rig.size)), target(rig.all(0));
    Buffer part = view(source.wrap(rig.ctx, flags), 0, rig.size);
    CHECK(source.releases == 0);
    Gate gate(rig.stream);
    copy_all(rig.buffer, part, rig.stream);
    copy_all(target.wrap(rig.ctx, flags), rig.buffer, rig.other);
    part.reset();
    CHECK(is_held(rig.other));
    CHECK(source.releases + target.releases == 0);
    gate.open();
    CHECK(source.comes_back()); // With no further call to the library.
    CHECK(target.comes_back());
    CHECK_BYTES(target.bytes, pattern(rig.size));
  }
}

TEST_CASE("a release function needs no further call after work that was never held", "[lifetimes]") {
  FOR_EACH_DEVICE();
  Loan loan(Bytes(Rig::default_size, 1));
  const Rig rig(device);
  copy_all(loan.wrap(rig.ctx, FERRY_BUFFER_PINNED), rig.buffer, rig.stream);
  CHECK(loan.comes_back());
  CHECK_BYTES(loan.bytes, rig.all(0));
}

TEST_CASE("a release function waits for work through a raw pointer into its wrap", "[lifetimes]") {
  FOR_EACH_DEVICE();
  Loan loan(pattern(100));
  const Rig rig(device);
  Buffer buffer = loan.wrap(rig.ctx);
  Gate gate(rig.stream);
  CHECK_OK(ferry_buffer_write_async(rig.buffer, 0, &loan.bytes[10], 10, rig.stream));
  buffer.reset();
  CHECK(is_held(rig.stream));
  CHECK(loan.releases == 0);
  gate.open();
  CHECK(loan.comes_back());
}

TEST_CASE("a release function runs for an empty wrap, and not for a refused one", "[lifetimes]") {
  FOR_EACH_DEVICE();
  Loan loan(Bytes(100));
  Ctx ctx = make_ctx(device);
  CHECK_STATUS(loan.try_wrap(ctx, FERRY_BUFFER_ZERO, 0, 100, Buffer().out()), FERRY_ERR_INVALID);
  CHECK_STATUS(loan.try_wrap(ctx, 0, 0, 100, nullptr), FERRY_ERR_INVALID);
  CHECK_OK(loan.try_wrap(ctx, FERRY_BUFFER_PINNED, 0, 0, Buffer().out()));
  ctx.reset();
  CHECK(loan.comes_back());
  CHECK(loan.releases == 1);
}

TEST_CASE("a release function may block and call the library without stalling other work", "[lifetimes]") {
  FOR_EACH_DEVICE();
  struct Owner {
    Bytes bytes = Bytes(100);
    Buffer companion;
    std::atomic<bool> entered = false, may_leave = false, left = false;
  } owner;
  const auto release = [](void *user) {
    auto &self = *static_cast<Owner *>(user);
    self.companion.reset();
    self.entered = true;
    self.left = eventually([&] { return self.may_leave.load(); });
  };
  const Rig a(device), b(device);
  owner.companion = make_buffer(a.ctx, Kind::wrapped, Bytes(100));
  Buffer buffer;
  REQUIRE_OK(ferry_buffer_wrap(a.ctx, owner.bytes.data(), 100, 0, release, &owner, buffer.out()));
  Gate gate(a.stream);
  fill(buffer, 1, a.stream);
  buffer.reset();
  gate.open();
  CHECK(eventually([&] { return owner.entered.load(); }));

  fill(a.buffer, 2, a.stream);
  copy_all(b.buffer, a.buffer, b.stream);
  CHECK_BYTES(download(b.buffer), b.all(2));
  owner.may_leave = true;
  CHECK(eventually([&] { return owner.left.load(); }));
}
