// A program, as plain data: the calls to make, and the threads that make them.
//
// A new kind of operation is a struct here, a member of Operation, and one function each in
// program.cpp, operations.cpp, generator.cpp and runner.cpp.
#pragma once

#include "support/arrays.hpp"

#include <array>
#include <compare>
#include <iosfwd>
#include <optional>
#include <string>
#include <variant>
#include <vector>

namespace ferry::test::model {

enum class Kind : uint8_t {
  none,
  context,
  stream,
  event,
  gate,
  kernel,
  buffer,
  arena, ///< The caller's memory, which is used through raw pointers and wraps.
  file,  ///< It is used through the buffers that wrap it.
  part   ///< An argument of a task, inside that task. Its number is its index.
};

/// Names an object. Numbers are unique within a program, and stay the same when steps are taken out.
struct Id {
  Kind kind = Kind::none;
  uint32_t number = 0;

  explicit operator bool() const { return kind != Kind::none; }
  bool operator==(const Id &) const = default;
  bool operator<(const Id &other) const { return number < other.number; }
};

/// Bytes of a buffer, an arena, a file or a part.
struct Span {
  Id object;
  size_t offset = 0;
  size_t size = 0;
};

struct Argument {
  Span span;
  ferry_access access = FERRY_IN;

  [[nodiscard]] bool reads() const { return access != FERRY_OUT; }
  [[nodiscard]] bool writes() const { return access != FERRY_IN; }
};

/// Which kernel: on bytes, on aligned 32-bit words, or on bytes and able to call ferry_fail().
enum class Code : uint8_t { bytes, words, fallible };

// In these, `id` is the object that is made, and `seed` stands for the bytes pattern(size, seed).
// Where a call has a blocking form, no `stream` selects that.

struct MakeContext {
  Id id;
  std::string device;
  bool shared;
};
struct MakeStream {
  Id id, context;
  bool is_default;
};
struct MakeMemory {
  Id id;
  size_t size;
  uint32_t seed;
  size_t boundary; ///< Unless it is 0, the offset whose address is a multiple of 2 MiB.
  /// The application's own pin of the pages that have the first `size` bytes.
  struct Pin {
    std::string device;
    size_t size;
    bool portable;
  };
  std::optional<Pin> pin{};
};
struct Alloc {
  Id id, context;
  size_t size;
  uint32_t flags;
  Id stream;
};
struct Wrap {
  Id id, context;
  Span arena;
  uint32_t flags;
  bool has_release_function;
};
/// The `size` bytes of a new file from `start`, which offsets in it are measured from. The file ends after
/// `length` of them, until a wrap extends it.
struct MakeFile {
  Id id;
  uint64_t start;
  size_t size, length;
  uint32_t seed;
  bool on_disk;
};
/// Through a descriptor of its own, which is closed at once.
struct WrapFile {
  Id id, context;
  Span file;
  uint32_t flags;
  bool writable, direct; ///< How the descriptor is opened.
};
struct View {
  Id id;
  Span of;
  uint32_t flags;
};
struct Transfer {
  Id id, context;
  Span src;
  uint32_t flags;
  Id stream;
};
struct MakeKernel {
  Id id, context;
  Code code;
};
struct Release {
  Id object;
  bool awaited = false; ///< If this makes a wrap's release function due, the caller waits for it.
};
struct Trim {
  Id context;
};

/// A host function or a task that uses the memory of a queued Write or Read, and does not declare it. Only
/// the order of streams keeps the two apart.
struct Helper {
  Id stream; ///< With none, there is no helper. If it is another than the copy's, an event orders the two.
  bool is_task = false;
  /// For a Write, in place of that event: the helper's stream goes on to fill the destination.
  bool through_bytes = false;
};
/// From memory that no other step uses.
struct Write {
  Span dst;
  uint32_t seed;
  Id stream;
  Helper producer{}; ///< It stores the bytes, which are wrong until then.
};
/// To memory that no other step uses.
struct Read {
  Span src;
  Id stream;
  Helper consumer{}; ///< What it loads is compared.
};
struct Copy {
  /// Which side is given as a pointer, making the call a read or a write.
  enum class Raw : uint8_t { neither, dst, src };
  Span dst, src;
  Raw raw;
  Id stream;
};
struct Indices {
  uint32_t axis;
  size_t count;
  Shape to, from; ///< Empty for NULL.
};
/// ferry_array_copy_async() between two buffers, or with indices ferry_array_copy_indexed_async().
struct ArrayCopy {
  Id dst, src;
  Array to, from;
  Id stream;
  std::optional<Indices> indices{};
};
/// ferry_buffer_copy_batch_async().
struct Batch {
  struct Entry {
    Span dst, src;
  };
  std::vector<Entry> entries;
  Id stream;
};
struct Fill {
  Span dst;
  size_t pattern_size;
  uint32_t seed;
  Id stream;
};
struct Flush {
  Id buffer, stream;
  bool inspected; ///< The caller then syncs the stream, and reads the file by itself.
};

/// `count` copies of one byte: the ith copies byte i + 1 of the span to byte i, both modulo its size. That
/// rotates the bytes, so one copy that is lost or out of order shows in the result.
struct Burst {
  Span span;
  size_t count;
  Id stream;
};

/// For each element i in turn: value = src[i] ^ salt(seed, i), dst[i] = value, and sum[i] ^= value. An
/// argument that has no element i is left out of that.
struct Launch {
  struct Parameter {
    Argument argument; ///< It may be empty, and then need not have an object.
    bool host = false; ///< Given as a pointer, with FERRY_ARG_HOST.
  };
  Id kernel, stream;
  std::array<Parameter, 3> memory; ///< dst, sum and src.
  uint32_t threads;                ///< That share the elements. With none, the grid is empty.
  uint32_t seed;
  uint32_t failure; ///< For ferry_fail(), unless it is 0.
};

/// A host function. It looks at all that it may read, and then changes all that it may write, in order:
/// FERRY_OUT stores the pattern, and FERRY_INOUT adds it. Device memory is only declared.
struct Call {
  Id stream;
  std::vector<Argument> arguments;
  uint32_t seed;
  ferry_status result;
};
/// ferry_stream_task(). Unless an input has failed, it makes the copies in order, and returns `result` or the
/// failure of the first copy that reads poison.
struct Task {
  /// Each side is a part or, if it is the raw one, a part's host pointer or an arena.
  struct InnerCopy {
    Span dst, src;
    Copy::Raw raw;
    bool queued; ///< On a new stream, which the task does not sync. A copy that must fail blocks instead.
  };
  Id stream;
  std::vector<Argument> parts;
  std::vector<InnerCopy> copies;
  ferry_status result;
};
/// ferry_buffer_sync(), and then on the calling thread what a Call would do. It reads a file by itself.
struct HostAccess {
  Argument argument;
  uint32_t seed;
};
/// Blocking reads of a whole buffer, which show where each poisoned stretch starts and ends.
struct Verify {
  Id buffer;
};

/// Holds a stream until an Open, or until a blocking call could be waiting for it.
struct Hold {
  Id id, stream;
};
struct Open {
  Id gate;
};
struct Record {
  Id id, stream;
  uint32_t flags;
};
struct StreamWait {
  Id stream, event;
};
/// Blocks for a stream, an event or a context.
struct Sync {
  Id object;
  bool polls = false; ///< For an event: with a timeout of 0, until it has been reached.
};
/// ferry_stream_pending().
struct Poll {
  Id stream;
};

using Operation =
    std::variant<MakeContext, MakeStream, MakeMemory, Alloc, Wrap, MakeFile, WrapFile, View, Transfer,
                 MakeKernel, Release, Trim, Write, Read, Copy, ArrayCopy, Batch, Fill, Flush, Burst, Launch,
                 Call, Task, HostAccess, Verify, Hold, Open, Record, StreamWait, Sync, Poll>;

/// Who makes a call. In section 0, threads take turns in the program's order. Neighbouring steps of any
/// other section run at once, each thread keeping only its own order. No gate stays shut at either end.
struct Caller {
  uint32_t section = 0;
  uint32_t thread = 0;

  bool operator==(const Caller &) const = default;
};

struct Step {
  Caller caller;
  Operation operation;
};

struct Program {
  std::vector<Step> steps;
  uint32_t objects = 0; ///< Every Id's number is below this.
  /// A pause before gates open, in which work that wrongly does not wait can run. No result depends on it.
  uint32_t pause_us = 0;
};

std::ostream &operator<<(std::ostream &out, Id id);
std::ostream &operator<<(std::ostream &out, const Step &step);

} // namespace ferry::test::model
