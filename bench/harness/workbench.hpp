// The memory that the copy cases share: a source and a destination for gpuferry, the same for the
// baseline, and the means to wipe and check them.
#pragma once

#include "harness/host_memory.hpp"
#include "harness/measure.hpp"
#include "harness/raw.hpp"

namespace cli::bench {

/// Not zero, for which an allocator could leave fresh pages untouched.
inline constexpr uint8_t wiped_byte = 0xEE;

void wipe(const Buffer &buffer);

/// Of a pinned buffer, or a wrap.
std::span<uint8_t> host_bytes(const Buffer &buffer);

/// The numbers below `count`, in an order that `seed` decides.
std::vector<size_t> shuffled(size_t count, unsigned seed);

/// Every page is touched from the start. Destinations have shift_room to spare.
class Workbench {
public:
  /// gpuferry's source is in `from` and its destination in `to`; the baseline's are both on `baseline`.
  Workbench(const Context &from, const Context &to, std::unique_ptr<RawDevice> baseline, size_t bytes);

  /// Puts `data` in both sources.
  void load_sources() const;

  /// Contenders whose `run` is to leave `expected` in their destination, at `offset`.
  Contender ferry_contender(std::function<void()> run, std::span<const uint8_t> expected,
                            size_t offset) const;
  Contender raw_contender(std::function<void()> run, std::span<const uint8_t> expected, size_t offset) const;

  /// Times a blocking copy from source to destination, at the shift that suits the baseline best.
  Comparison compare_copies(int repetitions) const;

  const size_t size;
  const HostMemory host;
  const HostMemory scratch;            ///< For reading a destination back.
  const std::span<const uint8_t> data; ///< `size` bytes of noise, in `host`.
  const Buffer source, destination;
  const std::unique_ptr<RawDevice> raw;
  const RawDevice::Memory raw_source, raw_destination;
};

} // namespace cli::bench
