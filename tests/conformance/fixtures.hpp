// What several topics of the conformance suite need.
#pragma once

#include "support/gate.hpp"
#include "support/rig.hpp"

#include <array>
#include <atomic>

namespace ferry::test {

/// The kinds of memory that a buffer can be.
enum class Kind { device, pinned, wrapped, pinned_wrap };
inline constexpr std::array all_kinds{Kind::device, Kind::pinned, Kind::wrapped, Kind::pinned_wrap};
std::ostream &operator<<(std::ostream &out, Kind kind);

/// A buffer that holds `contents`. A wrap owns its memory, which starts at an odd address.
Buffer make_buffer(ferry_ctx *ctx, Kind kind, const Bytes &contents);

/// The kinds that have a host pointer on `device`.
std::vector<Kind> addressable_kinds(const std::string &device);

/// Calls `body(dst, src)` with contexts of every ordered pair of devices, and with one context of each device
/// twice. They are made once, since each has to load the library's kernels.
void for_each_context_pair(const std::function<void(ferry_ctx *, ferry_ctx *)> &body);

/// More than two of the largest staging chunks, and a multiple of nothing.
constexpr size_t large_size = 17 * MiB + 13;

/// Whether the device allows a buffer of `size` bytes. If not, it says that the test is skipped there.
bool has_room(ferry_ctx *ctx, size_t size);

/// How long work that ought to be held is given to run anyway. A slow machine can only make a test that
/// uses it miss a fault; it cannot make it fail.
constexpr std::chrono::nanoseconds glance = std::chrono::milliseconds(2);

/// Whether the work queued on `stream` is still unfinished after a glance.
bool is_held(ferry_stream *stream);

/// Makes a blocking call on a new thread, and opens `gate` after a glance. True if the call had not
/// returned by then. Throws if it fails.
bool waits_for(Gate &gate, const std::function<ferry_status()> &blocking_call);

/// The status that tests make work fail with. No call here returns it of its own accord.
constexpr ferry_status planted = FERRY_ERR_DRIVER;

/// Queues a host function that returns `status`, and so poisons the outputs among `args`.
void queue_failure(ferry_stream *stream, const std::vector<ferry_arg> &args = {},
                   ferry_status status = planted);

/// Queues a host function that adds one to each of those bytes, which must have a host pointer.
void queue_increment(ferry_stream *stream, ferry_buffer *buffer, size_t offset, size_t size);

/// Host memory that counts the calls of its release function. It waits for them before it goes, so
/// declare it before the buffers.
class Loan {
public:
  explicit Loan(Bytes contents) : bytes(std::move(contents)) {}
  ~Loan();

  ferry_status try_wrap(ferry_ctx *ctx, uint32_t flags, size_t offset, size_t size, ferry_buffer **out);
  Buffer wrap(ferry_ctx *ctx, uint32_t flags = 0);

  /// Waits until every wrap has been given back. False if one is not, or is given back twice.
  bool comes_back() const;

  Bytes bytes;
  std::atomic<int> releases = 0;

private:
  int wraps_ = 0;
};

} // namespace ferry::test
