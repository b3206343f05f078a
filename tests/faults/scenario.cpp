#include "scenario.hpp"

#include "support/gate.hpp"

namespace ferry::test {
namespace {

constexpr size_t small = 1000;
/// With the smallest staging ring, more chunks than it has slots.
constexpr size_t large = 17 * KiB + 1;

enum class Mode { blocking, queued, held_back };

template <Mode mode>
ferry_stream *on(ferry_stream *stream) {
  return mode == Mode::blocking ? nullptr : stream;
}

/// Each later step reads what an earlier one wrote, so holding the first holds them all.
template <Mode mode>
void start(Run &run, const Party &party) {
  run.judge.arm();
  if (mode == Mode::held_back)
    run.hold(party.stream);
}

// Drivers load, and the library makes its tables, its threads and its ring.
void first_use(Run &run, const Cast &cast) {
  run.judge.arm();
  const Party *home = nullptr;
  try {
    home = &run.party(cast.home, 0);
  } catch (const CannotGoOn &) {
    run.read(run.write(run.alloc(run.party(cast.foreign)), small, nullptr), nullptr);
    return;
  }
  Tracked &memory = run.alloc(*home);
  Tracked &wrapped = run.wrap(*home, FERRY_BUFFER_PINNED);
  run.read(run.write(memory, small, nullptr), nullptr);
  run.hold(home->stream);
  run.copy(wrapped, run.write(memory, small, home->stream), home->other);
}

void lifetimes(Run &run, const Cast &cast) {
  run.judge.arm();
  Party &home = run.party(cast.home, 0);
  const Party &peer = run.party(cast.peer);
  ACCEPTED(run.judge, ferry_ctx_set_memory_limit, home.ctx, 8 * Run::buffer_size);
  Tracked &pinned = run.alloc(home, FERRY_BUFFER_PINNED);
  Tracked &wrapped = run.wrap(home, FERRY_BUFFER_PINNED);
  Tracked &kept = run.alloc(home);
  run.alloc(peer, FERRY_BUFFER_PINNED);

  // Released while its work is queued, and its block taken again.
  Tracked &brief = run.alloc(home, 0, home.other);
  const Region saved = run.copy(pinned, run.copy(brief, wrapped.next(small), home.other), home.other);
  brief.handle.reset();
  wrapped.handle.reset();
  run.copy(kept, run.view(run.copy(run.alloc(home, 0, home.other), saved, home.other)), home.stream);
  home.other.reset();
  run.alloc(home).handle.reset();
  ACCEPTED(run.judge, ferry_ctx_trim, home.ctx);
}

template <Mode mode>
void one_context(Run &run, const Cast &cast) {
  const Party &home = run.party(cast.home);
  Tracked &first = run.alloc(home);
  Tracked &second = run.alloc(home);
  Tracked &pinned = run.alloc(home, FERRY_BUFFER_PINNED);
  Tracked &pageable = run.wrap(home);
  Tracked &locked = run.wrap(home, FERRY_BUFFER_PINNED);
  ferry_stream *stream = on<mode>(home.stream);
  ferry_stream *other = on<mode>(home.other);
  start<mode>(run, home);

  Region bytes = run.copy(first, locked.next(small), stream);
  bytes = run.shift(run.copy(second, bytes, other), stream);
  bytes = run.copy(first, run.copy(pinned, bytes, other), stream);
  bytes = run.copy(locked, run.copy(pageable, bytes, stream), other);
  run.read(run.copy(second, bytes, other), stream);
  run.copy(pageable, run.write(first, large, stream), other);
}

template <Mode mode>
void two_contexts(Run &run, const Cast &cast) {
  const Party &home = run.party(cast.home);
  const Party &peer = run.party(cast.peer);
  const Party &foreign = run.party(cast.foreign);
  Tracked &here = run.alloc(home);
  Tracked &near = run.alloc(peer);
  Tracked &far = run.alloc(foreign);
  Tracked &near_pinned = run.alloc(peer, FERRY_BUFFER_PINNED);
  Tracked &far_wrapped = run.wrap(foreign);
  // Asking for the route runs the peer copy's probe. One chapter that sweeps it is enough.
  if (mode != Mode::held_back)
    route(near.handle, here.handle);
  start<mode>(run, home);

  Region bytes = run.write(here, small, on<mode>(home.stream));
  run.copy(near, bytes, on<mode>(home.stream));
  bytes = run.copy(far, run.copy(near, bytes, on<mode>(peer.stream)), on<mode>(foreign.stream));
  bytes = run.copy(here, bytes, on<mode>(home.other));
  run.copy(far_wrapped, bytes, on<mode>(home.stream));
  run.copy(far, run.copy(near_pinned, bytes, on<mode>(home.other)), on<mode>(foreign.other));
  if (mode != Mode::blocking)
    run.transfer(foreign, run.transfer(peer, bytes, home.other), foreign.stream);
}

template <Mode mode>
void fills(Run &run, const Cast &cast) {
  const Party &home = run.party(cast.home);
  Tracked &memory = run.alloc(home);
  Tracked &second = run.alloc(home);
  Tracked &pinned = run.alloc(home, FERRY_BUFFER_PINNED);
  start<mode>(run, home);
  const Region aligned = run.fill(memory, 64, 4, home.stream);
  for (const size_t pattern_size : {1, 2, 16})
    run.fill(memory, 64, pattern_size, home.stream);
  // Nothing here waits for the stream of the fills, so a failure among them must travel with the bytes.
  const Region relayed = run.copy(second, aligned, home.other);
  run.let_go();
  run.read(relayed, nullptr);
  run.copy(memory, run.fill(pinned, 64, 8, home.stream), home.other);
}

template <Mode mode>
void events_and_functions(Run &run, const Cast &cast) {
  const Party &home = run.party(cast.home);
  const Party &foreign = run.party(cast.foreign);
  Tracked &memory = run.alloc(home);
  Tracked &pinned = run.alloc(home, FERRY_BUFFER_PINNED);
  Tracked &far_wrapped = run.wrap(foreign);
  start<mode>(run, home);

  ferry_event *began = run.record(home.stream, FERRY_EVENT_TIMING);
  const Region landed = run.copy(pinned, run.copy(memory, far_wrapped.next(small), home.stream), home.stream);
  ferry_event *copied = run.record(home.stream);
  ACCEPTED(run.judge, ferry_stream_wait, home.other, copied);
  ACCEPTED(run.judge, ferry_stream_wait, foreign.stream, copied);
  ferry_event *ended = run.record(home.other, FERRY_EVENT_TIMING);
  const Region relayed = run.copy_by_function(far_wrapped, landed, foreign.stream);
  run.copy(memory, relayed, home.other);
  size_t count = 0;
  ACCEPTED(run.judge, ferry_stream_pending, home.other, &count);
  run.let_go();

  CLEAN(run.judge, ferry_event_wait, copied, std::chrono::nanoseconds(patience).count());
  run.load(landed);
  CLEAN(run.judge, ferry_event_wait, ended, FERRY_FOREVER);
  uint64_t nanoseconds = 0;
  CLEAN(run.judge, ferry_event_elapsed, began, ended, &nanoseconds);
  run.load(relayed);
  run.sync(home.other);
}

} // namespace

const std::vector<Chapter> &chapters() {
  static const std::vector<Chapter> all = {
      {"first use", first_use, true},
      {"lifetimes", lifetimes},
      {"one context, blocking", one_context<Mode::blocking>},
      {"one context, queued", one_context<Mode::queued>},
      {"one context, held back", one_context<Mode::held_back>},
      {"two contexts, blocking", two_contexts<Mode::blocking>},
      {"two contexts, queued", two_contexts<Mode::queued>},
      {"two contexts, held back", two_contexts<Mode::held_back>},
      {"fills, queued", fills<Mode::queued>},
      {"fills, held back", fills<Mode::held_back>},
      {"events and functions, queued", events_and_functions<Mode::queued>},
      {"events and functions, held back", events_and_functions<Mode::held_back>}};
  return all;
}

} // namespace ferry::test
