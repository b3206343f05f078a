// The chapters about files.
#include "scenario.hpp"

namespace ferry::test {
namespace {

/// Files are wrapped and extended, and their buffers released while work is still to use them.
void file_lifetimes(Run &run, const Cast &cast) {
  const Party &home = run.party(cast.home);
  const Party &foreign = run.party(cast.foreign);
  Tracked &pageable = run.wrap(home);
  run.judge.arm();

  Tracked &file = run.file(home, Run::buffer_size, Run::buffer_size / 2);
  run.hold(home.stream);
  const Region again = run.wrap_again(foreign, run.copy(file, pageable.next(small), home.stream));
  run.flush(file.regions.back(), home.other);
  file.handle.reset();
  run.copy(run.file(foreign, Run::buffer_size, 0), again, foreign.stream);
  again.buffer->handle.reset();
}

/// Each step reads what the last one wrote, so a failure must travel down the line.
template <Mode mode>
void file_relay(Run &run, const Cast &cast) {
  const Party &home = run.party(cast.home);
  Tracked &memory = run.alloc(home);
  Tracked &second = run.alloc(home);
  Tracked &file = run.file(home);
  Tracked &other_file = run.file(run.party(cast.foreign));
  Region bytes = run.write(memory, large, nullptr);
  start<mode>(run, home);

  bytes = run.copy(file, bytes, home.stream);
  run.flush(bytes, home.other);
  bytes = run.copy(other_file, run.shift(bytes, home.other).first(small), home.stream);
  run.read(run.copy(second, bytes, home.other), home.stream);
}

template <Mode mode>
void file_ends(Run &run, const Cast &cast) {
  const Party &home = run.party(cast.home);
  constexpr size_t size = 3 * Run::buffer_size;
  Tracked &memory = run.alloc(home, 0, nullptr, size);
  Tracked &pinned = run.alloc(home, FERRY_BUFFER_PINNED);
  Tracked &pageable = run.wrap(home);
  Tracked &file = run.file(home, size, size);
  const Region saved = run.write(memory, large, nullptr), stored = file.next(large);
  ferry_stream *stream = on<mode>(home.stream);
  ferry_stream *other = on<mode>(home.other);
  start<mode>(run, home);

  run.expect_one_to_fail({run.copy(memory, stored, stream), run.copy(pinned, stored.first(small), other),
                          run.copy(pageable, stored, stream), run.copy(file, saved, other),
                          run.copy(file, pageable.next(small), stream), run.write(file, small, other),
                          run.copy(file, stored, stream)});
}

void file_fills(Run &run, const Cast &cast) {
  const Party &home = run.party(cast.home);
  Tracked &file = run.file(home);
  run.judge.arm();
  run.expect_one_to_fail({run.fill(file, large - 1, 16, home.stream), run.fill(file, small, 1, home.other)});
}

/// A flush that fails poisons nothing, but no other may claim that the bytes are safe until they are
/// rewritten.
void file_flushes(Run &run, const Cast &cast) {
  const Party &home = run.party(cast.home);
  Tracked &file = run.file(home);
  const Region source = file.next(small), first = run.copy(file, source, nullptr),
               second = run.copy(file, source, nullptr);
  const auto flushes = [&](Region bytes) {
    const size_t failures = run.judge.failures();
    run.flush(bytes, home.stream);
    run.sync(home.stream);
    return run.judge.failures() == failures;
  };
  run.judge.arm();

  if ((flushes(first) && flushes(second)) || run.judge.last_failure() != FERRY_ERR_IO)
    return;
  if (flushes(first) || flushes(second))
    complain("a flush succeeded for bytes that the disk may have lost");
  run.copy(first, source, home.other);
  if (!flushes(first) || flushes(second))
    complain("after a failure, a flush must succeed for just the bytes that have been written again");
}

/// Columns with short gaps and with long ones, a transposition that converts, pages, and a batch.
template <int64_t rows>
void file_arrays(Run &run, const Cast &cast) {
  const Array dense{FERRY_I32, {rows, 80}}, near{FERRY_I32, {rows, 80}, {400, 4}},
      apart{FERRY_I32, {2, 80}, {10 * KiB, 4}}, pair{FERRY_I32, {2, 80}},
      narrow_transposed{FERRY_I16, {rows, 80}, {2, 2 * rows}};
  const size_t size = 2 * apart.end() + 8 * (near.end() + Tracked::slack);
  const Party &home = run.party(cast.home);
  Tracked &memory = run.alloc(home, 0, nullptr, size);
  Tracked &file = run.file(home, size, size);
  const Region saved = run.write(memory, dense.end(), nullptr),
               stored = file.next(std::max(near.end(), apart.end()));
  const Shape ends{rows - 1, 0, 2};
  run.judge.arm();

  run.expect_one_to_fail(
      {run.copy_array(memory, dense, stored, near, home.stream),
       run.copy_array(memory, pair, stored, apart, home.other),
       run.copy_array(memory, narrow_transposed, stored, near, home.stream),
       run.copy_pages(memory.next(dense.end()), dense, ends, stored, dense, {1, 3, 0}, home.other),
       run.scatter(memory, stored.first(dense.end()), 4, home.stream),
       run.copy_array(file, near, saved, dense, home.other),
       run.copy_array(file, narrow_transposed, saved, dense, home.stream),
       run.copy_pages(file.next(dense.end()), dense, ends, saved, dense, {}, home.other),
       run.scatter(file, saved, 4, home.stream), run.copy_array(file, dense, stored, near, home.other)});
}

/// With O_DIRECT, those at the start of a file have whole blocks and a tail, and the others are unaligned.
template <size_t bytes, int open_flags>
void file_stretches(Run &run, const Cast &cast) {
  constexpr size_t size = bytes + Tracked::slack;
  const Party &home = run.party(cast.home);
  Tracked &memory = run.alloc(home, 0, nullptr, 2 * size);
  Tracked &pinned = run.alloc(home, FERRY_BUFFER_PINNED, nullptr, size);
  Tracked &file = run.file(home, 3 * size, size, open_flags);
  Tracked &aligned = run.file(home, size, 0, open_flags);
  const Region saved = run.write(memory, bytes, nullptr), stored = file.next(bytes);
  run.judge.arm();

  run.expect_one_to_fail({run.copy(pinned, stored, home.other), run.copy(memory, stored, home.stream),
                          run.copy(aligned, saved, home.other), run.write(file, bytes, home.stream),
                          run.copy(file, stored, home.other)});
}

} // namespace

std::vector<Chapter> file_chapters(const Cast &cast, std::string_view chosen) {
  std::vector<Chapter> all = {{"files, lifetimes", file_lifetimes},
                              {"files, a relay", file_relay<Mode::queued>}};
  if (chosen.empty())
    return all;
  all.insert(all.end(),
             {{"files, a relay, held back", file_relay<Mode::held_back>},
              {"files, each end, blocking", file_ends<Mode::blocking>},
              {"files, each end, queued", file_ends<Mode::queued>},
              {"files, fills", file_fills},
              {"files, flushes", file_flushes},
              {"files, O_DIRECT", file_stretches<large, O_DIRECT>},
              {"large files, lifetimes", file_lifetimes}, // For the faults that the others do not meet.
              {"large files, flat", file_stretches<5 * MiB + 1, 0>, false, 3},
              {"large files, O_DIRECT", file_stretches<MiB + 1, O_DIRECT>}});
  if (executes_kernels(cast.home))
    all.insert(all.end(),
               {{"file arrays", file_arrays<6>}, {"large files, arrays", file_arrays<1100>, false, 197}});
  return all;
}

} // namespace ferry::test
