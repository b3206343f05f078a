// The memory of the scale cases: buffers made of equal slots, and copies from one slot to another.
#pragma once

#include "common/library.hpp"

#include <cstdint>
#include <functional>

namespace cli::bench {

struct Slot {
  size_t buffer, index;
};

struct SlotCopy {
  Slot to, from;
  size_t stream = 0;
};

/// Copies in a pattern, and what they need.
struct Workload {
  size_t buffers = 1, slots_per_buffer = 1, slot_size = 16, streams = 1;
  size_t copies = 0;
  std::function<SlotCopy(size_t number)> copy;
};

/// A workload's buffers and streams, in a context of their own.
class Slots {
public:
  Slots(const Device &device, Workload work);

  /// Gives every slot its first contents.
  void load() const;

  /// Queues the copies with numbers from `first` up to `end`.
  void queue(size_t first, size_t end) const;
  void queue_all() const { queue(0, workload.copies); }
  void sync() const;

  /// Throws unless the slots hold what all the copies make of their first contents.
  void check() const;

  const Workload workload;
  const Context context;
  std::vector<Buffer> buffers;
  std::vector<Stream> streams;

private:
  size_t buffer_size() const { return workload.slots_per_buffer * workload.slot_size; }

  std::vector<uint8_t> first_contents_; ///< Of one buffer after the other.
};

} // namespace cli::bench
