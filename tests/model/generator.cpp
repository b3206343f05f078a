#include "model/generator.hpp"

#include "model/kernels.hpp"
#include "model/layouts.hpp"
#include "model/model.hpp"
#include "model/sides.hpp"
#include "support/bytes.hpp"
#include "support/devices.hpp"

#include <algorithm>
#include <random>
#include <tuple>
#include <utility>

namespace ferry::test::model {
namespace {

/// With few objects, operations meet on the same bytes often.
constexpr size_t most_buffers = 10, most_streams = 8, most_contexts = 5, most_of_the_rest = 4;
constexpr uint32_t most_threads = 4;
/// With this many unfinished operations on a stream, a call waits for it to catch up.
constexpr size_t most_unfinished = 16384;

// It proposes steps freely, and keeps those that the model accepts. Random numbers are drawn in separate
// statements or inside braces, where their order does not depend on the compiler.
class Generator {
public:
  Generator(uint64_t seed, const Recipe &recipe)
      : random_(seed), recipe_(recipe), has_files_(seed % 3 == 0) {}

  Program generate() {
    const size_t length = choose_character();
    for (size_t count = 1 + below(most_contexts - 1); count != 0; --count)
      make_context();
    for (size_t count = 2 + below(4); count != 0; --count)
      alloc();
    for (size_t count = has_files_ ? 2 + below(3) : 0; count != 0; --count)
      wrap_file();

    const bool relays = one_in(3), races = one_in(3);
    bool outruns = one_in(100); // Rarely, since a burst takes as long as dozens of programs.
    for (uint32_t section = 1; program_.steps.size() < length; ++section) {
      if (outruns && program_.steps.size() > length / 3)
        outruns = !burst();
      if (races && one_in(3)) {
        race(section);
      } else {
        caller_ = {0, relays ? below(most_threads) : 0};
        for (size_t count = 1 + below(30); count != 0; --count)
          make_move();
      }
    }

    caller_ = {};
    for (const Id buffer : all(Kind::buffer))
      add(Verify{buffer});
    for (const Id context : all(Kind::context))
      add(Sync{context});
    return program_;
  }

private:
  using Move = void (Generator::*)();

  /// Programs differ in devices, sizes and how often each move comes: that reaches states which an even mix
  /// would not. Returns the length.
  size_t choose_character() {
    static constexpr std::pair<Move, size_t> usual[] = {
        {&Generator::make_context, 1}, {&Generator::make_stream, 1}, {&Generator::alloc, 4},
        {&Generator::reallocate, 4},   {&Generator::wrap, 4},        {&Generator::view, 3},
        {&Generator::transfer, 5},     {&Generator::release, 3},     {&Generator::trim, 1},
        {&Generator::write, 8},        {&Generator::read, 10},       {&Generator::copy, 18},
        {&Generator::copy_within, 4},  {&Generator::copy_raw, 14},   {&Generator::fill, 6},
        {&Generator::call, 7},         {&Generator::host_access, 2}, {&Generator::verify, 1},
        {&Generator::hold, 5},         {&Generator::open, 3},        {&Generator::record, 3},
        {&Generator::stream_wait, 3},  {&Generator::sync, 2},        {&Generator::poll, 1},
        {&Generator::launch, 14},      {&Generator::copy_array, 8},  {&Generator::batch, 6},
        {&Generator::task, 5},         {&Generator::spoil, 3},       {&Generator::copy_indexed, 8},
        {&Generator::use_gaps, 4},     {&Generator::helped_copy, 4}, {&Generator::relay, 3},
        {&Generator::bounce, 3}};
    for (const auto &[move, weight] : usual) {
      const size_t factor = move == &Generator::copy ? 1 : one_of<size_t>({0, 1, 1, 1, 3});
      moves_.insert(moves_.end(), weight * factor, move);
    }
    if (has_files_)
      for (const Move move :
           {&Generator::wrap_file, &Generator::flush, &Generator::reopen, &Generator::spoil_file})
        moves_.insert(moves_.end(), one_of<size_t>({2, 5, 10}), move);
    devices_ = recipe_.devices;
    if (const std::string driver = driver_of(one_of(devices_)); one_in(3)) // For peer and mapped copies.
      std::erase_if(devices_, [&](const std::string &device) { return driver_of(device) != driver; });
    blocking_odds_ = one_of<size_t>({4, 12, 100});
    failing_odds_ = one_of<size_t>({0, 0, 4, 12});
    awaiting_odds_ = one_of<size_t>({0, 1, 1, 2});
    program_.pause_us = one_in(2) ? 0 : 100;

    // The larger ones span several chunks of the smallest staging ring, and of the default one.
    const bool huge = one_in(80) && !recipe_.small_ring, large = one_in(8);
    const size_t scale = huge ? 6 * MiB : large ? 200 * KiB : one_of<size_t>({200, 2 * KiB, 9 * KiB});
    for (size_t count = 1 + below(3); count != 0; --count)
      sizes_.push_back(scale / 4 + below(scale - scale / 4));
    return huge ? 40 : large ? 150 : 100 + below(500);
  }

