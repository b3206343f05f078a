#include "scenario.hpp"

#include "kernels.hpp"
#include "support/devices.hpp"
#include "support/gate.hpp"

#include <cstdlib>
#include <filesystem>

namespace ferry::test {
namespace {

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

// The pieces are neighbours on the device, so nothing asks about the ring until the batch is under way.
void first_use_by_a_batch(Run &run, const Cast &cast) {
  const Party &home = run.party(cast.home);
  Tracked &memory = run.alloc(home);
  Tracked &pageable = run.wrap(home);
  run.judge.arm();
  run.scatter(memory, pageable.next(small), 8, home.stream);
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

// Integers, since the bits of a NaN are unspecified.
const Array matrix{FERRY_I16, {16, 16}}, transposed{FERRY_I16, {16, 16}, {2, 32}};

/// What the vendor's own copies can do, several calls at a time.
template <Mode mode>
void rows_and_pieces(Run &run, const Cast &cast) {
  const Party &home = run.party(cast.home);
  Tracked &memory = run.alloc(home);
  Tracked &second = run.alloc(home);
  Tracked &pinned = run.alloc(home, FERRY_BUFFER_PINNED);
  Region bytes = run.write(pinned, matrix.end(), nullptr);
  start<mode>(run, home);

  bytes = run.copy_array(memory, {FERRY_I16, {2, 128}, {300, 2}}, bytes, {FERRY_I16, {2, 128}}, home.stream);
  run.scatter(pinned, run.scatter(second, bytes, 2, home.other, true), 2, home.stream);
}

template <Mode mode>
void arrays(Run &run, const Cast &cast) {
  const Party &home = run.party(cast.home);
  Tracked &memory = run.alloc(home);
  Tracked &near = run.alloc(run.party(cast.peer));
  Region bytes = run.write(memory, matrix.end(), nullptr);
  start<mode>(run, home);

  const Array reversed{FERRY_I16, {16, 16}, {-32, -2}, matrix.end() - 2};
  bytes = run.copy_array(bytes, matrix, bytes, reversed, home.stream);
  run.copy_array(near, {FERRY_I32, {16, 16}, {136, 8}}, bytes, transposed, home.other);
}

template <Mode mode>
void batches(Run &run, const Cast &cast) {
  const Party &home = run.party(cast.home);
  Tracked &memory = run.alloc(home);
  Tracked &second = run.alloc(home);
  Tracked &pageable = run.wrap(home);
  const Region bytes = run.write(memory, small, nullptr);
  start<mode>(run, home);

  run.scatter(pageable, run.scatter(second, bytes, 8, home.stream, true), 8, home.other);
}

// Only the pages of the first are long enough to be tracked one by one. A few pages go as plain copies, and
// more by a kernel.
const Array paged{FERRY_I64, {8, 32}}, narrow_paged{FERRY_I32, {8, 32}};
const Shape most_pages{7, 0, 5, 2, 4, 1};

template <Mode mode>
void indexed_in_one_context(Run &run, const Cast &cast) {
  const Party &home = run.party(cast.home);
  Tracked &memory = run.alloc(home);
  Tracked &pinned = run.alloc(home, FERRY_BUFFER_PINNED);
  Region bytes = run.write(pinned, paged.end(), nullptr);
  start<mode>(run, home);

  bytes =
      run.copy_pages(memory.next(paged.end()), paged, {3, 0, 3, 6, 1, 7, 4}, bytes, paged, {}, home.stream);
  bytes = run.copy_pages(bytes, paged, {0, 3}, bytes, paged, {3, 0}, home.other);
  run.copy_pages(pinned.next(narrow_paged.end()), narrow_paged, {2, 0}, bytes, paged, {0, 3}, home.stream);
}

/// To a peer, and from there to pageable memory, which is staged.
void indexed_between_contexts(Run &run, const Cast &cast) {
  const Party &home = run.party(cast.home);
  const Party &peer = run.party(cast.peer);
  Tracked &near = run.alloc(peer);
  Tracked &pageable = run.wrap(peer);
  Region bytes = run.write(run.alloc(home), paged.end(), nullptr);
  route(near.handle, bytes.handle());
  run.judge.arm();

  bytes = run.copy_pages(near.next(paged.end()), paged, most_pages, bytes, paged, {}, home.stream);
  run.copy_pages(pageable.next(paged.end()), paged, {}, bytes, paged, most_pages, peer.stream);
}

/// Kernels that use pinned memory and a peer's where it lies.
template <Mode mode>
void in_place(Run &run, const Cast &cast) {
  const Party &home = run.party(cast.home);
  Tracked &memory = run.alloc(home);
  Tracked &near = run.alloc(run.party(cast.peer));
  Tracked &locked = run.wrap(home, FERRY_BUFFER_PINNED);
  route(near.handle, memory.handle);
  start<mode>(run, home);

  Region bytes = run.copy_array(memory, matrix, locked.next(matrix.end()), transposed, home.stream);
  run.scatter(near, bytes, 8, home.other);
  run.scatter(locked, bytes, 8, home.stream);
}

/// Long enough for the vendor's batch, or a loop of its copies, in place of a kernel.
template <Mode mode>
void large_pages(Run &run, const Cast &cast) {
  const Array pages{FERRY_C128, {3, 4 * KiB}};
  const Party &home = run.party(cast.home);
  Tracked &memory = run.alloc(home, 0, nullptr, pages.end() + Tracked::slack);
  Tracked &pinned = run.alloc(home, FERRY_BUFFER_PINNED, nullptr, 2 * (pages.end() + Tracked::slack));
  Region bytes = run.write(pinned, pages.end(), nullptr);
  start<mode>(run, home);

  bytes = run.copy_pages(memory.next(pages.end()), pages, {2, 0}, bytes, pages, {0, 2}, home.stream);
  run.scatter(pinned, bytes, 3, home.other);
}

/// No host function precedes these, so the writes are copied in the call, and the reads follow on the device.
void small_pageable_copies(Run &run, const Cast &cast) {
  const Party &home = run.party(cast.home);
  Tracked &memory = run.alloc(home);
  Tracked &second = run.alloc(home);
  run.judge.arm();

  const Region first = run.copy(second, run.write(memory, 64, home.stream), home.stream);
  run.read(first, home.stream);
  run.read(run.copy(second, run.write(memory, small, home.other), home.stream), nullptr);
}

/// Each step depends on the last, and is on a stream of the other device.
void waits_on_the_device(Run &run, const Cast &cast) {
  const Party &home = run.party(cast.home);
  const Party &peer = run.party(cast.peer);
  Tracked &here = run.alloc(home);
  Tracked &near = run.alloc(peer);
  Tracked &beyond = run.alloc(peer);
  route(near.handle, here.handle);
  route(here.handle, near.handle);
  run.judge.arm();

  Region bytes = run.copy(near, run.fill(here, 64, 4, home.stream), peer.stream);
  run.copy(beyond, bytes, peer.other);
  run.read(run.copy(here, bytes, home.other), nullptr);
}

void read_only_pin(Run &run, const Cast &cast) {
  const Party &home = run.party(cast.home);
  Tracked &memory = run.alloc(home);
  run.judge.arm();
  run.copy(memory, run.wrap(home, FERRY_BUFFER_PINNED | FERRY_BUFFER_READ_ONLY).next(small), home.stream);
}

void applications_pin(Run &run, const Cast &cast) {
  run.prepare_application(cast.home);
  const Party &home = run.party(cast.home);
  Tracked &memory = run.alloc(home);
  run.judge.arm();
  Tracked &theirs = run.wrap_applications_pin(home);
  const Region bytes = run.copy(memory, theirs.next(8 * KiB), home.stream);
  run.scatter(theirs, bytes, 8, home.other);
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

void kernel_lifetimes(Run &run, const Cast &cast) {
  const Party &home = run.party(cast.home);
  Tracked &memory = run.alloc(home);
  const Region input = run.write(run.alloc(home), small, nullptr);
  run.judge.arm();
  Launcher &kernel = run.kernel(home, plain_kernel);
  uint32_t threads = 0;
  if (ACCEPTED(run.judge, ferry_kernel_get_max_threads, kernel.handle, &threads) && threads < block_size)
    complain("the kernel's largest block is " + std::to_string(threads));
  run.launch(kernel, memory, input, home.stream);
  kernel.handle.reset();
}

/// Only the first region of a buffer is aligned, so most arguments are not.
template <Mode mode>
void launches(Run &run, const Cast &cast) {
  const Party &home = run.party(cast.home);
  const Launcher &kernel = run.kernel(home, plain_kernel);
  Tracked &first = run.alloc(home);
  Tracked &second = run.alloc(home);
  Tracked &pinned = run.alloc(home, FERRY_BUFFER_PINNED);
  Tracked &pageable = run.wrap(home);
  Region bytes = run.write(first, small, nullptr);
  start<mode>(run, home);

  bytes = run.launch(kernel, second, bytes, home.stream);
  bytes = run.launch(kernel, pinned, run.launch(kernel, first, bytes, home.other), home.stream);
  run.copy(second, run.launch(kernel, pageable, bytes, home.other), home.stream);
  run.launch_on_host_memory(kernel, small, home.stream);
}

template <Mode mode>
void failing_launches(Run &run, const Cast &cast) {
  const Party &home = run.party(cast.home);
  const Launcher &kernel = run.kernel(home, fallible_kernel);
  Tracked &first = run.alloc(home);
  Tracked &second = run.alloc(home);
  Tracked &spoilt = run.alloc(home);
  Region bytes = run.write(first, small, nullptr);
  start<mode>(run, home);

  bytes = run.copy(first, run.launch(kernel, second, bytes, home.stream), home.other);
  if (kernel.executes)
    run.launch_to_fail(kernel, spoilt, bytes, home.other);
}

/// An argument that is past the start of its allocation needs a sub-buffer if it is aligned for one, and
/// scratch memory if it is not.
template <Mode mode>
void native_opencl(Run &run, const Cast &cast) {
  const Party &home = run.party(cast.home);
  const Launcher &kernel = run.kernel(home, opencl_kernel);
  Tracked &first = run.alloc(home);
  Tracked &second = run.alloc(home);
  first.next(KiB - Tracked::slack);
  second.next(KiB - Tracked::slack);
  Region bytes = run.write(first, small, nullptr);
  start<mode>(run, home);

  bytes = run.launch(kernel, first, run.launch(kernel, second, bytes, home.stream), home.other);
  run.copy(second, run.launch_in_place(kernel, bytes, home.stream), home.other);
}

/// A new folder for the library's cache, for as long as this lives.
class EmptyCache {
public:
  EmptyCache() {
    if (!mkdtemp(path_.data()) || setenv("FERRY_CACHE_DIR", path_.c_str(), 1) != 0)
      complain("cannot make " + path_);
  }
  EmptyCache(const EmptyCache &) = delete;
  ~EmptyCache() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

private:
  std::string path_ = std::filesystem::temp_directory_path() / "ferry-faults-XXXXXX";
};

void cached_kernel(Run &run, const Cast &cast) {
  const Party &home = run.party(cast.home);
  Tracked &memory = run.alloc(home);
  const Region input = run.write(run.alloc(home), small, nullptr);
  run.judge.arm();
  run.launch(run.kernel(home, plain_kernel), memory, input, home.stream);
}

// Whatever the failure leaves in the cache, a later kernel must not get wrong code from it.
void uncached_kernel(Run &run, const Cast &cast) {
  const EmptyCache cache;
  cached_kernel(run, cast);
  if (!run.judge.threatens()) {
    const Party &again = run.party(cast.home);
    run.launch_on_host_memory(run.kernel(again, plain_kernel), small, again.stream);
  }
}

template <Mode mode>
void adoption(Run &run, const Cast &cast) {
  Tracked &far = run.alloc(run.party(cast.peer));
  run.prepare_application(cast.home);
  if (mode == Mode::queued)
    run.judge.arm();
  const Party &home = run.adopt_party(cast.home);
  Tracked &foreign = run.adopt_memory(home);
  Tracked &own = run.alloc(home);
  if (mode == Mode::held_back)
    start<mode>(run, home);

  Region bytes = run.copy(own, run.write(foreign, small, home.stream), home.other);
  bytes = run.copy(foreign, run.adopt_again(bytes), home.other);
  ACCEPTED(run.judge, ferry_buffer_bypass_pool, own.handle);
  run.read(bytes, home.other);
  run.record(home.other);
  run.let_go();
  run.bracket(bytes, home.other);
  run.bracket(bytes, home.stream);
  run.await(run.copy(far, bytes, home.other));
}

} // namespace

std::vector<Chapter> chapters() {
  return {{"first use", first_use, true},
          {"first use, by a batch", first_use_by_a_batch, true},
          {"lifetimes", lifetimes},
          {"one context, blocking", one_context<Mode::blocking>},
          {"one context, queued", one_context<Mode::queued>},
          {"one context, held back", one_context<Mode::held_back>},
          {"two contexts, blocking", two_contexts<Mode::blocking>},
          {"two contexts, queued", two_contexts<Mode::queued>},
          {"two contexts, held back", two_contexts<Mode::held_back>},
          {"rows and pieces, queued", rows_and_pieces<Mode::queued>},
          {"rows and pieces, held back", rows_and_pieces<Mode::held_back>},
          {"small pageable copies", small_pageable_copies},
          {"waits on the device", waits_on_the_device},
          {"a read-only pin", read_only_pin},
          {"fills, queued", fills<Mode::queued>},
          {"fills, held back", fills<Mode::held_back>},
          {"events and functions, queued", events_and_functions<Mode::queued>},
          {"events and functions, held back", events_and_functions<Mode::held_back>},
          {"adoption, queued", adoption<Mode::queued>},
          {"adoption, held back", adoption<Mode::held_back>}};
}

std::vector<Chapter> kernel_chapters(const Cast &cast) {
  std::vector<Chapter> all = {{"kernel lifetimes", kernel_lifetimes},
                              {"launches, queued", launches<Mode::queued>},
                              {"launches, held back", launches<Mode::held_back>},
                              {"failing launches, queued", failing_launches<Mode::queued>},
                              {"failing launches, held back", failing_launches<Mode::held_back>}};
  if (driver_of(cast.home) == "opencl")
    all.insert(all.end(), {{"native OpenCL, queued", native_opencl<Mode::queued>},
                           {"native OpenCL, held back", native_opencl<Mode::held_back>}});
  return all;
}

std::vector<Chapter> built_in_chapters(const Cast &cast) {
  std::vector<Chapter> all = {{"arrays, queued", arrays<Mode::queued>},
                              {"arrays, held back", arrays<Mode::held_back>},
                              {"batches, queued", batches<Mode::queued>},
                              {"batches, held back", batches<Mode::held_back>},
                              {"indexed in one context, queued", indexed_in_one_context<Mode::queued>},
                              {"indexed in one context, held back", indexed_in_one_context<Mode::held_back>},
                              {"indexed between contexts", indexed_between_contexts},
                              {"in place, queued", in_place<Mode::queued>},
                              {"in place, held back", in_place<Mode::held_back>}};
  if (driver_of(cast.home) == "cuda")
    all.insert(all.end(), {{"large pages, queued", large_pages<Mode::queued>},
                           {"large pages, held back", large_pages<Mode::held_back>},
                           {"the application's pin", applications_pin}});
  return all;
}

std::vector<Chapter> cache_chapters() {
  return {{"a kernel from the cache", cached_kernel, true},
          {"a kernel that is compiled", uncached_kernel, true}};
}

} // namespace ferry::test
