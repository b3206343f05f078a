#include "kernels.hpp"

namespace ferry::test {

const ferry_kernel_source plain_kernel = ferry_source_portable(R"(
FERRY_KERNEL void add1(FERRY_GLOBAL uint8_t *dst, FERRY_GLOBAL const uint8_t *src, uint32_t count,
                       uint32_t failure) {
  const uint64_t i = ferry_global_id(0);
  if (i < count) dst[i] = src[i] + 1;
})",
                                                               "add1");

const ferry_kernel_source fallible_kernel = ferry_source_portable(R"(
FERRY_KERNEL void add1(FERRY_GLOBAL uint8_t *dst, FERRY_GLOBAL const uint8_t *src, uint32_t count,
                       uint32_t failure) {
  const uint64_t i = ferry_global_id(0);
  if (i < count) dst[i] = src[i] + 1;
  if (i == 0 && failure != 0) ferry_fail(failure);
})",
                                                                  "add1");

const ferry_kernel_source opencl_kernel = {.struct_size = sizeof(ferry_kernel_source),
                                           .kind = FERRY_SOURCE_NATIVE,
                                           .data = R"(
kernel void add1(global uchar *dst, global const uchar *src, uint count, uint failure, local uchar *held) {
  const size_t i = get_global_id(0);
  held[get_local_id(0)] = i < count ? src[i] : 0;
  if (i < count) dst[i] = held[get_local_id(0)] + 1;
})",
                                           .size = 0,
                                           .entry = "add1",
                                           .options = nullptr};

} // namespace ferry::test
