#include "model/model.hpp"

#include "model/kernels.hpp"
#include "support/devices.hpp"

#include <algorithm>
#include <iomanip>
#include <ostream>
#include <utility>

namespace ferry::test::model {

// ---- Bytes ----

void Model::Operand::store(const Bytes &unit) const {
  size_t at = 0;
  for (Cell &cell : cells()) {
    cell = {unit[at], true, 0};
    at = at + 1 == unit.size() ? 0 : at + 1;
  }
}

Failures Model::Operand::poison() const {
  Failures failures = 0;
  for (const Cell &cell : cells())
    failures |= cell.poison;
  return failures;
}

// ---- Steps ----

std::optional<Expectation> Model::take(const Step &step) {
  // A section that is entered by a rejected step does not exist in the program that runs.
  const Caller previous = std::exchange(caller_, step.caller);
  std::vector<decltype(live_)::node_type> opened;
  if (caller_.section != previous.section)
    for (const Id gate : shut_gates())
      opened.push_back(live_.extract(gate));
  try {
    expectation_ = {};
    work_ = {work_.step + 1, caller_, {}, {}};
    std::visit(
        [this](const auto &operation) {
          if constexpr (requires { operation.stream; })
            if (operation.stream)
              work_ = {work_.step, caller_, operation.stream, get(operation.stream).context};
          apply(operation);
        },
        step.operation);
    return std::move(expectation_);
  } catch (const Rejected &) {
    caller_ = previous;
    for (auto &gate : opened)
      live_.insert(std::move(gate));
    return std::nullopt;
  }
}

// ---- What a step may use ----

void Model::require(bool legal) {
  if (!legal)
    throw Rejected();
}

bool Model::visible(const Object &object) const {
  return caller_.section == 0 || object.maker.section != caller_.section || object.maker == caller_;
}

Object &Model::get(Id id) {
  const auto found = live_.find(id);
  require(found != live_.end() && visible(found->second));
  return found->second;
}

/// An object that no other thread can be using.
Object &Model::own(Id id) {
  Object &object = get(id);
  require(caller_.section == 0 || object.maker == caller_);
  return object;
}

/// Within a section, a stream belongs to the first thread that uses it.
Object &Model::stream(Id id) {
  Object &object = get(id);
  require(caller_.section == 0 || object.user.section != caller_.section || object.user == caller_);
  object.user = caller_;
  return object;
}

Object &Model::bounded(const Span &span) {
  Object &object = get(span.object);
  require(span.size != 0 && span.offset + span.size <= object.size);
  return object;
}

void Model::check_stream(Id id, Id context, Id other_context) {
  require(!id || stream(id).context == context || stream(id).context == other_context);
}

/// Within a section, threads may share bytes only to read them.
Model::Operand Model::locate(const Argument &argument) {
  const Object &object = bounded(argument.span);
  require(!argument.writes() || !object.read_only);
  const size_t begin = object.offset + argument.span.offset;
  const Memory::Use use{begin, begin + argument.span.size, argument.writes()};
  if (caller_.section != 0) {
    auto &contested = object.memory->contested;
    std::erase_if(contested, [&](const auto &entry) { return entry.second.section != caller_.section; });
    for (const auto &[other, caller] : contested)
      require(caller == caller_ || !use.conflicts_with(other));
    contested.emplace_back(use, caller_);
  }
  check_against_tasks(*object.memory, use, false);
  return {object.memory.get(), use, argument.reads()};
}

Model::Operand Model::operand(const Argument &argument) {
  const Operand found = locate(argument);
  if (found.reads)
    check_poison_is_certain(found);
  return found;
}

Model::Operand Model::pointer(const Argument &argument) {
  require(bounded(argument.span).memory->on_host);
  return unguarded(operand(argument));
}

/// A raw pointer may not write what a read-only wrap has.
Model::Operand Model::unguarded(const Operand &raw) {
  for (const Memory::Use &guarded : raw.memory->guarded)
    require(!raw.use.conflicts_with(guarded));
  return raw;
}

Model::Operand Model::parameter(const Launch::Parameter &given, const Object &kernel) {
  const auto &[span, access] = given.argument;
  if (!span.object) {
    require(given.host && span.size == 0);
    return {};
  }
  const Object &object = get(span.object);
  require(given.host ? object.memory->on_host : object.context == kernel.context && !object.memory->file);
  if (span.size == 0) { // The library takes no other empty part of a buffer.
    require(span.offset == object.size && (access == FERRY_IN || !object.read_only));
    return {};
  }
  const size_t unit = element_size(kernel.code);
  require((object.offset + span.offset) % unit == 0 && span.size % unit == 0);
  return given.host ? pointer(given.argument) : operand(given.argument);
}

// ---- Work that has ended ----

/// A sync that covers queued work, or null.
const Work *Model::sync_after(const Work &work) const {
  for (const Id id : {work.context, work.stream})
    if (const auto sync = synced_.find(id); sync != synced_.end() && sync->second.step > work.step)
      return &sync->second;
  return nullptr;
}

/// Whether this thread can count on that. Another thread's sync in the same section may be yet to come.
bool Model::has_ended(const Work &work) const {
  const Work *sync = sync_after(work);
  return sync && (caller_.section == 0 || sync->caller.section != caller_.section || sync->caller == caller_);
}

// ---- Gates ----

std::set<Id> Model::shut_gates() const {
  std::set<Id> gates;
  for (const auto &[id, object] : live_)
    if (id.kind == Kind::gate)
      gates.insert(id);
  return gates;
}

// Within a section, a thread may come to wait for another's gate, since OpenCL orders whole buffers. That
// cannot deadlock as long as a thread that blocks keeps none of its own shut.
void Model::block_behind(const std::set<Id> &gates) {
  for (const Id gate : shut_gates()) {
    if (caller_.section == 0 ? gates.contains(gate) : visible(live_.at(gate))) {
      expectation_.open_first.insert(gate);
      live_.erase(gate);
    }
  }
}

/// Notes what an operation may wait for. Without a stream, its caller waits too.
void Model::order(const Operands &operands, Id stream_id) {
  std::set<Id> unqueued;
  std::set<Id> &gates = stream_id ? stream(stream_id).behind : unqueued;
  for (const Operand &operand : operands)
    for (const auto &[use, gate] : operand.memory->held)
      if (operand.use.conflicts_with(use))
        gates.insert(gate);
  std::erase_if(gates, [&](Id gate) { return !live_.contains(gate); });
  if (!stream_id)
    return block_behind(gates);

  for (const Operand &operand : operands) {
    Memory &memory = *operand.memory;
    std::erase_if(memory.held, [&](const auto &entry) { return !live_.contains(entry.second); });
    for (const Id gate : gates)
      memory.held.emplace_back(
          memory.ordered_whole ? Memory::Use{0, SIZE_MAX, operand.use.writes} : operand.use, gate);
  }
}

// ---- What operations have in common ----

/// For a host function or a task, which holds a reference to each argument.
void Model::lend(const std::vector<Argument> &arguments) {
  for (const Argument &argument : arguments)
    if (const Object &buffer = get(argument.span.object); buffer.wrap)
      buffer.memory->wraps.at(buffer.wrap).borrowers.push_back(work_);
}

/// False if the operation fails, which poisons what it was to write.
bool Model::run(const Operands &operands, Id stream_id, Failures own_failure) {
  order(operands, stream_id);
  Failures failure = 0;
  for (const Operand &operand : operands)
    failure |= operand.reads ? operand.poison() : 0;
  expectation_.status = failure;
  failure = failure != 0 ? failure : own_failure;
  if (failure == 0)
    return true;

  poison(operands, failure);
  return false;
}

void Model::copy(const Operand &dst, const Operand &src, Id stream_id) {
  if (run({dst, src}, stream_id)) {
    const Cells moved = src.snapshot();
    std::copy(moved.begin(), moved.end(), dst.cells().begin());
  }
}

void Model::use_on_host(const Operands &operands, uint32_t seed) {
  for (const Operand &operand : operands) {
    const std::span<Cell> cells = operand.cells();
    if (!operand.use.writes || (operand.reads && !operand.memory->on_host))
      continue;
    const Bytes bytes = pattern(cells.size(), seed);
    if (!operand.memory->on_host)
      std::fill(cells.begin(), cells.end(), Cell());
    else if (!operand.reads)
      operand.store(bytes);
    else
      for (size_t at = 0; at < cells.size(); ++at)
        cells[at].value += bytes[at];
  }
}

// Byte by byte is the same as word by word, since words are aligned and XOR carries nothing.
void Model::mix(const Operand &dst, const Operand &sum, const Operand &src, size_t unit, uint32_t seed) {
  const std::span<Cell> stored = dst.cells(), summed = sum.cells(), source = src.cells();
  const auto both = [](Cell one, Cell other) {
    return Cell{static_cast<uint8_t>(one.value ^ other.value), one.known && other.known, 0};
  };
  for (size_t at = 0; at < std::max(stored.size(), summed.size()); ++at) {
    Cell cell{static_cast<uint8_t>(salt(seed, at / unit) >> (at % unit * 8)), true, 0};
    if (at < source.size())
      cell = both(cell, source[at]);
    if (at < stored.size())
      stored[at] = cell;
    if (at < summed.size())
      summed[at] = both(summed[at], cell);
  }
}

Object &Model::add(Id id, Id context) {
  Object &object = live_[id];
  object.maker = caller_;
  object.context = context;
  return object;
}

void Model::add_view(Id id, const Span &of, Id context, uint32_t flags) {
  const Object &whole = bounded(of);
  Object &part = add(id, context);
  part.memory = whole.memory;
  part.offset = whole.offset + of.offset;
  part.size = of.size;
  part.wrap = whole.wrap;
  part.read_only = whole.read_only || (flags & FERRY_BUFFER_READ_ONLY) != 0;
}

Model::Operand Model::allocate(Id id, Id context, size_t size, bool pinned, Id stream_id) {
  const std::string driver = context ? driver_of(get(context).device) : "host";
  Object &object = add(id, context);
  object.size = size;
  object.memory = std::make_shared<Memory>();
  Memory &memory = *object.memory;
  memory.cells.resize(size);
  memory.on_host = pinned || driver == "host";
  memory.ordered_whole = !pinned && driver == "opencl";
  const Operand all{&memory, {0, size, true}, false};
  if (stream_id) // The block may be one that work on the stream still holds.
    order({all}, stream_id);
  return all;
}

// ---- Whole programs ----

Plan plan(const Program &program) {
  Plan result{{{}, program.objects, program.pause_us}, {}, {}};
  Model model;
  for (const Step &step : program.steps) {
    if (std::optional<Expectation> expectation = model.take(step)) {
      result.program.steps.push_back(step);
      result.expectations.push_back(std::move(*expectation));
    }
  }
  for (const auto &[id, object] : model.live()) {
    if (id.kind == Kind::file)
      object.memory->cells.resize(object.memory->length);
    if (id.kind == Kind::arena || id.kind == Kind::file)
      result.final_memory[id] = std::move(object.memory->cells);
  }
  return result;
}

std::ostream &operator<<(std::ostream &out, const Plan &plan) {
  for (size_t index = 0; index < plan.program.steps.size(); ++index) {
    out << std::setw(5) << index << "  " << plan.program.steps[index];
    const char *separator = "  (first opens ";
    for (const Id gate : plan.expectations[index].open_first)
      out << std::exchange(separator, ", ") << gate;
    out << (plan.expectations[index].open_first.empty() ? "\n" : ")\n");
  }
  return out;
}

} // namespace ferry::test::model
