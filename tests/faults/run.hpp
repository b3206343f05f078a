// One run of a chapter: the library's calls, each judged, beside a model of the bytes that they leave.
//
// The model is plain. A call that is accepted happens, and one that is not changes nothing. Bytes that a
// later failure kept from arriving must be poisoned, so any read that succeeds must agree with the model.
#pragma once

#include "application.hpp"
#include "judge.hpp"
#include "support/arrays.hpp"
#include "support/kernels.hpp"
#include "support/scratch_file.hpp"

#include <atomic>
#include <deque>
#include <set>

namespace ferry::test {

/// A context with two streams.
struct Party {
  std::string device;
  Ctx ctx;
  Stream stream = {}, other = {};
};

/// One of those in kernels.hpp.
struct Launcher {
  Kernel handle;
  uint32_t shared_bytes;
  /// False on a mock that takes launches and runs no code. Their outputs then stay as they were.
  bool executes;
};

struct Tracked;

struct Region {
  Tracked *buffer;
  size_t offset;
  size_t size;

  Region first(size_t bytes) const { return {buffer, offset, bytes}; }
  ferry_buffer *handle() const;
  ferry_arg argument(ferry_access access) const;
  uint8_t *expected() const;
};

/// A buffer and what it should hold. Each write gets a region of its own, so none hides another's mistake.
struct Tracked {
  /// The room after each region: for an overlapping copy, and to show a write that goes too far.
  static constexpr size_t slack = 101;
  static constexpr size_t file_margin = 8 * KiB;

  Buffer handle;
  Bytes expected;
  std::vector<Region> regions = {};
  const ScratchFile *file = nullptr; ///< The one that it wraps, from `file_margin` on.

  size_t used() const { return regions.empty() ? 0 : regions.back().offset + regions.back().size; }
  Region next(size_t size);
};

/// Ends a chapter that needs a handle from a context that is lost, or from a driver that failed to load.
struct CannotGoOn {};

/// A null stream asks for the blocking form of a call.
class Run {
public:
  static constexpr size_t buffer_size = 24 * KiB;

  /// The routes of the copies are added to `routes`, unless it is null.
  Run(const Fault &fault, uint64_t nth, std::set<std::string> *routes) : judge(fault, nth), routes_(routes) {}

  Party &party(const std::string &device, uint32_t flags = FERRY_CTX_PRIVATE);
  Tracked &alloc(const Party &party, uint32_t flags = 0, ferry_stream *stream = nullptr,
                 size_t size = buffer_size);
  Tracked &wrap(const Party &party, uint32_t flags = 0);
  /// Read-only. The region must not be written afterwards, since the model copies its bytes.
  Region view(Region region);
  Region transfer(const Party &to, Region src, ferry_stream *stream);
  ferry_event *record(ferry_stream *stream, uint32_t flags = 0);
  Launcher &kernel(const Party &party, const ferry_kernel_source &source);

  /// A buffer of a new file, which has only `length` of those bytes until the wrap extends it.
  Tracked &file(const Party &party, size_t size = buffer_size, size_t length = buffer_size,
                int open_flags = 0);
  /// As view(), by way of another descriptor of the region's file.
  Region wrap_again(const Party &party, Region region);
  /// Through a view of just that region.
  void flush(Region bytes, ferry_stream *stream);
  /// For the destinations of operations that do not depend on each other. A file's failure must poison the
  /// whole of one, and nothing else.
  void expect_one_to_fail(std::vector<Region> destinations) { destinations_ = std::move(destinations); }

  /// Has the application make a context and memory for the next three. Call it before arming.
  void prepare_application(const std::string &device);
  /// Where the vendor has streams, `other` is the default stream's own, adopted. On the host it is any party.
  Party &adopt_party(const std::string &device);
  /// Zeroed.
  Tracked &adopt_memory(const Party &party);
  /// A plain wrap of the host memory that the application has pinned.
  Tracked &wrap_applications_pin(const Party &party);
  /// As view(), by way of the native handle of the region's buffer.
  Region adopt_again(Region region);
  /// Foreign work that leaves the bytes as they are. Nothing may be holding them.
  void bracket(Region bytes, ferry_stream *stream);
  /// Waits for the region's event.
  void await(Region bytes);

