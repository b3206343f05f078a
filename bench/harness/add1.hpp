// The kernel add1 over all the words of gpuferry's rig and of a baseline's.
#pragma once

#include "harness/side_by_side.hpp"

#include <cstring>

namespace cli::bench {

// Unsigned, since the data is noise and may overflow.
using Word = uint32_t;

struct Add1 : SideBySide {
  /// A run is to add `added` to each word, and leave that in the destination.
  Add1(const Device &device, std::unique_ptr<RawDevice> baseline, size_t words, size_t added)
      : SideBySide(device, std::move(baseline), words * sizeof(Word)), count(words), expected(words) {
    ferry().load_kernels();
    grid = ferry().add1_grid(count);
    if (raw.device().traits().launch)
      raw.device().load_kernels();
    std::memcpy(expected.data(), ours.data().data(), ours.data().size());
    for (Word &word : expected)
      word += static_cast<Word>(added);
  }

  /// Steps go back and forth, so an odd number of them ends in the destination. Returns what it writes.
  RawDevice::Memory step(const Rig &rig, size_t number) const {
    const std::array buffers{rig.src, rig.dst};
    rig.device().add1(buffers[1 - number % 2], buffers[number % 2], count, grid);
    return buffers[1 - number % 2];
  }

  /// Each run starts with the rig's data in its source.
  Contender contender(Rig &rig, std::function<void()> run) const {
    Contender made = rig.producing(
        std::move(run), {reinterpret_cast<const uint8_t *>(expected.data()), count * sizeof(Word)});
    made.prepare = [&rig] { rig.load_source(); };
    return made;
  }

  /// `run` takes either rig.
  Comparison compare_runs(const auto &run, int repetitions) {
    return compare_each([&](Rig &rig) { return contender(rig, [&] { run(rig); }); }, repetitions);
  }

  const uint64_t count;
  ferry_grid grid{};
  std::vector<Word> expected;
};

} // namespace cli::bench
