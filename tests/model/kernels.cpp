#include "model/kernels.hpp"

#include <algorithm>

namespace ferry::test::model {
namespace {

// Each thread takes `share` elements in order, so a launch of one thread may have arguments that overlap.
constexpr const char *mix = R"(
FERRY_KERNEL void mix_in(FERRY_GLOBAL ELEMENT *dst, FERRY_GLOBAL ELEMENT *sum,
                         FERRY_GLOBAL const ELEMENT *src, uint32_t dst_count, uint32_t sum_count,
                         uint32_t src_count, uint32_t share, uint32_t seed, uint32_t failure) {
  const uint32_t first = (uint32_t)ferry_global_id(0) * share;
  for (uint32_t i = first; i < first + share && (i < dst_count || i < sum_count); ++i) {
    const uint32_t product = (seed + i) * 2654435761u;
    ELEMENT value = (ELEMENT)(product ^ (product >> 16));
    if (i < src_count) value ^= src[i];
    if (i < dst_count) dst[i] = value;
    if (i < sum_count) sum[i] ^= value;
  }
)";
// Only in the kernel that needs it: the library treats any source that mentions ferry_fail differently.
constexpr const char *fail_if_asked = "  if (failure != 0 && ferry_global_id(0) == 3) ferry_fail(failure);\n";

} // namespace

ferry_status make_kernel(ferry_ctx *context, Code code, ferry_kernel **out) {
  const std::string text = std::string(mix) + (code == Code::fallible ? fail_if_asked : "") + "}\n";
  const char *const options[] = {code == Code::words ? "-DELEMENT=uint32_t" : "-DELEMENT=uint8_t", nullptr};
  ferry_kernel_source source = ferry_source_portable(text.c_str(), "mix_in");
  source.options = options;
  return ferry_kernel_make(context, &source, out);
}

ferry_status launch(ferry_kernel *kernel, Code code, const Launch &op, std::vector<ferry_arg> memory,
                    ferry_stream *stream) {
  const auto count = [&](size_t index) {
    return static_cast<uint32_t>(memory[index].size / element_size(code));
  };
  const uint32_t share = std::max(count(0), count(1)) / std::max(op.threads, 1U) + 1;
  const uint32_t values[] = {count(0), count(1), count(2), share, op.seed, op.failure};
  for (const uint32_t &value : values)
    memory.push_back(ferry_arg_value(&value, sizeof value));
  const ferry_grid grid = ferry_grid_for(op.threads, block_size);
  return ferry_kernel_launch(kernel, &grid, memory.data(), memory.size(), stream);
}

} // namespace ferry::test::model
