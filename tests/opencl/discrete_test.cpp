// Devices with memory of their own. These run with FERRY_CL_DISCRETE=1 and FERRY_STAGING_BYTES=1M.
#include "fixture.hpp"

#include <future>

namespace {

constexpr size_t staging_bytes = MiB;
constexpr size_t over_five_rings = 5 * staging_bytes + 7;

void check_staged_within_bound() {
  CHECK(stats().transfers > 0);
  CHECK(stats().device_maps == 0);
  CHECK(stats().peak_pinned_bytes > 0);
  CHECK(stats().peak_pinned_bytes <= staging_bytes);
}

} // namespace

LAYER_TEST("pageable memory reaches a discrete device through its pinned blocks", "[.discrete]") {
  const Rig rig("opencl:0", over_five_rings);
  Bytes pageable(over_five_rings);
  CHECK(route(rig.buffer, wrap(rig.ctx, pageable.data(), over_five_rings)) == "staged");
  upload(rig.buffer, pattern(over_five_rings));
  CHECK_BYTES(download(rig.buffer), pattern(over_five_rings));
  check_staged_within_bound();
  CHECK(stats().pageable_transfers == 0);
}

LAYER_TEST("pinned memory reaches a discrete device in one transfer", "[.discrete]") {
  const Rig rig("opencl:0", over_five_rings);
  const Buffer pinned = alloc(rig.ctx, over_five_rings, FERRY_BUFFER_PINNED);
  upload(pinned, pattern(over_five_rings));
  ferry_cl_reset_counts();
  CHECK(route(rig.buffer, pinned) == "dma");
  copy_all(rig.buffer, pinned, rig.stream);
  CHECK(stats().transfers == 1);
  CHECK_BYTES(download(rig.buffer), pattern(over_five_rings));
  CHECK(stats().pageable_transfers == 0);
}

LAYER_TEST("a copy between a discrete device and any other is staged, and maps nothing", "[.discrete]") {
  FOR_EACH_DEVICE();
  const Rig discrete("opencl:0", over_five_rings), other(device, over_five_rings);
  upload(discrete.buffer, pattern(over_five_rings));
  copy_all(other.buffer, discrete.buffer, other.stream);
  copy_all(discrete.spare, other.buffer, discrete.stream);
  CHECK_BYTES(download(discrete.spare), pattern(over_five_rings));
  CHECK(route(other.buffer, discrete.buffer) == "staged");
  CHECK(route(discrete.spare, other.buffer) == "staged");
  check_staged_within_bound();
}

LAYER_TEST("more contexts than the ring has blocks stay within its bound", "[.discrete]") {
  const auto round_trip = [](uint64_t seed) {
    const Rig rig("opencl:" + std::to_string(seed % 2), over_five_rings);
    upload(rig.buffer, pattern(over_five_rings, seed));
    return difference(download(rig.buffer), pattern(over_five_rings, seed));
  };
  std::vector<std::future<std::string>> differences(8);
  for (size_t index = 0; index < differences.size(); ++index)
    differences[index] = std::async(std::launch::async, round_trip, index);
  for (auto &found : differences)
    CHECK(found.get() == no_difference);
  check_staged_within_bound();
}

LAYER_TEST("staging works when a discrete device has no pinned memory to give", "[.discrete]") {
  const Rig rig("opencl:0", over_five_rings);
  ferry_cl_fail_call("clEnqueueMapBuffer", 1, CL_MAP_FAILURE);
  upload(rig.buffer, pattern(over_five_rings));
  CHECK_BYTES(download(rig.buffer), pattern(over_five_rings));
  CHECK(stats().device_maps == 0);
}
