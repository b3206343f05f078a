// Moves, loads, stores and atomics.
#include "numbers.hpp"
#include "statement.hpp"

#include <algorithm>
#include <cstring>

namespace sim::ptx {
namespace {

static_assert(std::endian::native == std::endian::little);

template <class Element>
void load(Thread &thread, const Instruction &i) {
  const std::byte *bytes = thread.machine.locate(thread, i.space, thread[i.operands[i.count]] + i.offset,
                                                 i.count * sizeof(Element), false);
  for (size_t index = 0; index < i.count; ++index) {
    Element element;
    std::memcpy(&element, bytes + index * sizeof element, sizeof element);
    thread[i.operands[index]] = i.type.is_signed() ? i.type.extend(element) : element;
  }
}

template <class Element>
void store(Thread &thread, const Instruction &i) {
  std::byte *bytes = thread.machine.locate(thread, i.space, thread[i.operands[0]] + i.offset,
                                           i.count * sizeof(Element), true);
  for (size_t index = 0; index < i.count; ++index)
    std::memcpy(bytes + index * sizeof(Element), &thread[i.operands[1 + index]], sizeof(Element));
}

void move(Thread &thread, const Instruction &i) { thread[i.operands[0]] = thread[i.operands[1]] + i.offset; }

void pack(Thread &thread, const Instruction &i) {
  uint64_t whole = 0;
  for (size_t index = 0; index < i.count; ++index)
    whole |= i.from.truncate(thread[i.operands[1 + index]]) << index * i.from.bits;
  thread[i.operands[0]] = whole;
}

void unpack(Thread &thread, const Instruction &i) {
  const uint64_t whole = thread[i.operands[i.count]];
  for (size_t index = 0; index < i.count; ++index)
    thread[i.operands[index]] = whole >> index * i.from.bits;
}

enum class Atomic : uint8_t { add, min, max, inc, dec, bit_and, bit_or, bit_xor, exchange, compare };

uint64_t updated(const Instruction &i, uint64_t old, uint64_t b, uint64_t c) {
  const uint64_t sign = i.type.is_signed() ? uint64_t{1} << 63 : 0;
  const bool below = (i.type.extend(old) ^ sign) < (i.type.extend(b) ^ sign);
  switch (static_cast<Atomic>(i.variant)) {
  case Atomic::add:
    return i.type.is_float() ? result_of(i, value_of(i.type, old, i.flush) + value_of(i.type, b, i.flush))
                             : old + b;
  case Atomic::min:
    return below ? old : b;
  case Atomic::max:
    return below ? b : old;
  case Atomic::inc:
    return below ? old + 1 : 0;
  case Atomic::dec:
    return old == 0 || old > b ? b : old - 1;
  case Atomic::bit_and:
    return old & b;
  case Atomic::bit_or:
    return old | b;
  case Atomic::bit_xor:
    return old ^ b;
  case Atomic::exchange:
    return b;
  default:
    return old == b ? c : old;
  }
}

void update(Thread &thread, const Instruction &i) {
  std::byte *bytes =
      thread.machine.locate(thread, i.space, thread[i.operands[1]] + i.offset, i.type.size(), true);
  uint64_t old = 0;
  std::memcpy(&old, bytes, i.type.size());
  const uint64_t value = updated(i, old, i.type.truncate(thread[i.operands[2]]), thread[i.operands[3]]);
  std::memcpy(bytes, &value, i.type.size());
  thread[i.operands[0]] = old;
}

// Takes the state space, and what is said about caches and ordering, which changes nothing here.
void take_qualifiers(Statement &statement) {
  std::erase_if(statement.modifiers, [&](std::string_view modifier) {
    const std::optional<Space> space = space_named(modifier);
    statement.instruction.space = space.value_or(statement.instruction.space);
    return space.has_value();
  });
  while (statement.take_one({"volatile", "weak", "relaxed", "acquire", "release", "acq_rel", "cta", "gpu",
                             "sys", "nc", "ca", "cg", "cs", "lu", "cv", "wb", "wt"}) >= 0) {
  }
}

Handler decode_move(Statement &statement) {
  Instruction &i = statement.instruction;
  if (statement.widths.size() != 2 || std::min(statement.widths[0], statement.widths[1]) != 1)
    return nullptr;
  i.count = std::max(statement.widths[0], statement.widths[1]);
  i.from = {Type::Kind::bits, static_cast<uint8_t>(i.type.bits / i.count)};
  return i.count == 1 ? move : i.from.bits < 8 ? nullptr : statement.widths[0] == 1 ? pack : unpack;
}

Handler decode_access(Statement &statement, bool storing) {
  Instruction &i = statement.instruction;
  take_qualifiers(statement);
  i.count = static_cast<uint8_t>(1 << (statement.take_one({"v2", "v4"}) + 1));
  if (statement.widths != (storing ? std::vector<uint8_t>{1, i.count} : std::vector<uint8_t>{i.count, 1}))
    return nullptr;
  switch (i.type.size()) {
  case 1:
    return storing ? store<uint8_t> : load<uint8_t>;
  case 2:
    return storing ? store<uint16_t> : load<uint16_t>;
  case 4:
    return storing ? store<uint32_t> : load<uint32_t>;
  case 8:
    return storing ? store<uint64_t> : load<uint64_t>;
  default:
    return nullptr;
  }
}

Handler decode_atomic(Statement &statement) {
  Instruction &i = statement.instruction;
  take_qualifiers(statement);
  if (statement.opcode == "red")
    i.operands = {sink, i.operands[0], i.operands[1]};
  i.flush = !statement.take("noftz") && i.type.bits == 32 && i.space != Space::shared;
  const int found =
      statement.take_one({"add", "min", "max", "inc", "dec", "and", "or", "xor", "exch", "cas"});
  i.variant = static_cast<uint32_t>(found);
  return found < 0 || i.type.pair || i.type.size() == 0 ? nullptr : update;
}

} // namespace

// The operands are offsets here.
void copy_parameter(Thread &thread, const Instruction &i) {
  std::memmove(&thread.local[i.operands[0]], &thread.local[i.operands[1]], i.offset);
}

Handler decode_memory(Statement &statement) {
  const std::string_view opcode = statement.opcode;
  if (opcode == "cvta") {
    statement.take("to");
    take_qualifiers(statement);
  }
  if (opcode == "mov" || opcode == "cvta")
    return decode_move(statement);
  if (opcode == "ld" || opcode == "ldu" || opcode == "st")
    return decode_access(statement, opcode == "st");
  return opcode == "atom" || opcode == "red" ? decode_atomic(statement) : nullptr;
}

} // namespace sim::ptx
