// Floating-point arithmetic and conversions. What a device approximates is as exact as the host has it.
#include "numbers.hpp"
#include "statement.hpp"

#include <algorithm>
#include <cfenv>
#include <cmath>

namespace sim::ptx {
namespace {

struct Operation {
  std::string_view opcode;
  size_t inputs;
  double (*compute)(double, double, double);
};

double single_fma(double a, double b, double c) {
  return std::fma(static_cast<float>(a), static_cast<float>(b), static_cast<float>(c));
}

double least(double a, double b) { return a == b ? (std::signbit(a) ? a : b) : std::fmin(a, b); }

// Rounding a narrower type's result to a double first does no harm, but for a fused one of 32 bits.
#define FERRY_SIM_OPERATION(opcode, inputs, result)                                                          \
  Operation {                                                                                                \
    opcode, inputs, [](double a, [[maybe_unused]] double b, [[maybe_unused]] double c) { return result; }    \
  }
constexpr std::array operations{
    Operation{"", 3, single_fma},
    FERRY_SIM_OPERATION("add", 2, a + b),
    FERRY_SIM_OPERATION("sub", 2, a - b),
    FERRY_SIM_OPERATION("mul", 2, (a * b)),
    FERRY_SIM_OPERATION("div", 2, a / b),
    FERRY_SIM_OPERATION("fma", 3, std::fma(a, b, c)),
    FERRY_SIM_OPERATION("mad", 3, std::fma(a, b, c)),
    FERRY_SIM_OPERATION("min", 2, least(a, b)),
    FERRY_SIM_OPERATION("max", 2, -least(-a, -b)),
    FERRY_SIM_OPERATION("copysign", 2, std::copysign(b, a)),
    FERRY_SIM_OPERATION("abs", 1, std::fabs(a)),
    FERRY_SIM_OPERATION("neg", 1, -a),
    FERRY_SIM_OPERATION("rcp", 1, 1 / a),
    FERRY_SIM_OPERATION("sqrt", 1, std::sqrt(a)),
    FERRY_SIM_OPERATION("rsqrt", 1, 1 / std::sqrt(a)),
    FERRY_SIM_OPERATION("ex2", 1, std::exp2(a)),
    FERRY_SIM_OPERATION("lg2", 1, std::log2(a)),
    FERRY_SIM_OPERATION("sin", 1, std::sin(a)),
    FERRY_SIM_OPERATION("cos", 1, std::cos(a)),
    FERRY_SIM_OPERATION("tanh", 1, std::tanh(a)),
};

void compute(Thread &thread, const Instruction &i) {
  uint64_t result = 0;
  for (unsigned shift = 0; shift <= (i.type.pair ? 16 : 0); shift += 16) {
    const auto input = [&](size_t index) {
      return value_of(i.type, thread[i.operands[index]] >> shift, i.flush);
    };
    const double a = input(1), b = input(2), c = input(3);
    constexpr int modes[] = {FE_TONEAREST, FE_TOWARDZERO, FE_DOWNWARD, FE_UPWARD};
    if (i.rounding != Rounding::nearest)
      std::fesetround(modes[static_cast<size_t>(i.rounding)]);
    const double value = operations[i.variant].compute(a, b, c);
    if (i.rounding != Rounding::nearest)
      std::fesetround(FE_TONEAREST);
    result |= result_of(i, value) << shift;
  }
  thread[i.operands[0]] = result;
}

void classify(Thread &thread, const Instruction &i) {
  const double value = value_of(i.type, thread[i.operands[1]]);
  const bool subnormal = value != value_of(i.type, thread[i.operands[1]], true) && !std::isnan(value);
  const std::array answers{std::isfinite(value),
                           std::isinf(value),
                           !std::isnan(value),
                           std::isnan(value),
                           std::isfinite(value) && !subnormal,
                           subnormal};
  thread[i.operands[0]] = answers[i.variant];
}

uint64_t clamped(Type type, long double value) {
  if (std::isnan(value))
    return type.bits == 64 ? uint64_t{1} << 63 : 0;
  const uint64_t most = type.truncate(UINT64_MAX) >> (type.is_signed() ? 1 : 0);
  const auto top = static_cast<long double>(most);
  value = std::clamp(value, type.is_signed() ? -top - 1 : 0, top);
  return value < 0 ? static_cast<uint64_t>(static_cast<int64_t>(value)) : static_cast<uint64_t>(value);
}

// `variant` says that it rounds to a whole number.
uint64_t converted(const Instruction &i, uint64_t bits) {
  long double value = 0;
  if (i.from.is_float())
    value = value_of(i.from, bits, i.flush && i.from.bits == 32);
  else if (i.from.is_signed())
    value = static_cast<long double>(static_cast<int64_t>(i.from.extend(bits)));
  else
    value = static_cast<long double>(i.from.extend(bits));
  if (i.variant != 0)
    value = to_integral(value, i.rounding);
  if (i.type.is_float())
    return result_of(i, value);
  return std::isnan(value) && i.from.bits == 64 ? i.type.extend(uint64_t{1} << (i.type.bits - 1))
                                                : clamped(i.type, value);
}

void convert(Thread &thread, const Instruction &i) {
  const uint64_t first = converted(i, thread[i.operands[1]]);
  thread[i.operands[0]] = i.type.pair ? first << 16 | converted(i, thread[i.operands[2]]) : first;
}

void resize(Thread &thread, const Instruction &i) {
  thread[i.operands[0]] = i.type.extend(i.from.extend(thread[i.operands[1]]));
}

void take_modes(Statement &statement) {
  statement.instruction.rounding =
      static_cast<Rounding>(std::max(0, statement.take_one({"rn", "rz", "rm", "rp"})));
  statement.instruction.flush = statement.take("ftz");
  statement.instruction.saturate = statement.take("sat");
}

} // namespace

Handler decode_float(Statement &statement) {
  Instruction &i = statement.instruction;
  if (statement.opcode == "testp") {
    i.variant = static_cast<uint32_t>(
        statement.take_one({"finite", "infinite", "number", "notanumber", "normal", "subnormal"}));
    return i.variant < 6 ? classify : nullptr;
  }
  const auto *found = std::find_if(operations.begin(), operations.end(),
                                   [&](const Operation &each) { return each.opcode == statement.opcode; });
  if (!i.type.is_float() || found == operations.end() || statement.widths.size() != found->inputs + 1)
    return nullptr;
  i.variant = found->inputs == 3 && i.type.bits == 32 ? 0 : static_cast<uint32_t>(found - operations.begin());
  take_modes(statement);
  statement.take_one({"approx", "full"});
  return compute;
}

Handler decode_conversion(Statement &statement) {
  if (statement.opcode != "cvt")
    return nullptr;
  Instruction &i = statement.instruction;
  take_modes(statement);
  if (const int rounding = statement.take_one({"rni", "rzi", "rmi", "rpi"}); rounding >= 0) {
    i.rounding = static_cast<Rounding>(rounding);
    i.variant = 1;
  }
  return i.type.is_float() || i.from.is_float() || i.saturate ? convert : resize;
}

} // namespace sim::ptx
