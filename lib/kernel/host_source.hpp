// Turns a portable kernel into C that runs blocks of it on one thread of the host.
#pragma once

#include <cstdint>
#include <string>

namespace ferry::host_source {

/// What the C exports, as `ferry_module`.
struct Module {
  struct Job {
    uint64_t blocks[3];
    uint64_t threads[3];
    const void *const *arguments; ///< Where each one's value is, at any alignment.
  };
  struct Parameter {
    uint32_t size;
    uint32_t is_pointer;
  };

  /// Runs the blocks [first, end), numbered along x first. With barriers, `stacks` has stack_bytes for
  /// each thread of a block.
  void (*run)(const Job *job, uint64_t first, uint64_t end, void *stacks);
  uint64_t stack_bytes; ///< 0 if it has no barriers.
  uint64_t parameter_count;
  const Parameter *parameters;
};

struct Wrapped {
  std::string text;
  bool has_entry = false; ///< If not, the text only shows whether the source compiles.
  std::string kernels;    ///< Their names, for a message.
};
/// `preprocessed` is the source with its prelude, from the C preprocessor.
Wrapped wrap(std::string_view preprocessed, std::string_view entry);

/// The text that wrap() adds, for cache keys.
std::string fixed_text();

} // namespace ferry::host_source
