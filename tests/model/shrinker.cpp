#include "model/shrinker.hpp"

#include <algorithm>
#include <chrono>

namespace ferry::test::model {
namespace {

using Clock = std::chrono::steady_clock;

/// After this long, the best so far will do.
constexpr std::chrono::seconds budget{20};
/// Long enough for work that does not wait to get ahead on a busy machine, which makes failures repeat.
constexpr uint32_t pause_us = 1000;

class Shrinker {
public:
  Shrinker(Failing failing, const Trial &trial) : best_(std::move(failing)), trial_(trial) {}

  Failing shrink() {
    for (size_t before = SIZE_MAX; size() < before;) {
      before = size();
      use_one_thread();
      for (size_t count = (size() + 1) / 2; count != 0; count /= 2)
        remove_runs_of(count);
    }
    empty_arguments();
    return std::move(best_);
  }

private:
  [[nodiscard]] size_t size() const { return best_.plan.program.steps.size(); }

  void use_one_thread() {
    Program candidate = best_.plan.program;
    for (Step &step : candidate.steps)
      step.caller = {};
    try_out(std::move(candidate));
  }

  // From the end, since taking a step out also takes out later ones that need it.
  void remove_runs_of(size_t count) {
    for (size_t end = size(); end != 0; end = std::min(size(), end - std::min(count, end))) {
      Program candidate = best_.plan.program;
      const auto last = candidate.steps.begin() + static_cast<ptrdiff_t>(end);
      candidate.steps.erase(last - static_cast<ptrdiff_t>(std::min(count, end)), last);
      try_out(std::move(candidate));
    }
  }

  void empty_arguments() {
    for (size_t index = 0; index < size(); ++index) {
      for (size_t which = 0; which < Launch().memory.size() && index < size(); ++which) {
        Program candidate = best_.plan.program;
        if (auto *launch = std::get_if<Launch>(&candidate.steps[index].operation)) {
          launch->memory[which] = {{}, true};
          try_out(std::move(candidate));
        }
      }
    }
  }

  // A program that failed only by luck would be a dead end, so it has to fail three times running.
  void try_out(Program candidate) {
    if (Clock::now() > deadline_)
      return;
    candidate.pause_us = pause_us;
    Failing next{plan(candidate), {}};
    for (int repeat = 0; repeat < 3; ++repeat)
      if (next.mismatch = trial_(next.plan); next.mismatch.empty())
        return;
    best_ = std::move(next);
  }

  Failing best_;
  const Trial &trial_;
  const Clock::time_point deadline_ = Clock::now() + budget;
};

} // namespace

Failing shrink(Failing failing, const Trial &trial) { return Shrinker(std::move(failing), trial).shrink(); }

} // namespace ferry::test::model
