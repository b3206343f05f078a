// The map of host addresses, the CPU's copies, and sizes as people type them.
#include "memory/address_index.hpp"
#include "os/host_copy.hpp"
#include "os/settings.hpp"
#include "support/catch.hpp"

#include <cstring>
#include <random>

using namespace ferry;

namespace {

const Allocation *record_at(uint64_t address) {
  Footprint footprint;
  address_index::add_uses({address, address + 1}, Access::read, 0, footprint);
  return footprint.uses().empty() ? nullptr : footprint.uses()[0].record;
}

} // namespace

TEST_CASE("a byte keeps one record for as long as anything covers it") {
  constexpr uint64_t base = 4096, size = 32;
  std::mt19937 random(11);
  std::vector<Range> covers;
  std::array<const Allocation *, size> before{};
  for (int step = 0; step < 3000 || !covers.empty(); ++step) {
    if (step < 3000 && random() % 8 >= covers.size()) {
      const uint64_t begin = random() % size;
      covers.push_back({base + begin, base + begin + 1 + random() % (size - begin)});
      address_index::cover(covers.back(), 1);
    } else {
      std::swap(covers[random() % covers.size()], covers.back());
      address_index::uncover(covers.back());
      covers.pop_back();
    }
    for (uint64_t at = 0; at < size; ++at) {
      const auto holds = [&](Range cover) { return cover.contains({base + at, base + at + 1}); };
      const Allocation *now = record_at(base + at);
      REQUIRE((now != nullptr) == std::any_of(covers.begin(), covers.end(), holds));
      REQUIRE((!now || !before[at] || now == before[at]));
      before[at] = now;
    }
  }
}

TEST_CASE("wraps that have come and gone leave a long-lived one in one piece") {
  address_index::cover({1000, 2000}, 1);
  for (uint64_t at = 1000; at < 1990; at += 7) {
    address_index::cover({at, at + 10}, 2);
    address_index::uncover({at, at + 10});
  }
  Footprint footprint;
  address_index::add_uses({1000, 2000}, Access::read, 0, footprint);
  CHECK(footprint.uses().size() == 1);
  address_index::uncover({1000, 2000});
}

TEST_CASE("a large host copy writes its own bytes and no others, at any alignment") {
  const size_t size = 17 * MiB + GENERATE(0, 1, 63);
  const size_t offset = GENERATE(1, 16, 64);
  std::vector<std::byte> from(size + 3), to(size + 128), expected(to.size());
  for (size_t at = 0; at < from.size(); ++at)
    from[at] = static_cast<std::byte>(at % 251 + 1);
  std::memcpy(&expected[offset], &from[3], size);
  copy_host(&to[offset], &from[3], size);
  CHECK(std::memcmp(to.data(), expected.data(), to.size()) == 0);
}

TEST_CASE("sizes are understood as people type them") {
  for (const char *typed : {"64M", "64m", "64MiB", "64 MB", " 65536k ", "67108864", "0.0625G", "64Mi"})
    CHECK(parse_bytes(typed) == 64 * MiB);
  for (const char *typed :
       {"", "M", "-1", "64X", "64 M B", "1.5", "1e6", "99999999999T", "18446744073709551616"})
    CHECK_FALSE(parse_bytes(typed).has_value());
}
