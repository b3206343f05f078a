// What each value becomes in each type.
#include "conformance/fixtures.hpp"
#include "support/arrays.hpp"
#include "support/checks.hpp"
#include "support/kernels.hpp"

#include <bit>
#include <cmath>
#include <cstring>
#include <numeric>

using namespace ferry::test;

namespace {

/// The reference is worked out once for all devices.
class Converter {
public:
  Converter() {
    for (const std::string &device : devices())
      contexts_.push_back(make_ctx(device));
  }

  void check(ferry_dtype to, ferry_dtype from, const Bytes &given, Bytes expected = {}) const {
    const Shape shape{static_cast<int64_t>(given.size() / item_size(from))};
    const Array dst{to, shape}, src{from, shape};
    if (expected.empty())
      expected = copied(Bytes(dst.end()), dst, given, src);
    for (size_t index = 0; index < contexts_.size(); ++index) {
      CAPTURE(devices()[index], to, from);
      const Buffer written = alloc(contexts_[index], dst.end());
      REQUIRE_OK(copy_array(written, dst, make_buffer(contexts_[index], Kind::device, given), src));
      CHECK_BYTES(with_plain_nans(download(written), dst, from), expected);
    }
  }

private:
  std::vector<Ctx> contexts_;
};

} // namespace

TEST_CASE("every type converts to every other as the reference does", "[arrays][heavy]") {
  const Converter converter;
  for (const ferry_dtype from : all_dtypes()) {
    Bytes given = awkward_values(from);
    const Bytes noise = pattern(256 * item_size(from), from);
    given.insert(given.end(), noise.begin(), noise.end());
    given.resize(given.size() / 256 * 256); // So that vector code takes all of it.
    for (const ferry_dtype to : all_dtypes())
      converter.check(to, from, given);
  }
}

TEST_CASE("all 65,536 half and bfloat16 values widen exactly, and each tie goes to even", "[arrays][heavy]") {
  const Converter converter;
  std::vector<uint16_t> all(65536);
  std::iota(all.begin(), all.end(), 0);
  const Bytes given = bytes_of(all);
  for (const ferry_dtype type : {FERRY_F16, FERRY_BF16}) {
    for (const ferry_dtype to : {FERRY_F16, FERRY_BF16, FERRY_F32, FERRY_F64, FERRY_I32})
      converter.check(to, type, given);

    // Each value, the tie with the next, and the floats on either side of that.
    std::vector<uint32_t> wide(all.size()), near;
    for (size_t index = 0; index < all.size(); ++index)
      convert_element(reinterpret_cast<uint8_t *>(&wide[index]), FERRY_F32, &given[2 * index], type);
    for (size_t index = 0; index + 1 < all.size(); ++index) {
      const double tie =
          (double{std::bit_cast<float>(wide[index])} + std::bit_cast<float>(wide[index + 1])) / 2;
      const auto bits = std::bit_cast<uint32_t>(static_cast<float>(tie));
      near.insert(near.end(), {wide[index], bits - 1, bits, bits + 1});
    }
    converter.check(type, FERRY_F32, bytes_of(near));
  }
}

TEST_CASE("values that were worked out by hand convert as documented", "[arrays]") {
  const Converter converter;
  const double nan = std::numeric_limits<double>::quiet_NaN(), infinity = HUGE_VAL;
  const Bytes floats = bytes_of<double>({nan, infinity, -infinity, 300.9, -1.9, 1e30});
  converter.check(FERRY_I8, FERRY_F64, floats, bytes_of<int8_t>({0, 127, -128, 127, -1, 127}));
  converter.check(FERRY_U64, FERRY_F64, floats, bytes_of<uint64_t>({0, UINT64_MAX, 0, 300, 0, UINT64_MAX}));
  converter.check(FERRY_BOOL, FERRY_F64, bytes_of<double>({nan, -0.0, 5e-324}), {1, 0, 1});
  converter.check(FERRY_U8, FERRY_I32, bytes_of<int32_t>({-1, 300}), {255, 44});
  converter.check(FERRY_I16, FERRY_BOOL, {0, 1, 7}, bytes_of<int16_t>({0, 1, 1}));
  converter.check(FERRY_BOOL, FERRY_C64, bytes_of<float>({0, 2, 0, -0.0F}), {1, 0});
  // Rounding to float first would make a tie of the first of each, and then round it down.
  converter.check(FERRY_F16, FERRY_F64,
                  bytes_of<double>({1 + 0x1p-11 + 0x1p-40, 65519.9, 65520, 0x1p-25, 0x1.1p-25}),
                  bytes_of<uint16_t>({0x3C01, 0x7BFF, 0x7C00, 0, 1}));
  converter.check(FERRY_BF16, FERRY_I32, bytes_of<int32_t>({0x40400001, -257}),
                  bytes_of<uint16_t>({0x4E81, 0xC380}));
}
