// An SDMA engine. A packet is a few 32-bit words, of which the first has the operation in its low byte.
#include "driver.hpp"

namespace kfd {
namespace {

enum SdmaOperation : uint8_t {
  no_operation = 0,
  copy_linear = 1,
  write_fence = 5,
  interrupt = 6,
  poll_memory = 8,
  atomic_add = 10,
  constant_fill = 11,
  write_timestamp = 13,
  flush_caches = 17,
};

constexpr uint32_t low_bits(uint32_t word, int count) { return word & ((uint32_t{1} << count) - 1); }

/// Returns the packet's length in words, or 0 if it has to wait.
uint32_t execute(Driver &driver, const PageTable &pages, const uint32_t *words) {
  const auto wide = [&](int index) { return words[index] | uint64_t{words[index + 1]} << 32; };
  switch (low_bits(words[0], 8)) {
  case no_operation:
    return 1 + low_bits(words[0] >> 16, 14);
  case copy_linear: {
    if (low_bits(words[0] >> 8, 8) != 0)
      give_up("an SDMA copy that is not linear", words[0]);
    const uint64_t size = low_bits(words[1], 30) + 1;
    pages.copy(wide(5), wide(3), size);
    driver.stats.sdma_bytes += size;
    return 7;
  }
  case write_fence:
    store_shared(pages.at<uint32_t>(wide(1)), words[3]);
    return 4;
  case interrupt:
    driver.events.raise(low_bits(words[1], 28));
    return 2;
  case poll_memory: {
    const bool of_register = words[0] >> 31 == 0;
    const uint32_t wanted = words[3], mask = words[4];
    return of_register || (load_shared(pages.at<uint32_t>(wide(1))) & mask) == wanted ? 6 : 0;
  }
  case atomic_add:
    __atomic_fetch_add(pages.at<uint64_t>(wide(1)), wide(3), __ATOMIC_ACQ_REL);
    return 8;
  case constant_fill:
    pages.fill(wide(1), words[3], (low_bits(words[4], 30) / 4 + 1) * uint64_t{4});
    return 5;
  case write_timestamp:
    return 3;
  case flush_caches:
    return 5;
  default:
    give_up("an unknown SDMA packet", words[0]);
  }
}

} // namespace

// The doorbell holds the end of what has been written.
bool run_sdma_packet(Driver &driver, Queue &queue) {
  if (queue.read_position >= load_shared(queue.doorbell))
    return false;
  const PageTable &pages = queue.gpu.pages;
  const uint64_t packet = queue.settings.ring_base_address + queue.read_position % queue.settings.ring_size;
  const uint32_t length = execute(driver, pages, pages.at<uint32_t>(packet));
  queue.read_position += length * sizeof(uint32_t);
  store_shared(reinterpret_cast<uint64_t *>(queue.settings.read_pointer_address), queue.read_position);
  return length != 0;
}

} // namespace kfd
