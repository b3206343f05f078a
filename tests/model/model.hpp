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

/// What host functions, tasks and kernels fail with, and what a task gets for writing one of its inputs. The
/// library has no other reason to return these here.
constexpr ferry_status planted_failures[] = {FERRY_ERR_NO_DEVICE, FERRY_ERR_UNSUPPORTED, FERRY_ERR_KERNEL,
                                             FERRY_ERR_READ_ONLY};

/// In place of a byte's poison, if a race decides whether that has expired. No step may read such a byte.
constexpr Failures uncertain = 0x80;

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
  std::set<Id> open_first;      ///< Gates that the call could otherwise wait for.
  Failures status = 0;          ///< What a blocking call returns, or a host function is given.
  std::vector<Cells> seen;      ///< What it reads, for each of its arguments.
  bool busy = false;            ///< For a Poll: the stream cannot have finished.
  std::vector<Failures> copies; ///< For a Task: what each copy that it makes returns.
  Id awaited_wrap;              ///< For a Release: the wrap whose release function the caller waits for.
  Span inspected; ///< Bytes of a file that the caller reads by itself, once the call has returned.
};

/// A step's place in the program, and the stream that it queued work on. A blocking call has no stream.
struct Work {
  uint32_t step = 0;
  Caller caller;
  Id stream, context;
};

/// An allocation, a file, or memory of the caller's.
struct Memory {
  /// Bytes that an operation uses.
  struct Use {
    size_t begin, end;
    bool writes;

    [[nodiscard]] bool conflicts_with(const Use &other) const {
      return (writes || other.writes) && begin < other.end && other.begin < end;
    }
  };

  /// A wrap, from when it is made until the library is sure to be done with it.
  struct Wrapping {
    size_t begin, end;
    Caller maker;
    bool has_release_function;
    bool released = false;         ///< It has no handle left, nor has any view of it.
    std::vector<Work> borrowers{}; ///< Host functions and tasks, which keep it alive until they end.

    [[nodiscard]] bool covers(size_t at) const { return begin <= at && at < end; }
  };
  /// A task's use of bytes through a pointer, which the library learns of only when the task runs.
  struct TaskUse {
    Use use;
    Work task;
    bool declared; ///< One of its parts has all the bytes.
  };

  Cells cells;
  bool on_host = true;
  bool ordered_whole = false;                    ///< As OpenCL's device memory is.
  std::vector<std::pair<Use, Id>> held;          ///< Work that may be behind that gate.
  std::vector<std::pair<Use, Caller>> contested; ///< Work of the latest section.
  /// Bytes that were ever wrapped read-only. Queued work may keep such a wrap alive past its release.
  std::vector<Use> guarded;
  std::vector<TaskUse> task_uses;

  // Of a file only.
  Id file;
  size_t first_length = 0, length = 0;

  // Of an arena or a file.
  bool poison_expires = false;
  std::map<Id, Wrapping> wraps;
  std::vector<uint32_t>
      origins; ///< For each poisoned byte, an index into Model::failed_. Empty until one is.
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

  // Of a stream.
  std::map<uint32_t, Failures> queuers; ///< Each thread's first failure since the last sync.
  /// A failure that another thread's sync of the context has taken, and that the queuer is told of as well.
  struct Owed {
    Failures to_sync = 0, to_event = 0;
  };
  std::map<uint32_t, Owed> owed; ///< By thread.

  // Of an event.
  Work recorded;

  // Of a kernel.
  Code code = Code::bytes;

  // Of a buffer, an arena or a file.
  std::shared_ptr<Memory> memory;
  size_t offset = 0;
  size_t size = 0;
  bool read_only = false;
  Id wrap; ///< The one that it is, or is a view of.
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
  void apply(const Burst &op);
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
  void sync_context(Id context);
  void follow(Id waiting, Id awaited);

  // In files.cpp.
  void apply(const MakeFile &op);
  void apply(const WrapFile &op);
  void apply(const Flush &op);
  void inspect(const Operand &bytes);

  // In tasks.cpp.
  void apply(const Task &op);
  Operand task_operand(const Operands &parts, const Argument &side, bool raw);
  void check_against_tasks(const Memory &memory, const Memory::Use &use, bool guards) const;

  // In poison.cpp.
  void poison(const Operands &operands, Failures failure);
  void check_poison_is_certain(const Operand &input) const;
  void release_wrap(Memory &arena, Id id, bool awaited);
  void expire_poison();
  void expire_poison(Memory &arena, const Memory::Wrapping *ended);
  [[nodiscard]] bool is_stable(const Memory::Wrapping &wrap) const;
  [[nodiscard]] bool may_have_closed(Id context) const;

  // These reject the step if it may not use the object, and change nothing that a result depends on.
  static void require(bool legal);
  [[nodiscard]] bool visible(const Object &object) const;
  Object &get(Id id);
  Object &own(Id id);
  Object &stream(Id id);
  Object &bounded(const Span &span);
  void check_stream(Id id, Id context, Id other_context = {});
  Operand locate(const Argument &argument);
  Operand operand(const Argument &argument);
  Operand pointer(const Argument &argument);
  static Operand unguarded(const Operand &raw);
  Operand parameter(const Launch::Parameter &given, const Object &kernel);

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
  void lend(const std::vector<Argument> &arguments);
  [[nodiscard]] const Work *sync_after(const Work &work) const;
  [[nodiscard]] bool has_ended(const Work &work) const;

  std::map<Id, Object> live_;
  std::map<Id, Object> abandoned_; ///< For each context, its released streams as one.
  std::set<std::string> shared_devices_;
  std::map<Id, Work> synced_; ///< For a stream or a context: a sync has covered its work before that step.
  std::vector<Work> failed_;  ///< The operations that have poisoned an arena or a file.
  Caller caller_;
  Work work_; ///< Of the step that is being taken.
  Expectation expectation_;
};

/// A legal program, with all that it must see.
struct Plan {
  Program program;
  std::vector<Expectation> expectations; ///< One for each step.
  std::map<Id, Cells> final_memory;      ///< Of arenas and files, once all work has ended.
};

/// Leaves out the steps that the model rejects.
Plan plan(const Program &program);

/// One numbered line for each step.
std::ostream &operator<<(std::ostream &out, const Plan &plan);

} // namespace ferry::test::model
