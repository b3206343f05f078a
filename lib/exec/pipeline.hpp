// Copies in chunks through the staging ring, the read of one overlapped with the write of the last.
#pragma once

#include "exec/staging.hpp"
#include "plan/route.hpp"

namespace ferry {

/// What a staged copy carries. Each chunk is read into a slot and later written from it, both in order.
class ChunkSource {
public:
  /// A chunk's place in the ring. `queue` is null for an end that the CPU reads or writes.
  struct Slot {
    size_t index;
    std::byte *bytes;
    driver::Queue *queue;
  };

  [[nodiscard]] virtual bool all_read() const noexcept = 0;
  /// Cuts the next chunk, and reads it or queues that.
  virtual void read(const Slot &slot) = 0;
  virtual void write(const Slot &slot) = 0;

protected:
  ~ChunkSource() = default;
};

/// Blocks until all of it is there. A context is null for an end that the CPU reads or writes.
void carry(ChunkSource &chunks, Context *dst, Context *src);

/// Blocks until it has finished, and behaves like memmove. Sets `started` once `dst` may have changed.
void copy_staged(const Endpoint &dst, const Endpoint &src, size_t size, bool &started);

} // namespace ferry
