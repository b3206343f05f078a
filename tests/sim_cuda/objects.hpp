// Contexts, streams, events and queued work.
#pragma once

#include "launch.hpp"

#include <cuda.h>

#include <chrono>
#include <deque>
#include <memory>
#include <optional>
#include <set>
#include <thread>

namespace sim {

using Clock = std::chrono::steady_clock;

struct Context {
  CUcontext handle = nullptr;
  CUdevice device = 0;
  bool primary = false;
  unsigned retains = 0;          // Of a primary context.
  CUresult error = CUDA_SUCCESS; // Sticky.
  std::set<CUcontext> peers;     // Whose memory this one may address.
};

struct Stream;

// The end of the first `position` pieces of work on a stream. Without a stream, it is always reached.
struct Point {
  std::shared_ptr<Stream> stream;
  uint64_t position = 0;

  bool reached() const;
};

// One side of a copy. Pageable memory has no block.
struct Region {
  std::shared_ptr<Block> block;
  uintptr_t address = 0;
  size_t row_pitch = 0; // These two are for a 3D copy.
  size_t slice_pitch = 0;
};

struct Work {
  enum class Kind { copy, lost_copy, fill, launch, record, wait };

  Kind kind = Kind::copy;
  Region dst{}, src{};
  size_t size = 0;                            // In bytes, or a launch's blocks.
  size_t width = 0;                           // Of a 3D copy's rows.
  size_t rows = 0;                            // In each of its slices.
  uint32_t pattern = 0;                       // Of a fill, repeated to 32 bits.
  Point after{};                              // Of a wait.
  std::shared_ptr<Clock::time_point> stamp{}; // Of a record that takes the time.
  std::unique_ptr<Launch> launch{};
  const uint32_t *awaited_word = nullptr; // Of a wait for a value in pinned memory.
  uint32_t awaited_value = 0;

  // The engine's own.
  Clock::time_point due{};
  std::optional<Clock::time_point> booked{}; // The start of a throttled copy's turn.
  size_t moved = 0;
  bool backwards = false;
  bool held = false;

  // A launch counts as one.
  bool is_transfer() const { return kind != Kind::record && kind != Kind::wait; }
};

struct Capture {
  CUstreamCaptureMode mode;
  std::thread::id thread;
  size_t nodes = 0;
};

struct Stream {
  std::shared_ptr<Context> context;
  CUcontext green = nullptr; // The green context that made it, if one did.
  bool blocking = false;     // It and the legacy stream wait for each other.
  bool applications = false; // See control.h.
  std::optional<Capture> capture;
  std::deque<Work> queue;
  uint64_t finished = 0;
  uint64_t wanted = 0;           // Someone waits or polls for this position.
  uint64_t wake_at = UINT64_MAX; // The first position that a thread sleeps for.
  Clock::duration lag{};         // How long its work lies queued if nobody wants it.

  uint64_t end() const { return finished + queue.size(); }
};

inline bool Point::reached() const { return !stream || stream->finished >= position; }

struct Event {
  std::shared_ptr<Context> context;
  bool timing = false;
  Point point{};
  std::shared_ptr<Clock::time_point> stamp{};
};

} // namespace sim
