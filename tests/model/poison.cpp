// Where a failure leaves poison, and when poison in the caller's memory or in a file expires.
#include "model/model.hpp"

#include <algorithm>

namespace ferry::test::model {

/// Fails the step's operation.
void Model::poison(const Operands &operands, Failures failure) {
  bool may_expire = false;
  for (const Operand &operand : operands) {
    if (!operand.use.writes)
      continue;
    std::ranges::fill(operand.cells(), Cell{0, false, failure});
    if (Memory &memory = *operand.memory; memory.poison_expires) {
      memory.origins.resize(memory.cells.size());
      std::ranges::fill(std::span(memory.origins).subspan(operand.use.begin, operand.cells().size()),
                        failed_.size());
      may_expire = true;
    }
  }
  if (work_.stream) {
    Object &failed = stream(work_.stream);
    failed.unreported = failed.unreported != 0 ? failed.unreported : failure;
    failed.queuers.try_emplace(caller_.thread, failure);
  }
  if (may_expire) {
    failed_.push_back(work_);
    expire_poison();
  }
}

/// Whether no thread can release it before the section ends.
bool Model::is_stable(const Memory::Wrapping &wrap) const {
  return !wrap.released && wrap.maker.section != caller_.section;
}

/// Within a section, another thread may sync the work that left poison before the section began.
void Model::check_poison_is_certain(const Operand &input) const {
  const Memory &memory = *input.memory;
  for (size_t at = input.use.begin; !memory.origins.empty() && at < input.use.end; ++at) {
    const Failures poison = memory.cells[at].poison;
    require(poison != uncertain);
    if (poison != 0 && caller_.section != 0 && failed_[memory.origins[at]].caller != caller_)
      require(std::ranges::any_of(memory.wraps, [&](const auto &entry) {
        return entry.second.covers(at) && is_stable(entry.second);
      }));
  }
}

/// A context closes at some time after its last object has been released.
bool Model::may_have_closed(Id context) const {
  return context &&
         std::ranges::none_of(live_, [&](const auto &entry) { return entry.second.context == context; });
}

/// For the last handle of a wrap and its views.
void Model::release_wrap(Memory &arena, Id id, bool awaited) {
  Memory::Wrapping &wrap = arena.wraps.at(id);
  wrap.released = true;
  if (!awaited || !wrap.has_release_function)
    return expire_poison(arena, nullptr);
  block_behind(shut_gates());
  expectation_.awaited_wrap = id;
  const auto ended = arena.wraps.extract(id);
  expire_poison(arena, &ended.mapped());
}

void Model::expire_poison() {
  for (const auto &[id, object] : live_)
    if (id.kind == Kind::arena || id.kind == Kind::file)
      expire_poison(*object.memory, nullptr);
}

/// `ended` is a wrap whose release function has just been called.
void Model::expire_poison(Memory &arena, const Memory::Wrapping *ended) {
  // The released wraps that remain are those that may still be alive, or have a release function to come.
  std::erase_if(arena.wraps, [&](const auto &entry) {
    const Memory::Wrapping &wrap = entry.second;
    return wrap.released && !wrap.has_release_function &&
           std::ranges::all_of(wrap.borrowers,
                               [&](const Work &work) { return caller_.section == 0 && has_ended(work); });
  });

  const Work *origin = nullptr;
  bool reported = false, closing = false, racing = false;
  for (size_t at = 0; at < arena.origins.size(); ++at) {
    Failures &poison = arena.cells[at].poison;
    if (poison == 0 || poison == uncertain)
      continue;
    if (const Work *next = &failed_[arena.origins[at]]; next != origin) {
      origin = next;
      reported = !origin->stream || sync_after(*origin);
      closing = may_have_closed(origin->context);
      // A buffer that another thread makes of other bytes of a file keeps this poison too.
      racing = caller_.section != 0 && (origin->caller != caller_ || arena.file);
    }
    const bool lifted = reported || (ended && ended->covers(at));
    bool kept = false, may_be_kept = racing, may_be_lifted = closing;
    for (const auto &[id, wrap] : arena.wraps) {
      if (!wrap.covers(at))
        continue;
      may_be_kept = true;
      kept = kept || (racing ? is_stable(wrap) : !wrap.released);
      may_be_lifted = may_be_lifted || (wrap.released && wrap.has_release_function);
    }
    if (!kept && (lifted || may_be_lifted))
      poison = lifted && !may_be_kept ? 0 : uncertain;
  }
}

} // namespace ferry::test::model