  /// A section in which threads run at once.
  void race(uint32_t section) {
    threads_ = 2 + below(most_threads - 1);
    for (size_t count = 30 + below(120); count != 0; --count) {
      caller_ = {section, below(threads_)};
      make_move();
    }
  }

  void make_move() { (this->*moves_[below(moves_.size())])(); }

  bool add(Operation operation) {
    Step step{caller_, std::move(operation)};
    const bool legal = model_.take(step).has_value();
    if (legal)
      program_.steps.push_back(std::move(step));
    return legal;
  }

  // ---- Choices ----

  uint32_t below(size_t bound) { return static_cast<uint32_t>(random_() % bound); }
  bool one_in(size_t odds) { return odds != 0 && below(odds) == 0; }
  uint32_t seed() { return below(100000); }
  uint32_t flag(uint32_t value, size_t odds) { return one_in(odds) ? value : 0; }
  ferry_access access() { return one_of<ferry_access>({FERRY_IN, FERRY_OUT, FERRY_INOUT}); }
  ferry_status failure() { return one_of<ferry_status>({FERRY_ERR_NO_DEVICE, FERRY_ERR_UNSUPPORTED}); }
  Id fresh(Kind kind) { return {kind, program_.objects++}; }

  template <class T>
  T one_of(const std::vector<T> &choices) {
    return choices.empty() ? T() : choices[below(choices.size())];
  }

  /// The live objects of a kind that this thread may use. Ids sort by age.
  std::vector<Id> all(Kind kind) const {
    std::vector<Id> found;
    for (const auto &[id, object] : model_.live()) {
      const auto taken_by = [&](Caller other) {
        return other.section == caller_.section && other != caller_;
      };
      if (id.kind == kind && (caller_.section == 0 || !(taken_by(object.maker) || taken_by(object.user))))
        found.push_back(id);
    }
    return found;
  }
  Id any(Kind kind) { return one_of(all(kind)); }

  /// An empty one for no object, whose steps the model then rejects.
  const Object &object(Id id) const {
    static const Object none;
    return id && model_.live().contains(id) ? model_.live().at(id) : none;
  }

  /// A stream of the object's context, made if need be.
  Id stream_near(Id id) {
    const Id context = object(id).context;
    std::vector<Id> streams = all(Kind::stream);
    std::erase_if(streams, [&](Id stream) { return object(stream).context != context; });
    return streams.empty() ? make_stream_in(context) : one_of(streams);
  }
  Id stream_or_blocking(Id id) { return one_in(blocking_odds_) ? Id() : stream_near(id); }

  /// All of an object, or the share of it that this thread keeps to while others run.
  Span room(Id id) const {
    const size_t size = object(id).size;
    if (caller_.section == 0 || object(id).maker == caller_)
      return {id, 0, size};
    const size_t begin = size * caller_.thread / threads_;
    return {id, begin, size * (caller_.thread + 1) / threads_ - begin};
  }

  Span part_of(const Span &whole, size_t size) {
    return {whole.object, whole.offset + below(whole.size - size + 1), size};
  }

  size_t size_up_to(size_t most) {
    if (most == 0 || one_in(4))
      return most;
    return 1 + below(one_in(5) ? std::min<size_t>(most, 32) : most);
  }

  Span part_of(Id id) { return part_of(room(id), size_up_to(room(id).size)); }
  Span any_bytes() { return part_of(any(Kind::buffer)); }

  // ---- Moves ----

  bool let_go(Id id) { return add(Release{id, object(id).wrap && one_in(awaiting_odds_)}); }

  /// Makes way for one more object of a kind.
  void limit(Kind kind, size_t most) {
    while (all(kind).size() >= most && let_go(any(kind))) {
    }
  }

  void make_context() {
    if (!recipe_.keep_memory)
      limit(Kind::context, most_contexts);
    if (all(Kind::context).size() >= most_contexts)
      return;
    const MakeContext op{fresh(Kind::context), one_of(devices_), one_in(2)};
    if (!add(op))
      add(MakeContext{op.id, op.device, false});
    for (size_t count = 1 + below(3); count != 0; --count)
      make_stream_in(op.id);
  }

  Id make_stream_in(Id context) {
    const Id id = fresh(Kind::stream);
    if (!add(MakeStream{id, context, one_in(3)}))
      add(MakeStream{id, context, false});
    return id;
  }

