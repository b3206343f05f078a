// Reads a module: declarations.cpp its directives, and statements.cpp its instructions.
#pragma once

#include "statement.hpp"
#include "tokens.hpp"

#include <unordered_map>

namespace sim::ptx {

class Parser {
public:
  explicit Parser(std::string_view text) : tokens_(text) {}
  Program parse() &&;

private:
  // A register, or else the address of a variable.
  struct Name {
    uint32_t value;
    bool is_variable;
  };
  // Instructions that go to a label or a routine, which may come later.
  using Jumps = std::vector<std::pair<size_t, std::string_view>>;
  struct Scope {
    std::unordered_map<std::string, Name> names;
    std::map<std::string_view, size_t> labels;
    std::map<std::string_view, std::vector<std::string_view>> tables; // Of .branchtargets.
    Jumps branches;
  };

  void header();
  void routine(bool is_kernel);
  void parameters(std::vector<Variable> &list);
  void tuning();
  void block();
  void registers();
  Variable variable(Space space, Variable::Home home);
  void initialise(Type type, std::vector<std::byte> &bytes);
  void place(Variable &variable, uint32_t alignment);
  void link(Routine &routine, std::set<const Routine *> callers);

  void statement();
  void operand(Statement &statement, size_t &used);
  void indexed_branch(Instruction instruction);
  void call(Instruction instruction);
  uint32_t value(Type type);
  uint64_t literal(Type type);
  uint32_t count();
  uint32_t new_register(uint64_t initial);
  Name find(std::string_view name);

  Tokens tokens_;
  Program program_;
  std::vector<Scope> scopes_{1};
  Routine *routine_ = nullptr;
  std::map<uint64_t, uint32_t> constants_;
  Jumps calls_;
};

} // namespace sim::ptx
