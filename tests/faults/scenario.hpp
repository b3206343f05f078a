// The scenario that the sweeps run: every route and every feature, on three devices.
//
// A sweep runs it once for each call that it makes, so its cost grows with the square of its length. That
// is why it comes in chapters, which are swept one by one.
#pragma once

#include "run.hpp"

namespace ferry::test {

struct Cast {
  std::string home;    ///< Where most of the work is.
  std::string peer;    ///< Of the same driver.
  std::string foreign; ///< Of another driver.
};

struct Chapter {
  const char *name;
  /// Arms the run's judge once it has made what other chapters have swept the making of.
  void (*play)(Run &run, const Cast &cast);
  /// Each run needs a process in which the library has not been used.
  bool first_use = false;
  uint64_t stride = 1; ///< As a fault's, for a chapter that is too long to sweep whole.
};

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

/// Those about first use come first.
std::vector<Chapter> chapters();
/// Those that need the home device's compiler, or what that has left in the cache.
std::vector<Chapter> kernel_chapters(const Cast &cast);
/// Those that may use the library's own kernels, so the home device has to execute code.
std::vector<Chapter> built_in_chapters(const Cast &cast);
/// Unless chapters are `chosen` by name, only the two that every sweep takes.
std::vector<Chapter> file_chapters(const Cast &cast, std::string_view chosen);
/// Making a kernel in a new process, with and without its code in the cache. Each run may start a compiler.
std::vector<Chapter> cache_chapters();

} // namespace ferry::test
