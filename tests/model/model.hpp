// What a program must do: each call runs to completion before the next begins.
//
// The model also judges which steps are legal, so that the generator may propose anything and the
// shrinker may take anything out, and it knows which gates a blocking call could be waiting for.
#pragma once

#include "model/program.hpp"
#include "support/bytes.hpp"

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <span>

namespace ferry::test::model {

/// A set of failures, any one of which may be reported: the contract does not choose between those of
/// several inputs. Bit n stands for planted_failures[n]. The empty set is success.
using Failures = uint8_t;

/// What host functions and kernels fail with. The library has no reason of its own to return these here.
constexpr ferry_status planted_failures[] = {FERRY_ERR_NO_DEVICE, FERRY_ERR_UNSUPPORTED, FERRY_ERR_KERNEL};

constexpr Failures failures_of(ferry_status status) {
  for (size_t index = 0; index < std::size(planted_failures); ++index)
    if (planted_failures[index] == status)
      return static_cast<Failures>(1U << index);
  return 0;
}

/// One byte. With no initialisers, so that vectors of them are copied as plain memory.
struct Cell {
  uint8_t value;
  bool known; ///< Fresh and poisoned bytes may hold anything.
  Failures poison;
};
using Cells = std::vector<Cell>;

/// What one step needs, and what it must see.
struct Expectation {
  std::set<Id> open_first; ///< Gates that the call could otherwise wait for.
  Failures status = 0;     ///< What a blocking call returns, or a host function is given.
  std::vector<Cells> seen; ///< What it reads, for each of its arguments.
  bool busy = false;       ///< For a Poll: the stream cannot have finished.
};

/// An allocation, or memory of the caller's.
struct Memory {
  /// Bytes that an operation uses.
  struct Use {
    size_t begin, end;
    bool writes;

    [[nodiscard]] bool conflicts_with(const Use &other) const {
      return (writes || other.writes) && begin < other.end && other.begin < end;
    }
  };

  Cells cells;
  bool on_host = true;
  bool ordered_whole = false;                    ///< As OpenCL's device memory is.
  std::vector<std::pair<Use, Id>> held;          ///< Work that may be behind that gate.
  std::vector<std::pair<Use, Caller>> contested; ///< Work of the latest section.
  /// Bytes that were ever wrapped read-only. Queued work may keep such a wrap alive past its release.
  std::vector<Use> guarded;

  // Of plain memory only.
  std::set<Id> followers; ///< The streams and events that follow its last use; none once that has ended.
  bool spoiled = false;   ///< Failed work was to write it. The contract leaves reading it open.
};

struct Object {
  Caller maker;
  Id context;

  // Of a context.
  std::string device;
  bool has_default_stream = false;

  // Of a stream or an event.
  Caller user;
  Failures unreported = 0;
  std::set<Id> behind; ///< Gates that it may be waiting for.
  Id last_gate;

  // Of a kernel.
  Code code = Code::bytes;

  // Of a buffer, an arena or plain memory.
  std::shared_ptr<Memory> memory;
  size_t offset = 0;
  size_t size = 0;
  bool read_only = false;
};

class Model {
public:
  /// Takes the step, unless it is illegal now or its result would depend on a race.
  std::optional<Expectation> take(const Step &step);

  /// The objects that have been made and not released. A gate is among them while it is shut.
  [[nodiscard]] const std::map<Id, Object> &live() const { return live_; }

private:
  /// Bytes that the step uses, found and checked.
  struct Operand {
    Memory *memory; ///< Null for an empty argument of a launch.
    Memory::Use use;
    bool reads;
    bool plain;

    [[nodiscard]] std::span<Cell> cells() const {
      return memory ? std::span(memory->cells).subspan(use.begin, use.end - use.begin) : std::span<Cell>();
    }
    [[nodiscard]] Cells snapshot() const { return {cells().data(), cells().data() + cells().size()}; }
    /// What the host can see of them, if it may read them.
    [[nodiscard]] Cells seen_on_host() const { return reads && memory->on_host ? snapshot() : Cells(); }
    [[nodiscard]] Failures poison() const;
    /// Stores `unit` over and over.
    void store(const Bytes &unit) const;
  };
  using Operands = std::vector<Operand>;
  struct Rejected {};

  // In operations.cpp.
  void apply(const MakeContext &op);
  void apply(const MakeStream &op);
  void apply(const MakeMemory &op);
  void apply(const Alloc &op);
  void apply(const Wrap &op);
  void apply(const View &op);
  void apply(const Transfer &op);
  void apply(const MakeKernel &op);
  void apply(const Release &op);
  void apply(const Trim &op);
  void apply(const Write &op);
  void apply(const Read &op);
  void apply(const Copy &op);
  void apply(const ArrayCopy &op);
  void apply(const Batch &op);
  void apply(const Fill &op);
  void apply(const Launch &op);
  void apply(const Call &op);
  void apply(const HostAccess &op);
  void apply(const Verify &op);
  void apply(const Hold &op);
  void apply(const Open &op);
  void apply(const Record &op);
  void apply(const StreamWait &op);
  void apply(const Sync &op);
  void apply(const Poll &op);

  // These reject the step if it may not use the object, and change nothing that a result depends on.
  static void require(bool legal);
  [[nodiscard]] bool visible(const Object &object) const;
  Object &get(Id id);
  Object &own(Id id);
  Object &stream(Id id);
  Object &bounded(const Span &span);
  void check_stream(Id id, Id context, Id other_context = {});
  Operand operand(const Argument &argument);
  Operand pointer(const Argument &argument, Id stream_id);
  Operand unguarded(const Operand &raw);
  Operand to_wrap(const Argument &arena);
  Operand parameter(const Launch::Parameter &given, const Object &kernel, Id stream_id);
  [[nodiscard]] std::vector<bool> wrapped(const Span &arena) const;

  Object &add(Id id, Id context);
  void add_view(Id id, const Span &of, Id context, uint32_t flags);
  Operand allocate(Id id, Id context, size_t size, bool pinned, Id stream_id);
  void order(const Operands &operands, Id stream_id);
  bool run(const Operands &operands, Id stream_id, Failures own_failure = 0);
  void copy(const Operand &dst, const Operand &src, Id stream_id);
  void use_on_host(const Operands &operands, uint32_t seed);
  static void mix(const Operand &dst, const Operand &sum, const Operand &src, size_t unit, uint32_t seed);
  void block_behind(const std::set<Id> &gates);
  [[nodiscard]] std::set<Id> shut_gates() const;
  void pass_on_plain(Id from, Id to);

  std::map<Id, Object> live_;
  std::map<Id, Failures> abandoned_; ///< What each context's released streams have yet to report.
  std::set<std::string> shared_devices_;
  Caller caller_;
  Expectation expectation_;
};

/// A legal program, with all that it must see.
struct Plan {
  Program program;
  std::vector<Expectation> expectations; ///< One for each step.
  std::map<Id, Cells> final_memory;      ///< Of arenas and plain memory, once all work has ended.
};

/// Leaves out the steps that the model rejects.
Plan plan(const Program &program);

/// One numbered line for each step.
std::ostream &operator<<(std::ostream &out, const Plan &plan);

} // namespace ferry::test::model
