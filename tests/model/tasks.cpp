// What a task means, and what other steps may do while one has yet to end.
#include "model/model.hpp"

#include <algorithm>

namespace ferry::test::model {
namespace {

bool contains(const Memory::Use &outer, const Memory::Use &inner) {
  return outer.begin <= inner.begin && inner.end <= outer.end;
}

} // namespace

/// Work on another stream may start before a task gets to bytes that it has not declared. A step that
/// `guards` makes the bytes read-only, which would refuse a task's write through any pointer.
void Model::check_against_tasks(const Memory &memory, const Memory::Use &use, bool guards) const {
  for (const auto &[other, task, declared] : memory.task_uses)
    if (use.conflicts_with(other) && (guards || (!declared && task.stream != work_.stream)))
      require(has_ended(task));
}

/// One side of a copy that a task makes.
Model::Operand Model::task_operand(const Operands &parts, const Argument &side, bool raw) {
  const auto &[object, offset, size] = side.span;
  if (object.kind != Kind::part) {
    require(raw && object.kind == Kind::arena); // A buffer might be released before the task runs.
    return pointer(side);
  }
  require(object.number < parts.size());
  const Operand &part = parts[object.number];
  require(size != 0 && offset + size <= part.cells().size());
  const Operand used{
      part.memory, {part.use.begin + offset, part.use.begin + offset + size, side.writes()}, side.reads()};
  // So only a copy to a part can fail, and the task's failure then decides what is poisoned.
  require(raw ? part.memory->on_host : side.writes() ? part.use.writes : part.reads);
  if (used.reads)
    check_poison_is_certain(used);
  return raw ? unguarded(used) : used;
}

void Model::apply(const Task &op) {
  stream(op.stream);
  Operands parts, sides;
  for (const Argument &argument : op.parts)
    parts.push_back(operand(argument));
  for (const Task::InnerCopy &copy : op.copies) {
    sides.push_back(task_operand(parts, {copy.dst, FERRY_OUT}, copy.raw == Copy::Raw::dst));
    sides.push_back(task_operand(parts, {copy.src, FERRY_IN}, copy.raw == Copy::Raw::src));
  }
  const auto in_part = [&](const Memory *memory, const Memory::Use &use) {
    return std::ranges::any_of(parts, [&](const Operand &part) {
      return part.memory == memory && contains(part.use, use) && (part.use.writes || !use.writes);
    });
  };
  const auto writes_an_input = [&](const Operand &dst) {
    for (size_t at = dst.use.begin; at < dst.use.end; ++at)
      if (in_part(dst.memory, {at, at + 1, false}) && !in_part(dst.memory, {at, at + 1, true}))
        return true;
    return false;
  };

  lend(op.parts);
  Operands all = parts;
  all.insert(all.end(), sides.begin(), sides.end());
  order(all, op.stream);
  if (!run(parts, op.stream))
    return;
  Failures failure = 0;
  for (size_t index = 0; index < op.copies.size() && failure == 0; ++index) {
    const Operand &dst = sides[2 * index], &src = sides[2 * index + 1];
    if (const Copy::Raw raw = op.copies[index].raw; raw != Copy::Raw::neither) {
      const Operand &pointed = raw == Copy::Raw::dst ? dst : src;
      pointed.memory->task_uses.push_back({pointed.use, work_, in_part(pointed.memory, pointed.use)});
    }
    if (!in_part(dst.memory, dst.use) && writes_an_input(dst)) {
      expectation_.copies.push_back(failures_of(FERRY_ERR_READ_ONLY));
      continue;
    }
    failure = expectation_.copies.emplace_back(src.poison());
    std::ranges::copy(src.snapshot(), dst.cells().begin());
  }
  failure = failure != 0 ? failure : failures_of(op.result);
  if (failure != 0)
    poison(parts, failure);
}

} // namespace ferry::test::model
