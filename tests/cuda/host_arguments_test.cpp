// What FERRY_ARG_HOST moves, and where it keeps it.
#include "kernel_fixture.hpp"

#include <numeric>

namespace {

constexpr uint32_t count = 64;
constexpr size_t bytes = count * sizeof(uint32_t);

const std::string add1_or_100 = R"(
FERRY_KERNEL void k(FERRY_GLOBAL uint32_t *dst, FERRY_GLOBAL const uint32_t *src) {
  const uint32_t word = src ? src[ferry_local_id(0)] : 100;
  ferry_barrier();
  if (dst) dst[ferry_local_id(0)] = word + 1;
})";

Words rising(uint32_t first, size_t size = count) {
  Words words(size);
  std::iota(words.begin(), words.end(), first);
  return words;
}

struct Traffic {
  uint64_t sent, received;
  bool operator==(const Traffic &) const = default;
  friend std::ostream &operator<<(std::ostream &out, const Traffic &traffic) {
    return out << traffic.sent << " sent, " << traffic.received << " received";
  }
};

/// Host memory that rises from 0, pageable or pinned, and a kernel that adds 1.
struct HostRig {
  HostRig() {
    if (GENERATE(false, true))
      pin = wrap(rig.ctx, memory.data(), 3 * bytes, FERRY_BUFFER_PINNED);
    must(ferry_buffer_write(rig.buffer, 0, rising(10).data(), bytes));
  }

  ferry_arg host(ferry_access access, size_t first = 0) {
    return ferry_arg_host(&memory[first], bytes, access);
  }
  Words at(size_t first, size_t size = count) const { return {&memory[first], &memory[first] + size}; }

  /// Launches, waits, and counts the copies.
  Traffic add1(const ferry_arg &dst, const ferry_arg &src) const {
    ferry_sim_reset_counts();
    CHECK_OK(run(kernel, count, {dst, src}, rig.stream));
    CHECK_OK(ferry_stream_sync(rig.stream));
    CHECK(ferry_sim_calls("cuLaunchKernel") == 1);
    const Traffic traffic{ferry_sim_calls("cuMemcpyHtoDAsync"), ferry_sim_calls("cuMemcpyDtoHAsync")};
    CHECK(vendor_copies() == traffic.sent + traffic.received);
    CHECK(stats().pageable_copies == 0);
    return traffic;
  }

  Words memory = rising(0, 3 * size_t{count});
  IdleRig rig{"cuda:0"};
  Buffer pin;
  Kernel kernel = build(rig.ctx, FERRY_SOURCE_PORTABLE, add1_or_100);
};

} // namespace

SIM_TEST("host memory that is IN is sent, and not written back") {
  HostRig test;
  CHECK(test.add1(ferry_arg_out(test.rig.spare), test.host(FERRY_IN)) == Traffic{1, 0});
  CHECK(words_of(test.rig.spare, count) == rising(1));
}

SIM_TEST("host memory that is OUT is written back, and not sent") {
  HostRig test;
  CHECK(test.add1(test.host(FERRY_OUT), ferry_arg_in(test.rig.buffer)) == Traffic{0, 1});
  CHECK(test.at(0) == rising(11));
  CHECK(test.at(count) == rising(count));
}

SIM_TEST("host memory that is INOUT, or has access 0, goes both ways") {
  HostRig test;
  for (const ferry_access access : {ferry_access{FERRY_INOUT}, ferry_access{0}})
    CHECK(test.add1(test.host(access), ferry_arg_in(test.rig.buffer)) == Traffic{1, 1});
  CHECK(test.at(0) == rising(11));
}

SIM_TEST("the same host memory twice goes each way once") {
  HostRig test;
  CHECK(test.add1(test.host(FERRY_OUT), test.host(FERRY_IN)) == Traffic{1, 1});
  CHECK(test.add1(test.host(FERRY_INOUT), test.host(FERRY_INOUT)) == Traffic{1, 1});
  CHECK(test.at(0) == rising(2));
}

SIM_TEST("overlapping host memory is one piece, and separate memory is two") {
  HostRig test;
  CHECK(test.add1(test.host(FERRY_INOUT, 2 * size_t{count}), test.host(FERRY_INOUT)) == Traffic{2, 2});
  CHECK(test.at(2 * size_t{count}) == rising(1));
  CHECK(test.add1(test.host(FERRY_INOUT, 5), test.host(FERRY_INOUT)) == Traffic{1, 1});
  CHECK(test.at(0, 5) == rising(0, 5));
  CHECK(test.at(5) == rising(1));
}

SIM_TEST("host memory of size 0 is a null pointer, and moves nothing") {
  HostRig test;
  const ferry_arg nothing_at_all = ferry_arg_host(test.memory.data(), 0, FERRY_INOUT);
  CHECK(test.add1(ferry_arg_out(test.rig.spare), nothing_at_all) == Traffic{0, 0});
  CHECK(ferry_sim_calls("cuMemAlloc") == 0);
  CHECK(words_of(test.rig.spare, count) == Words(count, 101));
}

SIM_TEST("temporaries come from the pool") {
  HostRig test;
  test.add1(test.host(FERRY_OUT), test.host(FERRY_IN, count));
  for (int round = 0; round < 20; ++round) {
    test.add1(test.host(FERRY_OUT), test.host(FERRY_IN, count));
    CHECK(ferry_sim_calls("cuMemAlloc") + ferry_sim_calls("cuMemFree") == 0);
  }
}

SIM_TEST("a temporary is no one else's until its kernel has ended, and the write-back follows that") {
  HostRig test;
  test.add1(test.host(FERRY_OUT, count), ferry_arg_in(test.rig.buffer)); // Pinning the ring would wait.
  ferry_sim_reset_counts();
  Stall stall(ferry_sim_hold_next);
  CHECK_OK(run(test.kernel, count, {test.host(FERRY_OUT), ferry_arg_in(test.rig.buffer)}, test.rig.stream));
  CHECK(eventually([] { return ferry_sim_calls("cuLaunchKernel") == 1; }));
  const Buffer rival = alloc_async(test.rig.other, bytes);
  fill(rival, 9, test.rig.other);
  CHECK(drains(test.rig.other));
  CHECK(ferry_sim_calls("cuMemAlloc") == 1);
  CHECK(test.at(0) == rising(0));
  stall.end();
  CHECK_OK(ferry_stream_sync(test.rig.stream));
  CHECK(test.at(0) == rising(11));
  CHECK_BYTES(download(rival), repeated({9}, bytes));
}
