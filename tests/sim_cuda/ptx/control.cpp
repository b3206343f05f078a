// Comparisons, branches, calls and barriers.
#include "numbers.hpp"
#include "statement.hpp"

#include <algorithm>

namespace sim::ptx {
namespace {

// A comparison's `variant` has the outcomes that make it true.
enum : uint32_t { less = 1, equal = 2, greater = 4, unordered = 8 };

template <class Number>
uint32_t outcome(Number a, Number b) {
  return a < b ? less : a == b ? equal : a > b ? greater : unordered;
}

bool holds(const Instruction &i, Type type, uint64_t a, uint64_t b) {
  if (type.is_float())
    return (i.variant & outcome(value_of(type, a, i.flush), value_of(type, b, i.flush))) != 0;
  const uint64_t sign = type.is_signed() ? uint64_t{1} << 63 : 0;
  return (i.variant & outcome(type.extend(a) ^ sign, type.extend(b) ^ sign)) != 0;
}

void set_predicate(Thread &thread, const Instruction &i) {
  thread[i.operands[0]] = holds(i, i.type, thread[i.operands[1]], thread[i.operands[2]]);
}

void set_number(Thread &thread, const Instruction &i) {
  const uint64_t yes = i.type.is_float() ? bits_of(i.type, 1) : UINT64_MAX;
  thread[i.operands[0]] = holds(i, i.from, thread[i.operands[1]], thread[i.operands[2]]) ? yes : 0;
}

void select(Thread &thread, const Instruction &i) {
  thread[i.operands[0]] = thread[i.operands[(thread[i.operands[3]] & 1) != 0 ? 1 : 2]];
}

void wait(Thread &thread, const Instruction &) { thread.state = Thread::State::at_barrier; }

void vote(Thread &thread, const Instruction &i) {
  ++thread.machine.votes.threads;
  thread.machine.votes.ayes += thread[i.operands[2]] & 1;
  wait(thread, i);
}

Handler decode_barrier(Statement &statement) {
  statement.take("cta");
  statement.take("aligned");
  if (statement.take("sync"))
    return statement.widths.size() == 1 ? wait : nullptr;
  statement.instruction.variant = static_cast<uint32_t>(statement.take_one({"popc", "and", "or"}));
  return statement.instruction.variant < 3 && statement.widths.size() == 3 && statement.take("red") ? vote
                                                                                                    : nullptr;
}

} // namespace

void branch(Thread &thread, const Instruction &i) { thread.next = thread.code + i.offset; }

void branch_if_index(Thread &thread, const Instruction &i) {
  if (static_cast<uint32_t>(thread[i.operands[0]]) == i.variant)
    branch(thread, i);
}

void call(Thread &thread, const Instruction &i) {
  thread.returns.push_back(thread.next);
  branch(thread, i);
}

void leave(Thread &thread, const Instruction &) {
  if (thread.returns.empty()) {
    thread.state = Thread::State::ended;
    return;
  }
  thread.next = thread.returns.back();
  thread.returns.pop_back();
}

void count_votes(Thread &thread, const Instruction &i) {
  const auto [threads, ayes] = thread.machine.last_votes;
  thread[i.operands[0]] = std::array<uint64_t, 3>{ayes, ayes == threads, ayes > 0}[i.variant];
}

Handler decode_comparison(Statement &statement) {
  Instruction &i = statement.instruction;
  if (statement.opcode == "selp")
    return select;
  if ((statement.opcode != "setp" && statement.opcode != "set") || i.type.pair || i.from.pair ||
      statement.widths != std::vector<uint8_t>{1, 1, 1})
    return nullptr;
  // In the order of their variants, from 1.
  int found = statement.take_one(
      {"lt", "eq", "le", "gt", "ne", "ge", "num", "nan", "ltu", "equ", "leu", "gtu", "neu", "geu"});
  if (found < 0)
    found = statement.take_one({"lo", "eq", "ls", "hi", "ne", "hs"});
  i.variant = static_cast<uint32_t>(found + 1);
  i.flush = statement.take("ftz");
  return found < 0 ? nullptr : statement.opcode == "set" ? set_number : set_predicate;
}

Handler decode_control(Statement &statement) {
  const std::string_view opcode = statement.opcode;
  if (opcode == "bar" || opcode == "barrier")
    return decode_barrier(statement);
  if (opcode == "ret") {
    statement.take("uni");
    return leave;
  }
  if (opcode == "exit")
    return [](Thread &thread, const Instruction &) { thread.state = Thread::State::ended; };
  if (opcode == "trap")
    return [](Thread &, const Instruction &) { throw Fault{Fault::Kind::trap, "it trapped"}; };
  if (opcode == "membar" || opcode == "fence") { // Every access is seen by all at once.
    statement.modifiers.clear();
    return [](Thread &, const Instruction &) {};
  }
  return nullptr;
}

} // namespace sim::ptx
