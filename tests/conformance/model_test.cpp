// Random programs over every device, compared with running each call to completion.
#include "conformance/fixtures.hpp"
#include "support/checks.hpp"

#include <deque>
#include <random>

using namespace ferry::test;

namespace {

constexpr size_t buffer_size = 6000;

class Program {
public:
  explicit Program(unsigned seed) : random_(seed) {
    for (const auto &device : devices()) {
      const Rig &rig = rigs_.emplace_back(device);
      for (const Kind kind : {Kind::device, Kind::device, all_kinds[1 + below(all_kinds.size() - 1)]}) {
        const Bytes contents = pattern(buffer_size, random_());
        slots_.push_back({&rig, make_buffer(rig.ctx, kind, contents), contents, kind != Kind::device});
      }
    }
  }

  void step() {
    Slot &dst = slots_[below(slots_.size())], &src = slots_[below(slots_.size())];
    const size_t size = 1 + below(below(2) ? buffer_size : 64);
    const size_t to = below(buffer_size - size + 1), from = below(buffer_size - size + 1);
    const Bytes source = slice(src.model, from, size);
    switch (below(10)) {
    case 0: {
      const Bytes unit = pattern(size_t{1} << below(5), random_());
      const size_t whole = size / unit.size() * unit.size();
      must(ferry_buffer_fill_async(dst.buffer, to, whole, unit.data(), unit.size(), stream_of(dst)));
      return dst.write(to, repeated(unit, whole));
    }
    case 1: {
      const Bytes &data = sent_.emplace_back(pattern(size, random_()));
      must(ferry_buffer_write_async(dst.buffer, to, data.data(), size, stream_of(dst)));
      return dst.write(to, data);
    }
    case 2: {
      Read &read = reads_.emplace_back(Read{Bytes(size), source});
      return must(ferry_buffer_read_async(read.got.data(), src.buffer, from, size, stream_of(src)));
    }
    case 3:
      return dst.addressable ? increment(dst, to, size, stream_of(src)) : replace(dst, src);
    case 4:
      if (below(4)) {
        gates_.emplace_back(stream_of(dst));
        return;
      }
      gates_.clear(); // A blocking call may depend on any of them.
      must(ferry_buffer_copy(dst.buffer, to, src.buffer, from, size));
      return dst.write(to, source);
    default:
      copy_all(view(dst.buffer, to, size), view(src.buffer, from, size), stream_of(below(2) ? dst : src));
      return dst.write(to, source);
    }
  }

  void open_gates() { gates_.clear(); }

  void check() {
    open_gates();
    for (const Slot &slot : slots_)
      CHECK_BYTES(download(slot.buffer), slot.model);
    for (const Rig &rig : rigs_)
      CHECK_OK(ferry_ctx_sync(rig.ctx));
    for (const Read &read : reads_)
      CHECK_BYTES(read.got, read.expected);
  }

private:
  struct Slot {
    void write(size_t offset, const Bytes &bytes) { model = patched(std::move(model), offset, bytes); }
    const Rig *rig;
    Buffer buffer;
    Bytes model;
    bool addressable;
  };
  struct Read {
    Bytes got, expected;
  };

  size_t below(size_t bound) { return random_() % bound; }

  ferry_stream *stream_of(const Slot &slot) { return below(2) ? slot.rig->stream : slot.rig->other; }

  static void increment(Slot &slot, size_t offset, size_t size, ferry_stream *stream) {
    queue_increment(stream, slot.buffer, offset, size);
    for (uint8_t &byte : std::span(slot.model).subspan(offset, size))
      ++byte;
  }

  /// Releases `dst`'s buffer, with its work still queued, in favour of a transfer of `src`.
  void replace(Slot &dst, const Slot &src) {
    Buffer moved;
    must(ferry_buffer_transfer(dst.rig->ctx, src.buffer, 0, buffer_size, 0, stream_of(dst), moved.out()));
    dst.buffer = std::move(moved);
    dst.model = src.model;
  }

  std::mt19937 random_;
  std::deque<Bytes> sent_;
  std::deque<Read> reads_;
  std::deque<Rig> rigs_;
  std::vector<Slot> slots_;
  std::vector<Gate> gates_;
};

void check_program(unsigned seed) {
  CAPTURE(seed);
  Program program(seed);
  for (int step = 0; step < 1000; ++step) {
    program.step();
    if (seed % 2) // Half of the programs hold nothing back, so that the vendors' own waits do the work.
      program.open_gates();
  }
  program.check();
}

} // namespace

TEST_CASE("random programs leave what a sequential model leaves", "[model]") {
  check_program(GENERATE(range(1U, 7U)));
}

TEST_CASE("many more random programs leave what a sequential model leaves", "[model][.full]") {
  check_program(GENERATE(range(7U, 100U)));
}
