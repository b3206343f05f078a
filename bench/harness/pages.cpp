// Scattered pages, as of a cache: gpuferry's one batch beside a loop of the baseline's copies.
#include "common/pattern.hpp"
#include "harness/cases.hpp"
#include "harness/side_by_side.hpp"

#include <algorithm>
#include <cstring>

namespace cli::bench {
namespace {

constexpr Goal cpu_batch_goal{Goal::at_least, 0.7};
constexpr Goal gpu_batch_goal{Goal::at_least, 10};

/// Of this many pages at either end, one is copied.
constexpr size_t spread = 4;

struct Pages : SideBySide {
  Pages(const Device &device, std::unique_ptr<RawDevice> baseline, size_t page, size_t count)
      : SideBySide(device, std::move(baseline), spread * count * page),
        expected(ours.data().size(), wiped_byte) {
    const std::vector<size_t> to = shuffled(spread * count, 1), from = shuffled(spread * count, 2);
    for (size_t index = 0; index < count; ++index) {
      copies.push_back({nullptr, to[index] * page, nullptr, from[index] * page, page});
      std::memcpy(&expected[to[index] * page], &ours.data()[from[index] * page], page);
    }
    ours.load_source();
    raw.load_source();
  }

  /// The batch goes from `src` to `dst`, and `raw_copy` does one of its copies. `landing` is the host memory
  /// that both fill; if it is empty, each fills its rig's destination.
  Result measure(std::string name, ferry_buffer *dst, ferry_buffer *src, const char *raw_call,
                 const auto &raw_copy, int repetitions, std::span<uint8_t> landing = {}) {
    for (ferry_copy &copy : copies) {
      copy.dst = dst;
      copy.src = src;
    }
    const auto batch = [&] {
      require(ferry_buffer_copy_batch_async(copies.data(), copies.size(), ferry().stream()));
    };
    const auto loop = [&] { std::ranges::for_each(copies, raw_copy); };
    const Comparison seconds = compare(ours.producing(batch, expected, landing),
                                       raw.producing(loop, expected, landing), repetitions);
    return bandwidth(std::move(name), std::string(raw_call) + " loop", expected.size() / spread, seconds);
  }

  std::vector<ferry_copy> copies;
  std::vector<uint8_t> expected;
};

} // namespace

Results scattered_pages(const Device &device, const Settings &settings) {
  constexpr size_t page = 4096;
  const size_t count = std::max<size_t>(settings.size / (16 * page), 2);
  Pages pages(device, device.is_gpu ? open_raw(device) : open_raw_host(), page, count);
  RawDevice &raw = pages.raw.device();
  const auto copy = [&](const ferry_copy &one) {
    raw.copy_async(pages.raw.dst, one.dst_offset, pages.raw.src, one.src_offset, page);
  };
  Result result = pages.measure("batch of " + std::to_string(count) + " pages", Ferry::handle(pages.ours.dst),
                                Ferry::handle(pages.ours.src), raw.traits().copy, copy, settings.repetitions);
  result.goal = device.is_gpu ? gpu_batch_goal : cpu_batch_goal;
  return {result};
}

Results pinned_pages(const Device &device, const Settings &settings) {
  if (!is_cuda(device))
    return {};
  Results results;
  for (const size_t page : {4 << 10, 64 << 10}) {
    const size_t count = std::clamp<size_t>(settings.size / (spread * page), 2, 4096);
    Pages pages(device, open_raw(device), page, count);
    RawDevice &raw = pages.raw.device();
    const Buffer pinned = make_buffer(pages.ferry().context(), pages.expected.size(), FERRY_BUFFER_PINNED);
    const std::span<uint8_t> host = host_bytes(pinned);
    std::ranges::copy(pages.ours.data(), host.begin());

    const auto write = [&](const ferry_copy &one) {
      raw.write_async(pages.raw.dst, one.dst_offset, host.subspan(one.src_offset, page));
    };
    const auto read = [&](const ferry_copy &one) {
      raw.read_async(host.subspan(one.dst_offset, page), pages.raw.src, one.src_offset);
    };
    const std::string name = std::to_string(count) + " pages of " + std::to_string(page >> 10) + " KiB ";
    results.push_back(pages.measure(name + "from pinned", Ferry::handle(pages.ours.dst), pinned.get(),
                                    raw.traits().write, write, settings.repetitions));
    results.push_back(pages.measure(name + "to pinned", pinned.get(), Ferry::handle(pages.ours.src),
                                    raw.traits().read, read, settings.repetitions, host));
  }
  return results;
}

} // namespace cli::bench