  Region write(Tracked &dst, size_t size, ferry_stream *stream);
  void read(Region src, ferry_stream *stream);
  Region copy(Tracked &dst, Region src, ferry_stream *stream);
  Region copy(Region dst, Region src, ferry_stream *stream);
  /// Copies a region onto most of itself.
  Region shift(Region src, ferry_stream *stream);
  /// The arrays are measured from the start of their regions. Returns the span of `to`.
  Region copy_array(Tracked &dst, const Array &to, Region src, const Array &from, ferry_stream *stream);
  Region copy_array(Region dst, Array to, Region src, Array from, ferry_stream *stream);
  /// Both arrays are in C order, and their first axis has the pages. An empty list of positions is NULL.
  Region copy_pages(Region dst, const Array &to, const Shape &dst_pages, Region src, const Array &from,
                    const Shape &src_pages, ferry_stream *stream);
  /// A batch that copies the region in that many pieces, and reverses their order. If it `chains`, a last
  /// entry copies the first piece that it wrote over the second.
  Region scatter(Tracked &dst, Region src, size_t pieces, ferry_stream *stream, bool chains = false);
  Region fill(Tracked &dst, size_t size, size_t pattern_size, ferry_stream *stream);
  /// Copies in a host function. Both buffers have host pointers.
  Region copy_by_function(Tracked &dst, Region src, ferry_stream *stream);
  /// Reads a region through its host pointer.
  void load(Region src);

  Region launch(const Launcher &kernel, Tracked &dst, Region src, ferry_stream *stream);
  /// With the same bytes as input and output.
  Region launch_in_place(const Launcher &kernel, Region bytes, ferry_stream *stream);
  /// From and to memory that no buffer covers, as FERRY_ARG_HOST.
  void launch_on_host_memory(const Launcher &kernel, size_t size, ferry_stream *stream);
  /// Makes the kernel call ferry_fail(), lets go, checks that the failure is reported, and releases `dst`.
  void launch_to_fail(const Launcher &kernel, Tracked &dst, Region src, ferry_stream *stream);

  /// Keeps the stream's later work in the library until let_go().
  void hold(ferry_stream *stream);
  void let_go();
  void sync(ferry_stream *stream);

  /// Checks the bytes, that the library has recovered, and that releasing everything leaves nothing behind.
  /// Returns whether the failure happened.
  bool finish();

  Judge judge;

private:
  struct RawRead {
    ferry_stream *stream;
    const uint8_t *actual;
    Bytes expected;
  };
  struct Function {
    std::function<void()> body;
    std::atomic<int> calls_owed = 0;
  };

  template <class Owner>
  Owner make(const char *call, auto function, auto... arguments);
  /// Tracks a new buffer that holds the bytes of `source`.
  Region adopt(Buffer handle, Region source);
  Tracked &wrap(const Party &party, std::span<uint8_t> memory, uint32_t flags);
  uint8_t *address_of(Region region);
  void note_route(Region dst, Region src);
  bool launch(const Launcher &kernel, ferry_arg dst, ferry_arg src, uint32_t failure, ferry_stream *stream);
  Region launch(const Launcher &kernel, Region dst, Region src, ferry_stream *stream);
  bool call(ferry_stream *stream, std::function<void()> body, const std::vector<ferry_arg> &args);
  Bytes &fresh_bytes(size_t size);
  void check_bytes(Tracked &buffer);
  void check_poison();
  void check_recovery(const Party &party);
  void release_all();
  void check_leaks(uint64_t applications, bool may_have_struck) const;

  std::set<std::string> *routes_;
  const uint64_t objects_before_ = vendor_objects();
  Belongings application_;
  uint64_t application_objects_ = 0;
  std::atomic<bool> gate_is_open_ = false;
  std::atomic<int> releases_owed_ = 0;
  std::deque<Bytes> host_memory_;
  std::deque<ScratchFile> files_;
  std::vector<Region> destinations_;
  std::deque<RawRead> raw_reads_;
  std::deque<Function> functions_;
  std::deque<Party> parties_;
  std::deque<Tracked> buffers_;
  std::deque<Event> events_;
  std::deque<Launcher> kernels_;
};

} // namespace ferry::test
