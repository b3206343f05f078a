// A PTX module, decoded for the interpreter.
//
// Every register and variable of the module has one fixed place in a thread, so there is no recursion.
// Constants are registers too. Each variable has addresses of its own, which are the same in its state space
// and in the generic one, so an access past its end is always seen.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <vector>

namespace sim::ptx {

// The text is not PTX.
struct Invalid {
  std::string what;
};
// It may well be PTX, but the interpreter lacks something.
struct Unsupported {
  std::string what;
};

struct Type {
  enum class Kind : uint8_t { bits, signed_integer, floating, bfloat };
  Kind kind = Kind::bits;
  uint8_t bits = 64;
  bool pair = false; // Two of them in 32 bits.

  bool is_signed() const { return kind == Kind::signed_integer; }
  bool is_float() const { return kind >= Kind::floating; }
  uint32_t size() const { return (pair ? 2U : 1U) * bits / 8; }
  uint64_t truncate(uint64_t value) const { return value << (64 - bits) >> (64 - bits); }
  uint64_t extend(uint64_t value) const {
    return is_signed() ? static_cast<uint64_t>(static_cast<int64_t>(value << (64 - bits)) >> (64 - bits))
                       : truncate(value);
  }
};

enum class Rounding : uint8_t { nearest, zero, down, up };
enum class Space : uint8_t { generic, global, constant, shared, local, param };

// A thread's first registers. The positions are three each.
enum : uint32_t { tid = 0, ntid = 3, ctaid = 6, nctaid = 9, dynamic_size = 12, carry, sink, one, first_free };

struct Thread;
struct Instruction;
using Handler = void (*)(Thread &, const Instruction &);

struct Instruction {
  Handler run = nullptr;
  uint32_t guard = one; // It runs if this predicate is `when`.
  bool when = true;
  Type type{}, from{};
  Rounding rounding = Rounding::nearest;
  bool flush = false, saturate = false;
  Space space = Space::generic;
  uint8_t count = 1;                  // Of a vector's elements.
  uint32_t variant = 0;               // The handler's own.
  std::array<uint32_t, 6> operands{}; // Registers, in the order written.
  uint64_t offset = 0;                // Of an address, or a branch's target.
  uint32_t line = 0;
};

struct Variable {
  enum class Home : uint8_t { module, launch, block, thread };

  std::string name;
  Space space = Space::global;
  Home home = Home::module;
  uint32_t address = 0, size = 0;
  uint32_t offset = 0;  // In its home's bytes.
  bool dynamic = false; // It is the launch's shared memory.
};

// A kernel or a device function.
struct Routine {
  bool is_kernel = false, defined = false;
  uint32_t start = 0;
  std::vector<Variable> parameters, results;
  uint32_t parameter_bytes = 0;
  uint32_t max_threads = 0;                  // From .maxntid, or 0.
  std::array<uint32_t, 3> required_block{};  // From .reqntid, or zeros.
  std::map<uint32_t, uint32_t> shared_sizes; // By address, of what it or its callees name.
  std::set<const Routine *> callees;
};

struct Program {
  static constexpr unsigned page_bits = 18;

  int version = 0; // 74 is 7.4.
  int target = 0;  // 86 is sm_86.
  std::vector<Instruction> code;
  std::vector<uint64_t> registers; // As a thread starts.
  std::vector<Variable> pages{1};  // By address >> page_bits. The first is no variable.
  std::map<std::string, Routine, std::less<>> routines;
  std::vector<std::byte> globals;
  uint32_t shared_bytes = 0, local_bytes = 0;
};

// Throws Invalid or Unsupported.
Program parse(std::string_view text);

} // namespace sim::ptx
