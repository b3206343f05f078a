// Copies in chunks through the staging ring, the read of one overlapped with the write of the last.
#pragma once

#include "exec/engine.hpp"
#include "exec/staging.hpp"
#include "os/workers.hpp"

namespace ferry {

/// Cuts a staged copy into chunks. Each is read into a slot and later written from it, both in order.
class ChunkSource {
public:
  /// A chunk's place in the ring. `queue` is null for an end that the CPU reads or writes.
  struct Slot {
    size_t index;
    std::byte *bytes;
    driver::Queue *queue;
  };

  ChunkSource(Engine *to, Engine *from) noexcept : dst(to), src(from) {}
  virtual ~ChunkSource() = default;

  /// Once this has returned true, read() must follow.
  virtual bool has_next() noexcept = 0;
  /// Whether the transfer could be left here, and its rest be done by another.
  [[nodiscard]] virtual bool may_pause() const noexcept { return true; }
  /// Cuts the next chunk, and reads it or queues that.
  virtual void read(const Slot &slot) = 0;
  virtual void write(const Slot &slot) = 0;

  Engine *const dst; ///< Null for an end that the CPU reads or writes.
  Engine *const src;
};

/// Tells the threads of one transfer, all alike, that other jobs are waiting for a thread.
class Yield {
public:
  /// With no `workers`, the transfer never yields.
  explicit Yield(Workers *workers = nullptr) noexcept : workers_(workers) {}

  [[nodiscard]] bool possible() const noexcept { return workers_ != nullptr; }
  bool requested() noexcept {
    if (workers_ && workers_->has_backlog())
      requested_ = true;
    return requested_;
  }

private:
  Workers *const workers_;
  std::atomic<bool> requested_{false};
};

/// Blocks until all the chunks of a transfer of `bytes` have been written, and returns true; or until it
/// has yielded, with no chunk half done.
bool run_pipeline(ChunkSource &chunks, size_t bytes, Yield &yield);

/// The same for a flat copy, which behaves like memmove. It goes on from `done` bytes, and updates that. Sets
/// `started` once `dst` may have changed.
bool copy_staged(const driver::Address &dst, const driver::Address &src, size_t size, size_t &done,
                 Yield &yield, bool &started);

} // namespace ferry
