// An instruction as it is written, and the decoders that give it a handler.
#pragma once

#include "machine.hpp"

#include <optional>

namespace sim::ptx {

std::optional<Type> type_named(std::string_view name);
std::optional<Space> space_named(std::string_view name);

struct Statement {
  // Removes the modifier, if it is there. One that no decoder takes makes the statement unsupported.
  bool take(std::string_view modifier) { return std::erase(modifiers, modifier) > 0; }
  // Likewise for the first of these that is there. Gives its index, or -1.
  int take_one(std::initializer_list<std::string_view> choices) {
    for (const std::string_view &choice : choices)
      if (take(choice))
        return static_cast<int>(&choice - choices.begin());
    return -1;
  }

  std::string_view opcode;
  std::vector<std::string_view> modifiers; // But for the types, which are in the instruction.
  std::vector<uint8_t> widths;             // How many registers each operand has.
  Instruction instruction;
};

// Each gives null if the statement is not one of its own.
Handler decode_integer(Statement &statement);
Handler decode_float(Statement &statement);
Handler decode_comparison(Statement &statement);
Handler decode_conversion(Statement &statement);
Handler decode_memory(Statement &statement);
Handler decode_control(Statement &statement);

// The parser lays out branches and calls with these.
void branch(Thread &thread, const Instruction &instruction);
void branch_if_index(Thread &thread, const Instruction &instruction);
void call(Thread &thread, const Instruction &instruction);
void copy_parameter(Thread &thread, const Instruction &instruction);
void count_votes(Thread &thread, const Instruction &instruction);
void leave(Thread &thread, const Instruction &instruction);
void negate(Thread &thread, const Instruction &instruction);

} // namespace sim::ptx
