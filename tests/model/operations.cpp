// What each kind of operation means.
#include "model/kernels.hpp"
#include "model/model.hpp"
#include "model/sides.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

namespace ferry::test::model {
namespace {

bool is_nan(const uint8_t *element, ferry_dtype type) {
  double parts[2];
  convert_element(reinterpret_cast<uint8_t *>(parts), FERRY_C128, element, type);
  return std::isnan(parts[0]) || std::isnan(parts[1]);
}

/// One element. It leaves the poison as it is.
void convert(Cell *dst, ferry_dtype to, const Cell *src, ferry_dtype from) {
  uint8_t given[16], made[16];
  bool known = true;
  for (size_t at = 0; at < item_size(from); ++at) {
    given[at] = src[at].value;
    known = known && src[at].known;
  }
  convert_element(made, to, given, from);
  known = known && (to == from || !is_nan(made, to));
  for (size_t at = 0; at < item_size(to); ++at)
    dst[at] = {made[at], known, dst[at].poison};
}

void lift_poison(std::span<Cell> cells) {
  for (Cell &cell : cells)
    cell.poison = 0;
}

} // namespace

// ---- Objects ----

// A device's shared context is made once, because whether a second call finds the first is a race.
void Model::apply(const MakeContext &op) {
  require(!op.shared || shared_devices_.insert(op.device).second);
  add(op.id, op.id).device = op.device;
}

void Model::apply(const MakeStream &op) {
  Object &context = get(op.context);
  require(!op.is_default || !std::exchange(context.has_default_stream, true));
  add(op.id, op.context);
}

void Model::apply(const MakeMemory &op) {
  const Operand all = allocate(op.id, {}, op.size, false, {});
  all.memory->poison_expires = true;
  all.store(pattern(op.size, op.seed));
}

void Model::apply(const Alloc &op) {
  get(op.context);
  check_stream(op.stream, op.context);
  const Operand all = allocate(op.id, op.context, op.size, (op.flags & FERRY_BUFFER_PINNED) != 0, op.stream);
  if ((op.flags & FERRY_BUFFER_ZERO) != 0)
    all.store({0});
}

void Model::apply(const Wrap &op) {
  get(op.context);
  // Only a release function says when memory has been unpinned, and may be freed.
  require(op.has_release_function || (op.flags & FERRY_BUFFER_PINNED) == 0);
  const auto [memory, use, reads] = locate({op.arena, FERRY_IN});
  if ((op.flags & FERRY_BUFFER_READ_ONLY) != 0) {
    check_against_tasks(*memory, use, true);
    memory->guarded.push_back(use);
  }
  add_view(op.id, op.arena, op.context, op.flags);
  live_.at(op.id).wrap = op.id;
  memory->wraps.insert({op.id, {use.begin, use.end, caller_, op.has_release_function}});
}

void Model::apply(const View &op) { add_view(op.id, op.of, get(op.of.object).context, op.flags); }

void Model::apply(const Transfer &op) {
  get(op.context);
  const Id from = get(op.src.object).context;
  check_stream(op.stream, op.context, from);
  if (op.flags == FERRY_TRANSFER_MAY_SHARE && from == op.context && !get(op.src.object).memory->file)
    return add_view(op.id, op.src, from, 0);
  const Operand src = operand({op.src, FERRY_IN});
  allocate(op.id, op.context, op.src.size, false, op.stream);
  copy(operand({{op.id, 0, op.src.size}, FERRY_OUT}), src, op.stream);
}

void Model::apply(const MakeKernel &op) {
  get(op.context);
  add(op.id, op.context).code = op.code;
}

void Model::apply(const Release &op) {
  const Object object = own(op.object);
  if (op.object.kind == Kind::stream) {
    Object &released = abandoned_[object.context];
    released.unreported |= object.unreported;
    for (const auto &[thread, failures] : object.queuers)
      released.queuers[thread] |= failures;
    for (const auto &[thread, owed] : object.owed)
      released.owed[thread].to_sync |= owed.to_sync;
  }
  live_.erase(op.object);
  if (object.wrap &&
      std::ranges::none_of(live_, [&](const auto &entry) { return entry.second.wrap == object.wrap; }))
    release_wrap(*object.memory, object.wrap, op.awaited);
  if (may_have_closed(object.context))
    expire_poison();
}

void Model::apply(const Trim &op) { get(op.context); }

// ---- Bytes ----

void Model::apply(const Write &op) {
  check_stream(op.stream, get(op.dst.object).context);
  const Operand dst = operand({op.dst, FERRY_OUT});
  if (const Helper &producer = op.producer; producer.through_bytes) {
    require(op.stream && stream(producer.stream).context == get(op.dst.object).context);
    work_.stream = producer.stream; // The fill must be legal on that stream too.
    order({operand({op.dst, FERRY_OUT})}, producer.stream);
    work_.stream = op.stream;
  } else if (producer.stream) {
    follow(op.stream, producer.stream);
  }
  run({dst}, op.stream);
  dst.store(pattern(op.dst.size, op.seed));
}

void Model::apply(const Read &op) {
  check_stream(op.stream, get(op.src.object).context);
  const Operand src = operand({op.src, FERRY_IN});
  if (op.consumer.stream) {
    require(op.stream && !op.consumer.through_bytes);
    stream(op.consumer.stream);
  }
  expectation_.seen.push_back(run({src}, op.stream) ? src.snapshot() : Cells());
  if (op.consumer.stream) {
    follow(op.consumer.stream, op.stream);
    expectation_.seen.push_back(Cells(expectation_.seen.front()));
  }
}

void Model::apply(const Copy &op) {
  const bool raw_dst = op.raw == Copy::Raw::dst, raw_src = op.raw == Copy::Raw::src;
  check_stream(op.stream, raw_dst ? Id() : get(op.dst.object).context,
               raw_src ? Id() : get(op.src.object).context);
  const Operand dst = raw_dst ? pointer({op.dst, FERRY_OUT}) : operand({op.dst, FERRY_OUT});
  const Operand src = raw_src ? pointer({op.src, FERRY_IN}) : operand({op.src, FERRY_IN});
  copy(dst, src, op.stream);
}

void Model::apply(const ArrayCopy &op) {
  check_stream(op.stream, get(op.dst).context, get(op.src).context);
  const std::optional<Sides> sides = sides_of(op);
  if (!sides)
    throw Rejected();
  const auto &[dst, src] = *sides;
  Operands used;
  for (const Span &span : dst.tracked)
    used.push_back(operand({span, FERRY_OUT}));
  for (const Span &span : src.tracked)
    used.push_back(operand({span, FERRY_IN}));
  if (!run(used, op.stream))
    return;

  const auto cell = [](const Object &buffer, size_t at) { return &buffer.memory->cells[buffer.offset + at]; };
  const Object &to = get(op.dst), &from = get(op.src);
  const size_t size = item_size(op.from.type);
  Cells given;
  for (const size_t element : src.elements)
    given.insert(given.end(), cell(from, element), cell(from, element) + size);
  for (size_t index = 0; index < dst.elements.size(); ++index)
    convert(cell(to, dst.elements[index]), op.to.type, &given[index * size], op.from.type);
  for (size_t index = 0; index < dst.tracked.size() && !dst.has_gaps; ++index)
    lift_poison(used[index].cells());
}

// The loop comes first, since only it shows which bytes are inputs. A failure then poisons all that it wrote.
void Model::apply(const Batch &op) {
  require(!op.entries.empty());
  const Id to = get(op.entries[0].dst.object).context, from = get(op.entries[0].src.object).context;
  check_stream(op.stream, to, from);
  Operands used;
  for (const auto &[dst, src] : op.entries) {
    require(get(dst.object).context == to && get(src.object).context == from);
    used.insert(used.end(), {operand({dst, FERRY_OUT}), operand({src, FERRY_IN})});
  }
  Failures failure = 0;
  for (size_t index = 0; index < used.size(); index += 2) {
    Operand &dst = used[index], &src = used[index + 1];
    failure |= src.poison();
    src.reads = false; // So that run() does not look for poison again.
    std::ranges::copy(src.snapshot(), dst.cells().begin());
    lift_poison(dst.cells());
  }
  run(used, op.stream, failure);
}

void Model::apply(const Fill &op) {
  check_stream(op.stream, get(op.dst.object).context);
  const Operand dst = operand({op.dst, FERRY_OUT});
  run({dst}, op.stream);
  dst.store(pattern(op.pattern_size, op.seed));
}

void Model::apply(const Burst &op) {
  check_stream(op.stream, get(op.span.object).context);
  const Operand ring = operand({op.span, FERRY_INOUT});
  require(ring.poison() == 0); // Each copy would fail or succeed by itself.
  run({ring}, op.stream);
  const std::span<Cell> cells = ring.cells();
  for (size_t index = 0; index < op.count; ++index)
    cells[index % cells.size()] = cells[(index + 1) % cells.size()];
}

void Model::apply(const Launch &op) {
  const Object &kernel = get(op.kernel);
  require(stream(op.stream).context == kernel.context);
  require(op.failure == 0 || kernel.code == Code::fallible);
  Operands all, used;
  for (const Launch::Parameter &given : op.memory)
    if (all.emplace_back(parameter(given, kernel)).memory)
      used.push_back(all.back());
  // Threads would race, unless each finds only its own elements in the other argument.
  for (const Operand &one : used)
    for (const Operand &other : used)
      require(op.threads <= 1 || one.memory != other.memory || !one.use.conflicts_with(other.use) ||
              one.use.begin == other.use.begin);
  if (op.threads != 0 && run(used, op.stream, op.failure != 0 ? failures_of(FERRY_ERR_KERNEL) : 0))
    mix(all[0], all[1], all[2], element_size(kernel.code), op.seed);
}

void Model::apply(const Call &op) {
  const Failures unreported = stream(op.stream).unreported;
  Operands operands;
  for (const Argument &argument : op.arguments) {
    const Operand &added = operands.emplace_back(operand(argument));
    expectation_.seen.push_back(added.seen_on_host());
  }
  lend(op.arguments);
  if (run(operands, op.stream, failures_of(op.result)))
    use_on_host(operands, op.seed);
  if (expectation_.status == 0)
    expectation_.status = unreported;
}

// Unlike a host function, a sync that fails poisons nothing.
void Model::apply(const HostAccess &op) {
  const Operand used = operand(op.argument);
  require(used.memory->on_host || !used.use.writes);
  order({used}, {});
  expectation_.status = used.reads ? used.poison() : 0;
  expectation_.seen.push_back(used.seen_on_host());
  if (used.memory->file)
    inspect(used);
  if (expectation_.status == 0)
    return use_on_host({used}, op.seed);
  if (Memory &memory = *used.memory;
      memory.poison_expires) { // The caller now knows, as after a blocking call.
    std::ranges::fill(std::span(memory.origins).subspan(used.use.begin, used.cells().size()), failed_.size());
    failed_.push_back(work_);
  }
}

void Model::apply(const Verify &op) {
  // Outside a section, the runner can leave out the uncertain bytes, since no more can become so meanwhile.
  const Argument whole{{op.buffer, 0, get(op.buffer).size}, FERRY_IN};
  const Operand all = caller_.section == 0 ? locate(whole) : operand(whole);
  order({all}, {});
  expectation_.seen.push_back(all.snapshot());
}

// ---- Waiting ----

void Model::apply(const Hold &op) {
  Object &held = stream(op.stream);
  held.behind.insert(op.id);
  held.last_gate = op.id;
  add(op.id, {});
}

void Model::apply(const Open &op) {
  own(op.gate);
  live_.erase(op.gate);
}

void Model::apply(const Record &op) {
  Object &source = stream(op.stream);
  Object &event = add(op.id, source.context);
  const Failures owed = std::exchange(source.owed[caller_.thread].to_event, 0);
  event.unreported = owed != 0 ? owed : source.unreported;
  event.behind = source.behind;
  event.recorded = work_;
}

void Model::apply(const StreamWait &op) {
  const Object &event = get(op.event);
  stream(op.stream).behind.insert(event.behind.begin(), event.behind.end());
}

/// As a Record and a StreamWait, unless the streams are the same.
void Model::follow(Id waiting, Id awaited) {
  Object &later = stream(waiting), &earlier = stream(awaited);
  if (waiting == awaited)
    return;
  earlier.owed[caller_.thread].to_event = 0;
  later.behind.insert(earlier.behind.begin(), earlier.behind.end());
}

void Model::apply(const Sync &op) {
  require(!op.polls || op.object.kind == Kind::event);
  if (op.object.kind == Kind::context) {
    sync_context(op.object);
  } else if (op.object.kind == Kind::stream) {
    Object &synced = stream(op.object);
    block_behind(synced.behind);
    const Failures owed = synced.owed[caller_.thread].to_sync;
    expectation_.status = owed != 0 ? owed : synced.unreported;
    synced.unreported = 0;
    synced.queuers.clear();
    synced.owed.erase(caller_.thread);
    synced_[op.object] = work_;
  } else {
    const Object &event = get(op.object);
    block_behind(event.behind);
    expectation_.status = event.unreported;
    if (Work &latest = synced_[event.recorded.stream]; latest.step < event.recorded.step)
      latest = {event.recorded.step, caller_, {}, {}};
  }
  expire_poison();
}

void Model::sync_context(Id context) {
  get(context);
  require(caller_.section == 0); // It would take the failures of other threads' streams.
  block_behind(shut_gates());
  const auto take_failures = [&](Object &member) {
    expectation_.status |= std::exchange(member.unreported, 0) | member.owed[caller_.thread].to_sync;
    for (const auto &[thread, failures] : std::exchange(member.queuers, {}))
      member.owed[thread] = {failures, failures};
    member.owed.erase(caller_.thread);
  };
  Object &released = abandoned_[context];
  for (auto &[thread, failures] : released.queuers) // Which of them comes first is not promised.
    failures |= released.owed[thread].to_sync;
  take_failures(released);
  for (auto &[id, member] : live_)
    if (id.kind == Kind::stream && member.context == context)
      take_failures(member);
  synced_[context] = work_;
}

void Model::apply(const Poll &op) {
  const Id gate = stream(op.stream).last_gate;
  expectation_.busy = gate && live_.contains(gate);
}

} // namespace ferry::test::model
