// The C that runs blocks of a portable kernel on one thread of the host.
#pragma once

#include "dialect/program.hpp"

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

/// It follows a text that has the kernel `entry`, and its parameters' types as ferry_type_0 and on.
std::string runner(std::string_view entry, size_t parameter_count, const dialect::Uses &uses);

} // namespace ferry::host_source