  void make_stream() {
    limit(Kind::stream, most_streams);
    make_stream_in(any(Kind::context));
  }

  /// Contents that the model does not know would compare equal to anything, so most are given some.
  void alloc_in(Id context, size_t size, uint32_t flags, Id stream) {
    const Alloc op{fresh(Kind::buffer), context, size, flags | flag(FERRY_BUFFER_ZERO, 4), stream};
    if (add(op) && (op.flags & FERRY_BUFFER_ZERO) == 0 && !one_in(10))
      add(Write{{op.id, 0, size}, seed(), stream_or_blocking(op.id)});
  }

  void alloc() {
    limit(Kind::buffer, most_buffers);
    const Id context = any(Kind::context);
    const size_t size = one_of(sizes_);
    const uint32_t flags = flag(FERRY_BUFFER_PINNED, 4);
    alloc_in(context, size, flags, one_in(2) ? Id() : stream_near(context));
  }

  /// Releases a buffer that a stream is still to read, and asks for a block like it.
  void reallocate() {
    const Id old = any(Kind::buffer);
    const Object was = object(old);
    const Id stream = stream_near(old);
    if (!add(Read{part_of(old), stream}) || !let_go(old))
      return;
    const bool pinned = was.memory->on_host && object(was.context).device != "host";
    alloc_in(was.context, was.memory->cells.size(), pinned ? FERRY_BUFFER_PINNED : 0,
             one_in(4) ? Id() : stream);
  }

  /// The library orders each 2 MiB of addresses under a lock of its own, so half of them lie across a
  /// boundary.
  Id arena() {
    const size_t count = all(Kind::arena).size();
    if (count == 0 || (count < most_of_the_rest && one_in(8))) {
      const size_t size = one_of(sizes_);
      MakeMemory op{fresh(Kind::arena), size, seed(), one_in(2) ? 0 : size / 32 * 16};
      if (const std::string device = object(any(Kind::context)).device;
          driver_of(device) == "cuda" && one_in(2))
        op.pin = {device, one_in(4) ? size / 2 : size, !one_in(4)};
      add(op);
    }
    return any(Kind::arena);
  }

  Id wrap_of(const Span &bytes) {
    limit(Kind::buffer, most_buffers);
    Wrap op{fresh(Kind::buffer), any(Kind::context), bytes, flag(FERRY_BUFFER_PINNED, 2), one_in(3)};
    op.has_release_function |= op.flags != 0;
    op.flags |= flag(FERRY_BUFFER_READ_ONLY, 8);
    return add(op) ? op.id : Id();
  }
  void wrap() { wrap_of(part_of(arena())); }

  /// One of at most two. Some lie across 4 GiB, after a hole.
  Id file() {
    if (const size_t count = all(Kind::file).size(); count == 0 || (count == 1 && one_in(6))) {
      const size_t size = one_of(sizes_);
      add(MakeFile{fresh(Kind::file), one_of<uint64_t>({0, 0, 4 * GiB - size / 2}), size,
                   one_in(2) ? size : 1 + below(size), seed(), one_in(4)});
    }
    return any(Kind::file);
  }

  /// Most are large, so that they overlap.
  Id wrap_in(Id file) {
    limit(Kind::buffer, most_buffers);
    const WrapFile op{fresh(Kind::buffer),
                      any(Kind::context),
                      one_in(2) ? room(file) : part_of(file),
                      flag(FERRY_BUFFER_READ_ONLY, 12),
                      !one_in(8),
                      one_in(3)};
    return add(op) ? op.id : Id();
  }
  void wrap_file() { wrap_in(file()); }

  std::vector<Id> buffers_of(Id file) const {
    std::vector<Id> buffers = all(Kind::buffer);
    std::erase_if(buffers, [&](Id id) { return !file || object(id).memory->file != file; });
    return buffers;
  }

  /// Often just after a write, or a failure, through any buffer of that file.
  void flush() {
    const std::vector<Id> buffers = buffers_of(file());
    const Id written = one_of(buffers), flushed = one_of(buffers);
    if (one_in(failing_odds_))
      add(Call{any(Kind::stream), {{part_of(written), FERRY_OUT}}, seed(), failure()});
    if (const Id stream = stream_near(written); one_in(2)) {
      if (one_in(2))
        hold_back(stream);
      add(Write{part_of(written), seed(), stream});
    }
    add(Flush{flushed, stream_near(flushed), one_in(2)});
  }

