#include "copy/gather.hpp"

#include <bit>

namespace ferry {

bool one_pointer_reaches(const Pieces &pieces, driver::Address Piece::*side) noexcept {
  const driver::Address &first = pieces.front().*side;
  const auto same_object = [&](const Piece &piece) { return (piece.*side).handle == first.handle; };
  return reaches_all(first) || (first.handle && std::all_of(pieces.begin(), pieces.end(), same_object));
}

uint32_t Hops::team_bits_for(size_t size) noexcept {
  return std::countr_zero(std::bit_floor(std::clamp<size_t>(size / 16, 1, device::block_threads)));
}

void launch_gather(driver::Queue &queue, driver::Function &gather, const driver::Address &dst,
                   const driver::Address &src, const driver::Address &table, Hops hops, bool &started) {
  constexpr uint64_t most_threads = uint64_t{1} << 31;
  while (hops.count != 0) {
    const uint64_t count = std::min(hops.count, most_threads >> hops.team_bits);
    launch_built_in(queue, gather, count << hops.team_bits,
                    {pointer_argument(dst), pointer_argument(src), pointer_argument(table),
                     value_argument(hops.first), value_argument(count), value_argument(hops.team_bits)});
    started = true;
    hops.first += count;
    hops.count -= count;
  }
}

} // namespace ferry
