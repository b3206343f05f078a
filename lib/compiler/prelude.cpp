#include "compiler/prelude.hpp"

#include "support/text.hpp"

namespace ferry {
namespace {

constexpr std::string_view for_all = R"(
#define FERRY_NUMBER(type, name) typedef type FERRY_MAY_ALIAS name;
FERRY_NUMBER(int8_t, ferry_int8) FERRY_NUMBER(int16_t, ferry_int16) FERRY_NUMBER(int32_t, ferry_int32)
FERRY_NUMBER(int64_t, ferry_int64) FERRY_NUMBER(uint8_t, ferry_uint8) FERRY_NUMBER(uint16_t, ferry_uint16)
FERRY_NUMBER(uint32_t, ferry_uint32) FERRY_NUMBER(uint64_t, ferry_uint64) FERRY_NUMBER(float, ferry_float32)
#define FERRY_ONE(T) (T x)
#define FERRY_TWO(T) (T x, T y)
#define FERRY_THREE(T) (T x, T y, T z)
FERRY_MATHS(sqrt, FERRY_ONE, (x)) FERRY_MATHS(exp, FERRY_ONE, (x)) FERRY_MATHS(log, FERRY_ONE, (x))
FERRY_MATHS(sin, FERRY_ONE, (x)) FERRY_MATHS(cos, FERRY_ONE, (x)) FERRY_MATHS(fabs, FERRY_ONE, (x))
FERRY_MATHS(floor, FERRY_ONE, (x)) FERRY_MATHS(pow, FERRY_TWO, (x, y)) FERRY_MATHS(fma, FERRY_THREE, (x, y, z))
)";

} // namespace

std::string prelude(const driver::Toolchain &toolchain) {
  return concat("#line 1 \"prelude\"", toolchain.prelude(), for_all);
}

} // namespace ferry
