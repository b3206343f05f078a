// The kernels that the cases launch. Each baseline has the same two, in its vendor's language.
#pragma once

#include "harness/workbench.hpp"

#include <array>
#include <cstring>

namespace cli::bench {

// Unsigned, since the data is noise and may overflow.
using Word = uint32_t;
inline constexpr const char *kernels_text = R"(
FERRY_KERNEL void add1(FERRY_GLOBAL uint32_t *dst, FERRY_GLOBAL const uint32_t *src, uint64_t n) {
  uint64_t i = ferry_global_id(0);
  if (i < n) dst[i] = src[i] + 1;
}
FERRY_KERNEL void accumulate(FERRY_GLOBAL uint32_t *total, FERRY_GLOBAL const uint32_t *a,
                             FERRY_GLOBAL const uint32_t *b) {
  uint64_t i = ferry_global_id(0);
  total[i] += a[i] + b[i];
})";

/// `bytes`, with `change` applied to each word.
std::vector<uint8_t> changed(std::span<const uint8_t> bytes, const auto &change) {
  std::vector<uint8_t> result(bytes.size());
  for (size_t at = 0; at < bytes.size(); at += sizeof(Word)) {
    Word word = 0;
    std::memcpy(&word, &bytes[at], sizeof word);
    word = static_cast<Word>(change(word));
    std::memcpy(&result[at], &word, sizeof word);
  }
  return result;
}

/// gpuferry's add1 over `count` words, and a stream for it.
struct Add1 {
  Add1(const Context &context, size_t words)
      : kernel(make_kernel(context, kernels_text, "add1")), stream(make_stream(context)), count(words),
        grid(grid_for(kernel, count)) {}

  void queue(const Buffer &dst, const Buffer &src) const {
    const size_t size = count * sizeof(Word);
    const std::array args{ferry_arg_range(dst.get(), 0, size, FERRY_OUT),
                          ferry_arg_range(src.get(), 0, size, FERRY_IN),
                          ferry_arg_value(&count, sizeof count)};
    require(ferry_kernel_launch(kernel.get(), &grid, args.data(), args.size(), stream.get()));
  }

  /// A contender that starts each run with the workbench's data in its source.
  Contender contender(const Workbench &bench, std::function<void()> run,
                      std::span<const uint8_t> expected) const {
    Contender ferry = bench.ferry_contender(std::move(run), expected, 0);
    ferry.prepare = [&] {
      require(ferry_buffer_write(bench.source.get(), 0, bench.data.data(), bench.size));
    };
    ferry.wait = [this] { require(ferry_stream_sync(stream.get())); };
    return ferry;
  }

  const Kernel kernel;
  const Stream stream;
  const uint64_t count;
  const ferry_grid grid;
};

} // namespace cli::bench
