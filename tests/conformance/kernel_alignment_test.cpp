// Arguments that do not start at a multiple of their elements' size.
#include "conformance/fixtures.hpp"
#include "support/checks.hpp"
#include "support/kernels.hpp"

using namespace ferry::test;

TEST_CASE("misaligned numbers reach a kernel, and those that overlap are one piece of memory",
          "[kernels][alignment]") {
  FOR_EACH_KERNEL_DEVICE();
  const Rig rig(device);
  const Kernel twice = make_kernel(rig.ctx, R"(
    FERRY_KERNEL void twice(FERRY_GLOBAL int32_t *a, FERRY_GLOBAL int32_t *b) {
      if (ferry_global_id(0) == 0) {
        a[1] += 1;
        b[0] *= 2;
      }
    })",
                                   "twice");
  for (const Kind kind : all_kinds) {
    for (const size_t skew : {1, 2, 3}) {
      CAPTURE(kind, skew);
      const auto holding = [&](int32_t middle) {
        return patched(Bytes(20, 9), skew, bytes_of<int32_t>({3, middle, 5}));
      };
      const Buffer buffer = make_buffer(rig.ctx, kind, holding(4));
      const ferry_arg first = arg(buffer, FERRY_INOUT, skew, 8);
      launch(twice, 1, {first, arg(buffer, FERRY_INOUT, skew + 4, 8)}, rig.stream);
      CHECK_BYTES(download(buffer), holding(10));
      CHECK_STATUS(try_launch(twice, 1, {first, arg(buffer, FERRY_INOUT, skew + 1, 8)}, rig.stream),
                   FERRY_ERR_UNSUPPORTED);
      CHECK_LAST_ERROR("a multiple of 4 bytes apart");
    }
  }
}
