// What the entrants are asked to do.
#pragma once

#include "harness/measure.hpp"

#include <array>

namespace cli::bench {

constexpr size_t small_size = 64;

/// Not zero, for which an allocator could leave fresh pages untouched.
inline constexpr uint8_t wiped_byte = 0xEE;

/// `count` operations in a row, each on `size` bytes of its own, so that the check sees one that is dropped.
struct Job {
  enum Kind {
    write,
    read,
    write_pinned,
    read_pinned,
    copy,       ///< Queued, within a context.
    between,    ///< From one context to another.
    chain,      ///< Each copy reads what the last one wrote.
    ping_pong,  ///< The same, on two queues in turn.
    launch,     ///< Each adds to one total.
    allocation, ///< Allocates, fills and releases.
  };

  [[nodiscard]] const char *name() const {
    return std::array{
        "write", "read",      "write, pinned", "read, pinned", "device copy", "between contexts",
        "chain", "ping-pong", "launch",        "allocation"}[kind];
  }
  [[nodiscard]] size_t bytes() const { return size * count; }

  Kind kind;
  size_t size, count;
};

/// An entrant with memory for jobs up to some size.
class Player {
public:
  virtual ~Player() = default;
  /// Throws Unsupported if the entrant has no such call. It is valid until the next is asked for.
  virtual Contender contender(const Job &job) = 0;
};

} // namespace cli::bench