  /// Releases every buffer of a file that work is still to use. A new one must follow that work.
  void reopen() {
    const Id reopened = file(), old = one_of(buffers_of(reopened)), stream = stream_near(old);
    const Id gate = one_in(3) ? Id() : hold_back(stream);
    const bool writes = !one_in(3);
    if (!(writes ? add(Write{part_of(old), seed(), stream}) : add(Read{part_of(old), stream})))
      return;
    for (const Id buffer : buffers_of(reopened))
      let_go(buffer);
    if (const Id next = wrap_in(reopened); writes)
      add(Read{room(next), stream_or_blocking(next)});
    else
      add(Write{room(next), seed(), stream_or_blocking(next)});
    add(Open{gate});
    wrap_in(reopened);
  }

  /// Poisons a file, and reads it through new buffers between the calls that may end the poison.
  void spoil_file() {
    const Id spoilt = file(), stream = any(Kind::stream);
    const Span source = any_bytes(), whole = room(one_of(buffers_of(spoilt)));
    const Span bytes = part_of(whole, std::min(source.size, whole.size));
    if (failing_odds_ == 0 || !add(Call{stream, {{source, FERRY_OUT}}, seed(), failure()}))
      return;
    const Id writer = stream_or_blocking(bytes.object);
    add(Copy{bytes, part_of(source, bytes.size), Copy::Raw::neither, writer});
    for (size_t count = 1 + below(3); count != 0; --count) {
      if (one_in(3))
        sync_with(writer);
      for (const Id buffer : buffers_of(spoilt))
        let_go(buffer);
      if (one_in(3))
        sync_with(one_in(2) ? writer : stream);
      if (const Id next = wrap_in(spoilt); one_in(2))
        add(Read{room(next), stream_or_blocking(next)});
      else
        add(Verify{next});
    }
  }

  void view() {
    limit(Kind::buffer, most_buffers);
    add(View{fresh(Kind::buffer), any_bytes(), flag(FERRY_BUFFER_READ_ONLY, 8)});
  }

  void transfer() {
    limit(Kind::buffer, most_buffers);
    const Id src = any(Kind::buffer), context = any(Kind::context);
    add(Transfer{fresh(Kind::buffer), context, one_in(2) ? room(src) : part_of(src),
                 flag(FERRY_TRANSFER_MAY_SHARE, 2), stream_near(one_in(2) ? src : context)});
  }

  void release() {
    const Kind kind = one_of<Kind>({Kind::buffer, Kind::buffer, Kind::stream, Kind::event, Kind::context});
    if (kind != Kind::context)
      return limit(kind, std::max<size_t>(3, all(kind).size()));
    if (recipe_.keep_memory || all(kind).size() < 2)
      return;
    // With all that keeps it alive, or it would hardly ever close while it has work.
    const Id context = any(kind);
    std::vector<Id> doomed{context};
    if (!one_in(3))
      for (const auto &[id, member] : model_.live())
        if (member.context == context && id != context)
          doomed.insert(doomed.begin() + below(doomed.size() + 1), id);
    for (const Id id : doomed)
      let_go(id);
    make_context();
    alloc();
  }

  void trim() {
    if (!recipe_.keep_memory)
      add(Trim{any(Kind::context)});
  }

  void write() {
    const Span dst = any_bytes();
    add(Write{dst, seed(), stream_or_blocking(dst.object)});
  }

  void read() {
    const Span src = any_bytes();
    add(Read{src, stream_or_blocking(src.object)});
  }

  /// A write of what a host function or a task has yet to store, or a read of what one is to load.
  void helped_copy() {
    const Span bytes = any_bytes();
    const Id stream = stream_near(bytes.object);
    const bool writes = !one_in(3), through_bytes = writes && one_in(3);
    const Helper helper{through_bytes ? stream_near(bytes.object)
                        : one_in(2)   ? stream
                                      : any(Kind::stream),
                        one_in(3), through_bytes};
    if (writes)
      add(Write{bytes, seed(), stream, helper});
    add(Read{bytes, stream, writes ? Helper() : helper});
  }

  void copy_between(Id dst, Id src, Copy::Raw raw) {
    const size_t size = size_up_to(std::min(room(dst).size, room(src).size));
    const bool on_dst = raw == Copy::Raw::neither ? one_in(2) : raw == Copy::Raw::src;
    add(Copy{part_of(room(dst), size), part_of(room(src), size), raw,
             stream_or_blocking(on_dst ? dst : src)});
  }

  void copy() {
    const Id dst = any(Kind::buffer), src = any(Kind::buffer);
    copy_between(dst, src, Copy::Raw::neither);
  }

  void copy_within() {
    const Id buffer = any(Kind::buffer);
    copy_between(buffer, buffer, Copy::Raw::neither);
  }

  void copy_raw() {
    const Id raw = one_in(3) ? any(Kind::buffer) : arena(), buffer = any(Kind::buffer);
    if (one_in(2))
      copy_between(raw, buffer, Copy::Raw::dst);
    else
      copy_between(buffer, raw, Copy::Raw::src);
  }

