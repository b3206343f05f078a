// Integer and bitwise arithmetic. A register's bits above an instruction's type mean nothing, so each
// operation extends what it reads and none truncates what it writes.
#include "statement.hpp"

#include <algorithm>
#include <bit>

namespace sim::ptx {
namespace {

using Wide = __int128_t;

struct Inputs {
  Thread &thread;
  const Instruction &i;

  uint64_t raw(size_t index) const { return thread[i.operands[index]]; }
  uint64_t bits(size_t index) const { return i.type.truncate(raw(index)); }
  uint64_t extended(size_t index) const { return i.type.extend(raw(index)); }
  Wide value(size_t index) const {
    return i.type.is_signed() ? Wide{static_cast<int64_t>(extended(index))} : Wide{bits(index)};
  }
  uint32_t word(size_t index) const { return static_cast<uint32_t>(raw(index)); }

  uint64_t low() const { return raw(1) * raw(2); }
  uint64_t high() const {
    return static_cast<uint64_t>(static_cast<__uint128_t>(value(1)) * static_cast<__uint128_t>(value(2)) >>
                                 i.type.bits);
  }

  // `variant` has 1 if the carry comes in, and 2 if it goes out.
  uint64_t carried(uint64_t a, uint64_t b, Wide sign = 1) const {
    const Wide sum = i.type.truncate(a) + sign * (Wide{i.type.truncate(b)} + (thread[carry] & i.variant & 1));
    if ((i.variant & 2) != 0)
      thread[carry] = sum >> i.type.bits != 0;
    return static_cast<uint64_t>(sum);
  }
};

uint64_t ones(uint64_t count) { return count >= 64 ? UINT64_MAX : (uint64_t{1} << count) - 1; }

uint64_t extract(const Inputs &in) {
  const uint32_t at = in.word(2) & 255, length = in.word(3) & 255;
  const auto field = static_cast<uint64_t>(in.value(1) >> std::min(at, 64U)) & ones(length);
  const bool negative =
      in.i.type.is_signed() && length > 0 && (field >> (std::min(length, 64U) - 1) & 1) != 0;
  return negative ? field | ~ones(length) : field;
}

uint64_t insert(const Inputs &in) {
  const uint32_t at = in.word(3) & 255;
  if (at >= 64)
    return in.raw(2);
  const uint64_t mask = ones(in.word(4) & 255) << at;
  return (in.raw(2) & ~mask) | (in.raw(1) << at & mask);
}

uint64_t reverse(const Inputs &in) {
  uint64_t result = 0;
  for (unsigned bit = 0; bit < in.i.type.bits; ++bit)
    result = result << 1 | (in.raw(1) >> bit & 1);
  return result;
}

int top_bit(const Inputs &in) {
  return 63 - std::countl_zero(in.value(1) < 0 ? ~in.extended(1) : in.bits(1));
}

uint64_t joined(const Inputs &in) { return uint64_t{in.word(2)} << 32 | in.word(1); }

uint64_t permute(const Inputs &in) {
  uint64_t result = 0;
  for (unsigned index = 0; index < 4; ++index) {
    const uint32_t choice = in.word(3) >> 4 * index;
    const uint64_t byte = joined(in) >> 8 * (choice & 7) & 255;
    result |= ((choice & 8) != 0 ? (byte >> 7) * 255 : byte) << 8 * index;
  }
  return result;
}

uint64_t look_up(const Inputs &in) {
  uint64_t result = 0;
  for (unsigned row = 0; row < 8; ++row) {
    const auto term = [&](size_t index, unsigned bit) {
      return (row & bit) != 0 ? in.raw(index) : ~in.raw(index);
    };
    if ((in.raw(4) >> row & 1) != 0)
      result |= term(1, 4) & term(2, 2) & term(3, 1);
  }
  return result;
}

struct Operation {
  std::string_view name; // With its modifiers.
  size_t inputs;
  Handler run;
  uint32_t variant = 0;
};

#define FERRY_SIM_GIVES(result)                                                                              \
  [](Thread &thread, const Instruction &i) {                                                                 \
    const Inputs in{thread, i};                                                                              \
    thread[i.operands[0]] = static_cast<uint64_t>(result);                                                   \
  }
constexpr Handler add_carried = FERRY_SIM_GIVES(in.carried(in.raw(1), in.raw(2)));
constexpr Handler sub_carried = FERRY_SIM_GIVES(in.carried(in.raw(1), in.raw(2), -1));
constexpr Handler mad_low_carried = FERRY_SIM_GIVES(in.carried(in.low(), in.raw(3)));
constexpr Handler mad_high_carried = FERRY_SIM_GIVES(in.carried(in.high(), in.raw(3)));

constexpr Operation operations[] = {
    {"add", 2, FERRY_SIM_GIVES(in.raw(1) + in.raw(2))},
    {"sub", 2, FERRY_SIM_GIVES(in.raw(1) - in.raw(2))},
    {"mul.lo", 2, FERRY_SIM_GIVES(in.low())},
    {"mul.hi", 2, FERRY_SIM_GIVES(in.high())},
    {"mul.wide", 2, FERRY_SIM_GIVES(in.extended(1) * in.extended(2))},
    {"mad.lo", 3, FERRY_SIM_GIVES(in.low() + in.raw(3))},
    {"mad.hi", 3, mad_high_carried},
    {"mad.wide", 3, FERRY_SIM_GIVES(in.extended(1) * in.extended(2) + in.raw(3))},
    {"div", 2, FERRY_SIM_GIVES(in.bits(2) == 0 ? -1 : in.value(1) / in.value(2))},
    {"rem", 2, FERRY_SIM_GIVES(in.bits(2) == 0 ? -1 : in.value(1) % in.value(2))},
    {"neg", 1, FERRY_SIM_GIVES(-in.raw(1))},
    {"abs", 1, FERRY_SIM_GIVES(std::max(in.value(1), -in.value(1)))},
    {"min", 2, FERRY_SIM_GIVES(std::min(in.value(1), in.value(2)))},
    {"max", 2, FERRY_SIM_GIVES(std::max(in.value(1), in.value(2)))},
    {"addc", 2, add_carried, 1},
    {"add.cc", 2, add_carried, 2},
    {"addc.cc", 2, add_carried, 3},
    {"subc", 2, sub_carried, 1},
    {"sub.cc", 2, sub_carried, 2},
    {"subc.cc", 2, sub_carried, 3},
    {"madc.lo", 3, mad_low_carried, 1},
    {"mad.lo.cc", 3, mad_low_carried, 2},
    {"madc.lo.cc", 3, mad_low_carried, 3},
    {"madc.hi", 3, mad_high_carried, 1},
    {"mad.hi.cc", 3, mad_high_carried, 2},
    {"madc.hi.cc", 3, mad_high_carried, 3},
    {"and", 2, FERRY_SIM_GIVES(in.raw(1) & in.raw(2))},
    {"or", 2, FERRY_SIM_GIVES(in.raw(1) | in.raw(2))},
    {"xor", 2, FERRY_SIM_GIVES(in.raw(1) ^ in.raw(2))},
    {"not", 1, negate},
    {"cnot", 1, FERRY_SIM_GIVES(in.bits(1) == 0)},
    {"lop3", 4, FERRY_SIM_GIVES(look_up(in))},
    {"shl", 2, FERRY_SIM_GIVES(in.word(2) >= 64 ? 0 : in.raw(1) << in.word(2))},
    {"shr", 2, FERRY_SIM_GIVES(in.value(1) >> std::min(in.word(2), 64U))},
    {"shf.l.wrap", 3, FERRY_SIM_GIVES(joined(in) << (in.word(3) & 31) >> 32)},
    {"shf.l.clamp", 3, FERRY_SIM_GIVES(joined(in) << std::min(in.word(3), 32U) >> 32)},
    {"shf.r.wrap", 3, FERRY_SIM_GIVES(joined(in) >> (in.word(3) & 31))},
    {"shf.r.clamp", 3, FERRY_SIM_GIVES(joined(in) >> std::min(in.word(3), 32U))},
    {"popc", 1, FERRY_SIM_GIVES(std::popcount(in.bits(1)))},
    {"clz", 1, FERRY_SIM_GIVES(i.type.bits - 1 - top_bit(in))},
    {"bfind", 1, FERRY_SIM_GIVES(top_bit(in))},
    {"bfind.shiftamt", 1, FERRY_SIM_GIVES(top_bit(in) < 0 ? -1 : i.type.bits - 1 - top_bit(in))},
    {"brev", 1, FERRY_SIM_GIVES(reverse(in))},
    {"bfe", 3, FERRY_SIM_GIVES(extract(in))},
    {"bfi", 4, FERRY_SIM_GIVES(insert(in))},
    {"prmt", 3, FERRY_SIM_GIVES(permute(in))},
};

} // namespace

void negate(Thread &thread, const Instruction &i) { thread[i.operands[0]] = ~thread[i.operands[1]]; }

Handler decode_integer(Statement &statement) {
  if (statement.instruction.type.is_float())
    return nullptr;
  std::string name(statement.opcode);
  for (const std::string_view modifier : statement.modifiers)
    (name += '.') += modifier;
  for (const Operation &operation : operations) {
    if (operation.name == name && statement.widths.size() == operation.inputs + 1) {
      statement.modifiers.clear();
      statement.instruction.variant = operation.variant;
      return operation.run;
    }
  }
  return nullptr;
}

} // namespace sim::ptx
