// Says who is to run an operation's commands, and runs them.
#pragma once

#include "exec/command.hpp"
#include "exec/host_view.hpp"

namespace ferry {

enum class Runner : uint8_t {
  queue,        ///< The stream's own queue takes every command.
  caller,       ///< The CPU needs less time for it than waking a thread would take.
  small_copier, ///< The rest name the threads that run it, with borrowed queues.
  copier,
  launcher,
  dispatcher, ///< User code.
  foreign     ///< Another library's work, which has no commands.
};

/// The sum of their bytes, or unknown_length.
inline size_t length_of(Commands commands) noexcept {
  size_t sum = 0;
  for (const Command &command : commands)
    if (__builtin_add_overflow(sum, command.bytes, &sum))
      return unknown_length;
  return sum;
}

/// `stream` is the engine of the stream's queue, if there is one to use.
Runner runner_for(Commands commands, const Engine *stream) noexcept;

/// Whether they call any driver but the host's.
bool needs_vendor(Commands commands) noexcept;

// These give a command to a queue of its engine. They set `started` if the vendor holds part of it when they
// fail; any other failure has changed nothing.
void submit(const Command &command, driver::Queue &queue, bool &started);
inline void submit(const Copy &copy, size_t bytes, driver::Queue &queue, bool &) {
  queue.copy(driver::Address(copy.dst), driver::Address(copy.src), bytes); // See Lane::submit_at_once().
}
inline void submit(const Launch &launch, size_t, driver::Queue &queue, bool &) {
  queue.launch(*launch.function, launch.grid, launch.arguments);
}
void submit(const Strided &copy, size_t, driver::Queue &queue, bool &started);

/// One run of an operation's commands outside any stream's queue.
class Execution {
public:
  /// Blocks until they have finished, and returns true. If jobs are waiting for a thread of `yield_to`, it
  /// may instead stop between two chunks of a long copy and return false; call it again to go on.
  bool resume(Commands commands, Workers *yield_to);

  bool started = false; ///< Whether any output may have changed.

private:
  class Queues;

  bool run(const Command &command, Queues &queues, Yield &yield);
  bool run_in_slices(const Copy &copy, size_t size, Engine *engine, Queues &queues, Yield &yield);
  void start_on_cpu(const Command &command, bool staged);
  void start_on_cpu(Strided copy, const PageList *pages, bool staged);
  void start_on_cpu(const Batch &batch, size_t bytes, bool staged);

  size_t next_ = 0;
  size_t done_ = 0; // Bytes of that command, if it is a flat copy.
  int32_t error_word_ = 0;
  std::shared_ptr<std::byte> temporary_;
  std::optional<HostView> view_;
  std::unique_ptr<ChunkSource> chunks_;
};

} // namespace ferry