  /// Poisons an arena, and then reads it between the calls that may end the poison.
  void spoil() {
    const Span source = any_bytes();
    const Span whole = room(arena());
    const size_t size = std::min(source.size, whole.size);
    const Span bytes = part_of(whole, size);
    if (failing_odds_ == 0 || !add(Call{any(Kind::stream), {{source, FERRY_OUT}}, seed(), failure()}))
      return;
    const Id wrapped = one_in(2) ? wrap_of(bytes) : Id(), stream = stream_or_blocking(source.object);
    add(Copy{bytes, part_of(source, size), Copy::Raw::dst, stream});
    for (size_t count = 2 + below(5); count != 0; --count) {
      if (const Span dst = room(any(Kind::buffer)); one_in(2)) {
        const size_t read = size_up_to(std::min(size, dst.size));
        const Id reader = stream_or_blocking(dst.object);
        if (reader && one_in(3))
          hold_back(reader);
        const Span to = part_of(dst, read), from = part_of(bytes, read);
        if (reader && one_in(4))
          add(Task{reader,
                   {{to, FERRY_OUT}},
                   {{{{Kind::part, 0}, 0, read}, from, Copy::Raw::src, false}},
                   FERRY_OK});
        else
          add(Copy{to, from, Copy::Raw::src, reader});
      } else if (wrapped && one_in(2)) {
        let_go(wrapped);
      } else if (one_in(4)) {
        sync();
      } else {
        sync_with(one_in(3) ? record_on(stream) : stream);
      }
    }
  }

  /// More small copies than a stream may have unfinished. Behind a gate, the caller has to go ahead.
  bool burst() {
    caller_ = {};
    const Span whole = room(any(Kind::buffer));
    const Span ring = part_of(whole, std::min<size_t>(whole.size, 3 + below(30)));
    const Id stream = stream_near(ring.object);
    if (!stream || !add(Write{ring, seed(), stream}))
      return false;
    if (one_in(2))
      hold_back(stream);
    return add(Burst{ring, most_unfinished + 1 + below(2000), stream}) &&
           add(Read{ring, stream_or_blocking(ring.object)});
  }

  /// Moves the array to some place in `whole`, if it fits. Most keep their alignment.
  bool place(Array &array, const Span &whole) {
    if (array.end() > whole.size)
      return false;
    const size_t shift = below(whole.size - array.end() + 1);
    array.offset += whole.offset + (one_in(4) ? shift : shift / 16 * 16);
    return true;
  }

  /// One that is not empty, and fits the buffers.
  std::optional<ArrayCopy> propose_array_copy(Id dst, Id src, Id stream, bool indexed) {
    constexpr size_t tries_per_size = 4;
    const size_t most = std::min(room(dst).size, room(src).size);
    for (size_t tries = 0; most >> tries / tries_per_size != 0; ++tries) {
      ArrayCopy op = random_array_copy(random_, most >> tries / tries_per_size, indexed);
      std::tie(op.dst, op.src, op.stream) = std::tie(dst, src, stream);
      if (place(op.to, room(dst)) && place(op.from, room(src)) && std::ranges::count(op.to.shape, 0) == 0)
        return op;
    }
    return std::nullopt;
  }

  void copy_array_between(Id dst, Id src, Id stream, bool indexed) {
    if (std::optional<ArrayCopy> op = propose_array_copy(dst, src, stream, indexed))
      add(std::move(*op));
  }

  void copy_any_array(bool indexed) {
    const Id dst = any(Kind::buffer), src = one_in(5) ? dst : any(Kind::buffer);
    copy_array_between(dst, src, stream_near(one_in(2) ? dst : src), indexed);
  }
  void copy_array() { copy_any_array(false); }
  void copy_indexed() { copy_any_array(true); }

  /// One of the runs that either side is tracked by, or the bytes that follow it.
  Span run_or_gap(const Sides &sides, bool gap) {
    const std::vector<Span> &runs = (one_in(2) ? sides.dst : sides.src).tracked;
    const size_t index = below(runs.size()), end = runs[index].offset + runs[index].size;
    return gap ? Span{runs[index].object, end, index + 1 < runs.size() ? runs[index + 1].offset - end : 1}
               : runs[index];
  }

  /// Tries a few times for a copy that has several runs.
  void use_gaps() {
    for (size_t tries = 0; tries < 6; ++tries) {
      const Id dst = any(Kind::buffer), src = any(Kind::buffer), stream = stream_near(one_in(2) ? dst : src);
      const std::optional<ArrayCopy> op = propose_array_copy(dst, src, stream, one_in(2));
      const std::optional<Sides> sides = op ? sides_of(*op) : std::nullopt;
      if (op && sides && (sides->src.tracked.size() > 1 || sides->dst.tracked.size() > 1 || one_in(6)))
        return use_gaps_of(*op, *sides);
    }
  }

