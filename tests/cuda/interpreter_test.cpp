// The simulator's interpreter against the host's compiler: one portable source must give the same on both.
#include "kernel_fixture.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <random>

namespace {

constexpr uint32_t threads = 512;
constexpr size_t results = 256; // At most, for each thread.

// The body starts with the random words a, b and c, and gives its results to PUT.
std::vector<uint64_t> results_on(const char *device, const std::string &helpers, const std::string &body) {
  std::mt19937_64 random(1);
  std::vector<uint64_t> in(size_t{3} * threads), out(results * threads);
  for (uint64_t &word : in) { // Of every size and sign, so that edge cases are common.
    word = random();
    word >>= random() % 3 == 0 ? 0 : random() % 64;
    word = random() % 2 == 0 ? word : ~word;
  }
  const Rig rig(device);
  const Kernel kernel = build(rig.ctx, FERRY_SOURCE_PORTABLE, helpers + R"(
    #define PUT(value) *out++ = (uint64_t)(value);
    #define REAL(value) *(FERRY_GLOBAL double *)out++ = (value);
    FERRY_KERNEL void k(FERRY_GLOBAL uint64_t *out, FERRY_GLOBAL const uint64_t *in) {
      const uint64_t id = ferry_global_id(0), a = in[3 * id], b = in[3 * id + 1], c = in[3 * id + 2];
      out += id * RESULTS;)" + body + "}",
                              "k", {("-DRESULTS=" + std::to_string(results)).c_str()});
  must(run(kernel, threads,
           {ferry_arg_host(out.data(), out.size() * 8, FERRY_INOUT),
            ferry_arg_host(in.data(), in.size() * 8, FERRY_IN)},
           rig.stream));
  must(ferry_stream_sync(rig.stream));
  return out;
}

void check_agree(const std::string &helpers, const std::string &body, double tolerance = 0) {
  const auto expected = results_on("host", helpers, body), actual = results_on("cuda:0", helpers, body);
  const auto [found, wanted] =
      std::mismatch(actual.begin(), actual.end(), expected.begin(), [&](uint64_t a, uint64_t b) {
        const auto x = std::bit_cast<double>(a), y = std::bit_cast<double>(b);
        return a == b || (tolerance > 0 &&
                          (std::fabs(x - y) <= tolerance * std::fabs(y) || (std::isnan(x) && std::isnan(y))));
      });
  CHECK(std::count(expected.begin(), expected.end(), 0) < static_cast<ptrdiff_t>(expected.size() - threads));
  if (found != actual.end()) {
    const size_t thread = (found - actual.begin()) / results, result = (found - actual.begin()) % results;
    CAPTURE(thread, result);
    CHECK(*found == *wanted);
  }
}

} // namespace

SIM_TEST("the interpreter agrees with the host on integers") {
  check_agree(R"(
    #define ALL(T) { \
      const T x = (T)a, y = (T)b, divisor = y == 0 || y == (T)-1 ? 3 : y; \
      const int n = (int)(c % (8 * sizeof(T))); \
      PUT((T)(a + b)) PUT((T)(a - b)) PUT((T)(a * b + c)) PUT((uint64_t)x * (uint64_t)y) \
      PUT(x / divisor) PUT(x % divisor) PUT(x / 7) PUT(x % 1000) PUT(x >> n) PUT((T)(a << n)) \
      PUT((x >> 3) & 31) PUT((T)(~x ^ (y | 5))) PUT(min(x, y)) PUT(max(x, y)) PUT(x < y) PUT(x >= y && n > 2) \
      PUT(x < 1 ? 0 - (uint64_t)x : (uint64_t)x) REAL((float)x) REAL((double)x) \
    }
  )",
              R"(
    ALL(int8_t) ALL(uint8_t) ALL(int16_t) ALL(uint16_t) ALL(int32_t) ALL(uint32_t) ALL(int64_t) ALL(uint64_t)
    const uint32_t w = (uint32_t)a, n = c & 31;
    PUT(w << n | w >> (-n & 31)) PUT(a << 13 | a >> 51)
    PUT(w << 24 | (w & 0xFF00) << 8 | (w >> 8 & 0xFF00) | w >> 24)
    uint64_t set = 0;
    for (uint64_t rest = b; rest; rest &= rest - 1) ++set;
    PUT(set)
  )");
}

SIM_TEST("the interpreter agrees with the host on exact arithmetic") {
  check_agree(R"(
    #define ALL(T) { \
      const T x = (T)(int64_t)a / 1024, y = (T)(int32_t)(b | 1), z = (T)(int16_t)c / 8; \
      REAL(x + y) REAL(x - z) REAL(x * y) REAL(x / y) REAL(fma(x, y, z)) REAL(sqrt(fabs(x))) REAL(floor(z)) \
      REAL(min(x, y)) REAL(max(x, y)) REAL((float)x) REAL(-y) REAL(1 / y) \
      PUT((int64_t)x) PUT((int16_t)z) PUT((uint32_t)fabs(z)) PUT(x < y) PUT(!(sqrt(z) >= 2)) \
    }
  )",
              "ALL(float) ALL(double)");
}

SIM_TEST("the interpreter agrees with the host on mathematical functions") {
  const bool single = GENERATE(true, false);
  check_agree(single ? "typedef float T;" : "typedef double T;", R"(
    const T x = (T)(int64_t)a / 1024, y = (T)(int16_t)b / 512, z = (T)(c % 1000) / 100;
    REAL(sin(x)) REAL(cos(x)) REAL(sin(y)) REAL(cos(y)) REAL(exp(y)) REAL(log(x)) REAL(log(z))
    REAL(pow(z, y / 4)) REAL(pow(y, floor(z)))
  )",
              single ? 1e-6 : 2e-15);
}

SIM_TEST("the interpreter agrees with the host on calls, tables, switches and local arrays") {
  check_agree(R"(
    typedef struct { uint64_t sum; uint8_t steps; } Walk;
    FERRY_FUNCTION __attribute__((noinline)) Walk walk(const uint32_t *ring, Walk from) {
      for (; from.steps < 20; ++from.steps) from.sum = from.sum * 3 + ring[from.sum % 13];
      return from;
    }
  )",
              R"(
    const uint16_t table[9] = {2, 3, 5, 7, 11, 13, 17, 19, 60000};
    uint32_t ring[13];
    for (int at = 0; at < 13; ++at) ring[at] = (uint32_t)(a >> at) + table[(b >> at) % 9];
    Walk start = {c, (uint8_t)(b % 20)};
    PUT(walk(ring, start).sum)
    start.sum = a;
    PUT(walk(ring, start).sum)
    switch (c % 12) {
    case 0: PUT(a) case 1: PUT(b) break; case 2: PUT(a / 3) break; case 3: PUT(a ^ b) case 4: PUT(a | c) break;
    case 5: PUT(b % 5) break; case 6: return; case 7: PUT(a * a) case 8: PUT(b * b) case 9: PUT(c * c) break;
    case 10: PUT(a >> 9)
    }
    PUT(1)
  )");
}
