// What programs on a GPU do most: short steps that each depend on the last. Only CUDA has baselines for
// these.
#include "common/pattern.hpp"
#include "harness/add1.hpp"
#include "harness/cases.hpp"

#include <algorithm>

namespace cli::bench {
namespace {

constexpr size_t chain_words = 256;

/// A step takes longer than a call. The number is odd, as Add1::step() needs.
size_t steps_in(const Settings &settings) { return settings.calls / 5 | 1; }

Result cost_of_step(const char *name, size_t steps, const Comparison &seconds) {
  return cost(name, "the same loop, raw", steps, seconds, &Timing::finished, std::nullopt);
}

} // namespace

// Each step writes bytes of its own, and adds them to a total twice, so that the check sees any that were
// dropped or came late.
Results write_and_launch(const Device &device, const Settings &settings) {
  if (!is_cuda(device))
    return {};
  constexpr uint32_t threads = small_size / sizeof(Word);
  constexpr std::array<uint8_t, small_size> zeros{};
  const size_t steps = steps_in(settings);
  std::vector<uint8_t> pageable(steps * small_size);
  SideBySide rigs(device, open_raw(device), small_size);
  rigs.ours.device().load_kernels();
  rigs.raw.device().load_kernels();

  fill_with_noise(pageable);
  const std::span<uint8_t> pinned = rigs.ferry().allocate_pinned(pageable.size());
  std::ranges::copy(pageable, pinned.begin());
  std::array<Word, threads> totals{}, input{};
  for (size_t step = 0; step < steps; ++step) {
    std::memcpy(input.data(), &pageable[step * small_size], small_size);
    for (size_t index = 0; index < threads; ++index)
      totals[index] += 2 * input[index];
  }

  const auto measure = [&](const char *name, std::span<const uint8_t> inputs) {
    const auto contender = [&](Rig &rig) {
      const auto run = [&] {
        for (size_t at = 0; at < inputs.size(); at += small_size) {
          rig.device().write_async(rig.src, 0, inputs.subspan(at, small_size));
          rig.device().accumulate(rig.dst, rig.src, rig.src, threads);
        }
      };
      Contender made = rig.producing(run, {reinterpret_cast<const uint8_t *>(totals.data()), small_size});
      made.prepare = [&] { rig.device().write(rig.dst, 0, zeros); };
      return made;
    };
    return cost_of_step(name, steps, rigs.compare_each(contender, settings.repetitions));
  };
  return {measure("64 B pageable write and launch", pageable),
          measure("64 B pinned write and launch", pinned)};
}

Results chain_of_launches(const Device &device, const Settings &settings) {
  if (!is_cuda(device))
    return {};
  const size_t steps = steps_in(settings);
  Add1 add1(device, open_raw(device), chain_words, steps);
  const auto run = [&](const Rig &rig) {
    for (size_t number = 0; number < steps; ++number)
      add1.step(rig, number);
  };
  return {cost_of_step("chain of short launches", steps, add1.compare_runs(run, settings.repetitions))};
}

// As a solver reads its residual. Every value that comes back is checked.
Results read_after_kernel(const Device &device, const Settings &settings) {
  if (!is_cuda(device))
    return {};
  const size_t steps = steps_in(settings);
  Add1 add1(device, open_raw(device), chain_words, steps);
  const auto run = [&](const Rig &rig) {
    Word expected = 0, got = 0;
    std::memcpy(&expected, rig.data().data(), sizeof expected);
    const std::span bytes(reinterpret_cast<uint8_t *>(&got), sizeof got);
    for (size_t number = 0; number < steps; ++number) {
      rig.device().read(bytes, add1.step(rig, number), 0);
      if (got != ++expected)
        require_same_bytes(bytes, {reinterpret_cast<const uint8_t *>(&expected), sizeof expected}, rig.name);
    }
  };
  return {cost_of_step("launch and 4 B read", steps, add1.compare_runs(run, settings.repetitions))};
}

} // namespace cli::bench