  /// Holds back an array copy that may have poison in or between its runs. Then it uses the bytes between
  /// them, which must not wait for the copy, and the runs, which must.
  void use_gaps_of(const ArrayCopy &op, const Sides &sides) {
    const Id dst = op.dst, src = op.src, stream = op.stream;
    if (one_in(2)) // Or older poison would often hide what the new does.
      add(Write{room(src), seed(), stream_or_blocking(src)});
    for (size_t count = failing_odds_ != 0 ? below(4) : 0; count != 0; --count)
      add(Call{any(Kind::stream), {{run_or_gap(sides, !one_in(4)), FERRY_OUT}}, seed(), failure()});
    const Id gate = hold_back(stream);
    add(op);
    for (const bool gap : {true, true, false}) {
      const Span bytes = run_or_gap(sides, gap);
      const Id user = one_in(3) ? stream_near(bytes.object) : Id();
      if (!gap && one_in(2))
        copy_array_between(any(Kind::buffer), dst, stream_near(dst), one_in(2));
      else if (one_in(2))
        add(Read{bytes, user});
      else
        add(Write{bytes, seed(), user});
    }
    add(Open{gate});
    if (!one_in(4))
      add(Verify{dst});
  }

  /// A read into an arena, which a write on another stream takes up at once.
  void bounce() {
    const Span src = any_bytes(), raw = room(arena()), dst = room(any(Kind::buffer));
    const size_t size = std::min({src.size, raw.size, dst.size});
    const Span through = part_of(raw, size), to = part_of(dst, size);
    const Id wrapped = one_in(2) ? wrap_of(through) : Id();
    add(Copy{through, part_of(src, size), Copy::Raw::dst, stream_near(src.object)});
    if (wrapped)
      add(Copy{to, {wrapped, 0, size}, Copy::Raw::neither, stream_near(to.object)});
    else
      add(Copy{to, through, Copy::Raw::src, stream_near(to.object)});
    add(Read{to, {}});
  }

  /// Passes what a kernel, a copy or a failure has just left in a buffer to other contexts of that driver.
  /// Each step is on the stream of another context than the last.
  void relay() {
    Id src = any(Kind::buffer);
    const auto driver = [&](Id buffer) { return driver_of(object(object(buffer).context).device); };
    if (one_in(2))
      launch_near(src);
    else
      add(Fill{room(src), 1, seed(), stream_near(src)});
    if (one_in(failing_odds_))
      add(Call{stream_near(src), {{part_of(src), FERRY_OUT}}, seed(), failure()});
    for (size_t count = 1 + below(3); count != 0; --count) {
      std::vector<Id> buffers = all(Kind::buffer);
      std::erase_if(buffers, [&](Id id) {
        return object(id).context == object(src).context || driver(id) != driver(src);
      });
      const Id dst = one_of(buffers);
      if (!dst)
        break;
      const size_t size = std::min(room(dst).size, room(src).size);
      if (const Id stream = stream_near(dst); one_in(2))
        add(Copy{part_of(room(dst), size), part_of(room(src), size), Copy::Raw::neither, stream});
      else
        copy_array_between(dst, src, stream, one_in(2));
      src = dst;
    }
    add(Read{room(src), stream_or_blocking(src)});
  }

  /// The buffer, and perhaps others of its context.
  std::vector<Id> with_siblings(Id buffer, bool writable) {
    std::vector<Id> buffers{buffer};
    for (const Id id : one_in(2) ? all(Kind::buffer) : std::vector<Id>())
      if (object(id).context == object(buffer).context && !(writable && object(id).read_only))
        buffers.push_back(id);
    return buffers;
  }

  /// Entries that are scattered, neighbours, or read what an earlier one wrote.
  void batch() {
    const Id first = any(Kind::buffer), second = one_in(3) ? first : any(Kind::buffer);
    const std::vector<Id> dsts = with_siblings(first, true), srcs = with_siblings(second, false);
    const size_t count = 1 + below(one_in(3) ? 40 : 6), shares = one_of<size_t>({1, count, count * count});
    Batch op{{}, stream_near(one_in(2) ? first : second)};
    while (op.entries.size() < count) {
      const Span dst = room(one_of(dsts)), src = room(one_of(srcs));
      const size_t size = size_up_to((std::min(dst.size, src.size) + shares - 1) / shares);
      Batch::Entry entry{part_of(dst, size), part_of(src, size)};
      if (!op.entries.empty() && one_in(count)) {
        const Batch::Entry last = op.entries.back();
        if (object(first).context == object(second).context && last.dst.size >= size)
          entry.src = part_of(last.dst, size);
      }
      op.entries.push_back(entry);
      if (size > 1 && one_in(6))
        split(op.entries, 1 + below(size - 1));
    }
    add(std::move(op));
  }

