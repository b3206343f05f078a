#include "exec/gather.hpp"

#include <bit>

namespace ferry {

bool one_pointer_reaches(const Pieces &pieces, driver::Address Piece::*side) noexcept {
  const driver::Address &first = pieces.front().*side;
  const auto same_object = [&](const Piece &piece) { return (piece.*side).handle == first.handle; };
  return reaches_all(first) || (first.handle && std::all_of(pieces.begin(), pieces.end(), same_object));
}

uint32_t GatherEntries::team_bits_for(size_t size) noexcept {
  return std::countr_zero(std::bit_floor(std::clamp<size_t>(size / 16, 1, device::block_threads)));
}

void launch_gather(driver::Queue &queue, driver::Function &gather, const driver::Address &dst,
                   const driver::Address &src, const driver::Address &table, GatherEntries entries,
                   bool &started) {
  constexpr uint64_t most_threads = uint64_t{1} << 31;
  while (entries.count != 0) {
    const uint64_t count = std::min(entries.count, most_threads >> entries.team_bits);
    launch_built_in(queue, gather, count << entries.team_bits,
                    {pointer_argument(dst), pointer_argument(src), pointer_argument(table),
                     value_argument(entries.first), value_argument(count),
                     value_argument(entries.team_bits)});
    started = true;
    entries.first += count;
    entries.count -= count;
  }
}

} // namespace ferry