  /// Makes two neighbours of the last entry.
  static void split(std::vector<Batch::Entry> &entries, size_t size) {
    const auto rest = [&](Span &span) {
      return Span{span.object, span.offset + size, std::exchange(span.size, size) - size};
    };
    entries.push_back({rest(entries.back().dst), rest(entries.back().src)});
  }

  void fill() {
    Span dst = any_bytes();
    const size_t pattern_size = size_t{1} << below(5);
    dst.size -= dst.size % pattern_size;
    add(Fill{dst, pattern_size, seed(), stream_near(dst.object)});
  }

  /// Loading a kernel takes as long as many other operations, so most launches use one that there is.
  Id kernel_in(Id context) {
    std::vector<Id> kernels = all(Kind::kernel);
    std::erase_if(kernels, [&](Id kernel) { return object(kernel).context != context; });
    if (!kernels.empty() && !one_in(20))
      return one_of(kernels);
    const Code code =
        failing_odds_ != 0 && one_in(2) ? Code::fallible : one_of<Code>({Code::bytes, Code::words});
    const MakeKernel op{fresh(Kind::kernel), context, code};
    const auto &able = recipe_.kernel_devices;
    return std::count(able.begin(), able.end(), object(context).device) != 0 && add(op) ? op.id : Id();
  }

  /// Host memory of any sort, or a buffer of the context.
  Launch::Parameter memory_for(Id context) {
    const bool host = one_in(3);
    if (host && !one_in(4))
      return {{{arena()}}, true};
    std::vector<Id> buffers = all(Kind::buffer);
    std::erase_if(buffers, [&](Id id) {
      return host ? !object(id).memory->on_host : object(id).context != context || object(id).memory->file;
    });
    return {{{one_of(buffers)}}, host};
  }

  /// The whole elements in a span. If there is none, the end of its object.
  Span elements_of(const Span &span, size_t unit) const {
    const size_t skipped = (0 - (object(span.object).offset + span.offset)) % unit;
    if (span.size < skipped + unit)
      return {span.object, object(span.object).size, 0};
    return {span.object, span.offset + skipped, (span.size - skipped) / unit * unit};
  }

  void launch() { launch_near(any(Kind::buffer)); }

  /// In the buffer's context.
  void launch_near(Id buffer) {
    const Id context = object(buffer).context, kernel = kernel_in(context);
    if (!kernel)
      return;
    const Code code = object(kernel).code;
    Launch op{kernel, stream_near(buffer), {}, one_in(50) ? 0 : 1 + below(size_t{3} * block_size), seed(), 0};
    if (code == Code::fallible && one_in(failing_odds_))
      op.failure = 1 + seed();

    const size_t size = size_up_to(room(buffer).size);
    const ferry_access needs[] = {FERRY_OUT, FERRY_INOUT, FERRY_IN};
    for (size_t index = 0; index < op.memory.size(); ++index) {
      const bool again = index != 0 && one_in(4);
      auto &[argument, host] = op.memory[index] = again ? op.memory[below(index)] : memory_for(context);
      const Span whole = room(argument.span.object);
      if (!again || one_in(2))
        argument.span =
            elements_of(part_of(whole, one_in(6) ? 0 : std::min(size, whole.size)), element_size(code));
      if (argument.span.size == 0 && one_in(2))
        argument.span = {};
      host = host || !argument.span.object;
      argument.access = one_in(8) ? ferry_access{FERRY_INOUT} : needs[index];
    }
    if (!add(op)) {
      op.threads = 1;
      add(op);
    }
    if (one_in(20))
      add(Release{kernel});
  }

  void call() {
    Call op{any(Kind::stream), {}, seed(), FERRY_OK};
    for (size_t count = below(4); count != 0; --count) {
      Argument argument{any_bytes(), access()};
      const auto &memory = object(argument.span.object).memory;
      if (memory && !memory->on_host && argument.access == FERRY_OUT && !one_in(4))
        argument.access = FERRY_INOUT; // Which leaves its contents known.
      op.arguments.push_back(argument);
    }
    if (one_in(failing_odds_))
      op.result = failure();
    add(op);
  }

  /// A copy between a part and another part, a part's host pointer or an arena.
  void add_copy(Task &op) {
    const auto any_part = [&] {
      const uint32_t index = below(op.parts.size());
      return Span{{Kind::part, index}, 0, op.parts[index].span.size};
    };
    const auto argument = [&](const Span &part) -> const Argument & { return op.parts[part.object.number]; };
    const Span own = any_part(), other = one_in(3) ? room(arena()) : any_part();
    const bool inward = argument(own).writes() && (!argument(own).reads() || one_in(2));
    bool raw = other.object.kind != Kind::part;
    if (!raw) {
      const auto &memory = object(argument(other).span.object).memory;
      raw = memory && memory->on_host && !one_in(4);
      if (!raw && !(inward ? argument(other).reads() : argument(other).writes()))
        return;
    }
    const size_t size = size_up_to(std::min(own.size, other.size));
    const Span ours = part_of(own, size), theirs = part_of(other, size);
    const Copy::Raw side = !raw ? Copy::Raw::neither : inward ? Copy::Raw::src : Copy::Raw::dst;
    op.copies.push_back({inward ? ours : theirs, inward ? theirs : ours, side, one_in(2)});
  }

  /// Copies between the bytes and a buffer of the stream's context, in either direction.
  void use_raw(const Span &raw, Id stream) {
    std::vector<Id> buffers = all(Kind::buffer);
    std::erase_if(buffers, [&](Id id) { return object(id).context != object(stream).context; });
    const Span whole = room(one_of(buffers));
    const size_t size = size_up_to(std::min(raw.size, whole.size));
    const Span ours = part_of(raw, size), theirs = part_of(whole, size);
    add(one_in(3) ? Copy{theirs, ours, Copy::Raw::src, stream} : Copy{ours, theirs, Copy::Raw::dst, stream});
  }

  /// By the time that a task runs, work from before and after it is often waiting to use the same arena.
  void task() {
    Task op{any(Kind::stream), {}, {}, one_in(failing_odds_) ? failure() : FERRY_OK};
    for (size_t count = 1 + below(3); count != 0; --count)
      op.parts.push_back({any_bytes(), one_in(2) ? ferry_access{FERRY_INOUT} : access()});
    for (size_t count = 1 + below(4); count != 0; --count)
      add_copy(op);
    std::vector<Span> undeclared;
    for (const Task::InnerCopy &copy : op.copies)
      for (const Span &side : {copy.dst, copy.src})
        if (side.object.kind == Kind::arena)
          undeclared.push_back(side);
    if (undeclared.empty()) {
      add(op);
      return;
    }

    if (const Id other = any(Kind::stream); one_in(2)) {
      hold_back(other);
      use_raw(one_of(undeclared), other);
    }
    const Id gate = one_in(3) ? Id() : hold_back(op.stream);
    add(op);
    for (const Span &raw : undeclared)
      use_raw(raw, op.stream);
    add(Open{gate});
    if (one_in(2)) // Until then, other streams may not use those bytes.
      sync_with(op.stream);
  }

  void host_access() { add(HostAccess{{any_bytes(), access()}, seed()}); }
  void verify() { add(Verify{any(Kind::buffer)}); }

  Id hold_back(Id stream) {
    if (all(Kind::gate).size() >= most_of_the_rest)
      open();
    const Id gate = fresh(Kind::gate);
    add(Hold{gate, stream});
    return gate;
  }
  void hold() { hold_back(any(Kind::stream)); }
  void open() { add(Open{any(Kind::gate)}); }

  Id record_on(Id stream) {
    limit(Kind::event, most_of_the_rest);
    const Id id = fresh(Kind::event);
    add(Record{id, stream, flag(FERRY_EVENT_TIMING, 4)});
    return id;
  }
  void record() { record_on(any(Kind::stream)); }
  void stream_wait() { add(StreamWait{any(Kind::stream), any(Kind::event)}); }
  void sync_with(Id id) { add(Sync{id, id.kind == Kind::event && one_in(3)}); }
  void sync() { sync_with(any(one_of<Kind>({Kind::stream, Kind::stream, Kind::event, Kind::context}))); }
  void poll() { add(Poll{any(Kind::stream)}); }

  std::mt19937_64 random_;
  const Recipe &recipe_;
  const bool has_files_;
  Model model_;
  Program program_{{}, 1, 0}; // Number 0 is no object.
  Caller caller_;
  uint32_t threads_ = 1; ///< Of the current section.

  std::vector<Move> moves_;
  std::vector<std::string> devices_;
  std::vector<size_t> sizes_; ///< Only a few, so that blocks are reused.
  size_t blocking_odds_ = 0;
  size_t failing_odds_ = 0;
  size_t awaiting_odds_ = 0; ///< Of waiting for a wrap's release function.
};

} // namespace

Program generate(uint64_t seed, const Recipe &recipe) { return Generator(seed, recipe).generate(); }

} // namespace ferry::test::model
