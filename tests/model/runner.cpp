#include "model/runner.hpp"

#include "model/application_pin.hpp"
#include "model/kernels.hpp"
#include "model/task_body.hpp"
#include "model/thread.hpp"
#include "support/bytes.hpp"
#include "support/gate.hpp"
#include "support/kernels.hpp"
#include "support/scratch_file.hpp"
#include "support/task.hpp"

#include <algorithm>
#include <condition_variable>
#include <latch>
#include <mutex>
#include <sstream>
#include <thread>
#include <unistd.h>

namespace ferry::test::model {
namespace {

/// Counts the callbacks that the library has yet to make.
class Callbacks {
public:
  void expect() {
    const std::lock_guard lock(mutex_);
    ++count_;
  }
  void arrive() {
    const std::lock_guard lock(mutex_);
    if (--count_ == 0)
      none_left_.notify_all();
  }
  void wait() {
    std::unique_lock lock(mutex_);
    none_left_.wait(lock, [this] { return count_ == 0; });
  }

private:
  std::mutex mutex_;
  std::condition_variable none_left_;
  size_t count_ = 0;
};

/// What an Id stands for: one of these.
struct Slot {
  Ctx context;
  Stream stream;
  Event event;
  Kernel kernel;
  Buffer buffer;
  std::optional<Gate> gate;
  std::unique_ptr<uint8_t[]> storage;
  std::span<uint8_t> memory; ///< In `storage`.
  std::optional<ApplicationPin> pin;
  Callbacks release_function;
  std::unique_ptr<ScratchFile> file;
  uint64_t start = 0; ///< Of the model's bytes in `file`.

  Code code = Code::bytes;
  bool default_stream = false;
  bool borrows = false; ///< Work on the stream uses memory that no callback says it is done with.
};

/// A step, with what it lends to the library and what it has seen.
struct Turn {
  const Step &step;
  const Expectation &expected;
  Bytes sent = {};
  std::vector<Bytes> seen = {};
  std::optional<ferry_status> given = {};  ///< To its host function or task.
  std::vector<ferry_status> returned = {}; ///< By its task's copies.
  std::function<ferry_status(ferry_buffer *const *, ferry_status)> task = {};
};

/// Does to the bytes what a Call describes, and returns what it read. Device memory has a null pointer.
std::vector<Bytes> use_on_host(const std::vector<Argument> &arguments, const std::vector<uint8_t *> &pointers,
                               uint32_t seed) {
  std::vector<Bytes> seen(arguments.size());
  for (size_t index = 0; index < arguments.size(); ++index)
    if (pointers[index] && arguments[index].reads())
      seen[index].assign(pointers[index], pointers[index] + arguments[index].span.size);
  for (size_t index = 0; index < arguments.size(); ++index) {
    if (!pointers[index] || !arguments[index].writes())
      continue;
    const bool adds = arguments[index].reads();
    uint8_t *byte = pointers[index];
    for (const uint8_t value : pattern(arguments[index].span.size, seed)) {
      *byte = adds ? *byte + value : value;
      ++byte;
    }
  }
  return seen;
}

class Runner {
public:
  explicit Runner(const Plan &plan) : plan_(plan), slots_(plan.program.objects) {
    for (size_t index = 0; index < plan.expectations.size(); ++index)
      turns_.push_back({plan.program.steps[index], plan.expectations[index]});
  }

  Outcome run() {
    for (auto first = turns_.begin(); first != turns_.end() && !judge_.failed();) {
      const Caller caller = first->step.caller;
      const auto last = std::find_if(first, turns_.end(), [&](const Turn &turn) {
        return caller.section == 0 ? turn.step.caller != caller : turn.step.caller.section != caller.section;
      });
      const std::span<Turn> batch(first, last);
      if (caller.section != 0)
        run_section(batch);
      else
        on_threads({caller.thread}, [&](uint32_t) { run_thread(batch, caller); });
      first = last;
    }
    finish();
    if (!judge_.failed())
      compare_results();
    return judge_.outcome();
  }

private:
  // ---- Threads ----

  /// Calls `job` on all those threads at once, and waits for them. Number 0 is this one.
  void on_threads(const std::set<uint32_t> &numbers, const std::function<void(uint32_t)> &job) {
    for (const uint32_t number : numbers)
      if (number != 0)
        threads_[number].start([&job, number] { job(number); });
    if (numbers.contains(0))
      job(0);
    for (auto &[number, thread] : threads_)
      thread.wait();
  }

  void run_section(std::span<Turn> batch) {
    open_all();
    std::set<uint32_t> numbers;
    for (const Turn &turn : batch)
      numbers.insert(turn.step.caller.thread);
    std::latch start(static_cast<ptrdiff_t>(numbers.size()));
    on_threads(numbers, [&](uint32_t number) {
      const Caller caller{batch.front().step.caller.section, number};
      start.arrive_and_wait();
      run_thread(batch, caller);
      for (const Turn &turn : batch)
        if (const auto *hold = std::get_if<Hold>(&turn.step.operation); hold && turn.step.caller == caller)
          slot(hold->id).gate.reset();
    });
  }

  void run_thread(std::span<Turn> batch, Caller caller) {
    for (Turn &turn : batch) {
      if (turn.step.caller != caller || judge_.failed())
        continue;
      open(turn.expected.open_first);
      checked(turn, [&] { std::visit([&](const auto &op) { perform(op, turn); }, turn.step.operation); });
      if (!std::holds_alternative<Open>(turn.step.operation) &&
          !std::holds_alternative<MakeFile>(turn.step.operation) &&
          !std::holds_alternative<MakeMemory>(turn.step.operation))
        judge_.count_operation();
    }
  }

  void pause() const { std::this_thread::sleep_for(std::chrono::microseconds(plan_.program.pause_us)); }

  void open(const std::set<Id> &gates) {
    if (!gates.empty())
      pause();
    for (const Id gate : gates)
      slot(gate).gate.reset();
  }

  void open_all() {
    pause();
    for (Slot &each : slots_)
      each.gate.reset();
  }

  void finish() {
    open_all();
    for (const Slot &each : slots_)
      if (each.context)
        ferry_ctx_sync(each.context); // Only to wait: a program that wants the status has a Sync.
    for (Slot &each : slots_)
      judge_.watch([] { return "at the last releases"; }, [&] { release(each); });
    callbacks_.wait();
    for (Slot &each : slots_)
      each.release_function.wait();
    judge_.watch([] { return "while lifting the last poison"; }, [&] { lift_poison(); });
  }

  /// The next program may be given the same addresses.
  void lift_poison() {
    const Ctx host = make_ctx("host", FERRY_CTX_PRIVATE);
    const auto lift = [&](std::span<uint8_t> bytes) {
      if (bytes.empty())
        return;
      Buffer wrapped;
      must(ferry_buffer_wrap(host, bytes.data(), bytes.size(), 0, nullptr, nullptr, wrapped.out()));
      must(ferry_buffer_sync(wrapped, 0, bytes.size(), FERRY_OUT));
    };
    for (const Slot &each : slots_)
      lift(each.memory);
    for (Turn &turn : turns_)
      if (std::holds_alternative<Read>(turn.step.operation))
        std::ranges::for_each(turn.seen, lift);
  }

  // ---- Comparing ----

  void checked(const Turn &turn, const std::function<void()> &body) {
    judge_.watch([&] { return "step " + std::to_string(&turn - turns_.data()); }, body);
  }

  void compare_results() {
    for (const Turn &turn : turns_) {
      checked(turn, [&] {
        if (turn.given)
          judge_.compare(*turn.given, turn.expected.status);
        for (size_t index = 0; index < turn.returned.size(); ++index)
          judge_.compare(turn.returned[index], turn.expected.copies[index]);
        for (size_t index = 0; index < turn.seen.size(); ++index)
          judge_.compare(turn.seen[index], turn.expected.seen[index]);
      });
    }
    for (const auto &entry : plan_.final_memory) {
      const auto where = [&] { return (std::ostringstream() << "at the end, in " << entry.first).str(); };
      judge_.watch(where, [&] { compare_at_end(slot(entry.first), entry.second); });
    }
  }

  void compare_at_end(const Slot &object, const Cells &cells) {
    if (!object.file)
      return judge_.compare(object.memory, cells);
    if (const uint64_t size = object.file->size(); size != object.start + cells.size())
      throw std::runtime_error("the size is " + std::to_string(size) + ", but the model has " +
                               std::to_string(object.start + cells.size()));
    judge_.compare(object.file->read(object.start, cells.size()), cells);
  }

  void inspect(Turn &turn) {
    if (const auto &[file, offset, size] = turn.expected.inspected; file)
      turn.seen = {slot(file).file->read(slot(file).start + offset, size)};
  }

  // ---- Arguments ----

  Slot &slot(Id id) { return slots_[id.number]; }
  ferry_buffer *buffer(const Span &span) { return slot(span.object).buffer; }

  /// Null for device memory and files.
  uint8_t *pointer(const Span &span) {
    void *base = slot(span.object).memory.data();
    if (span.object.kind == Kind::buffer)
      ferry_buffer_host_pointer(buffer(span), &base);
    return base ? static_cast<uint8_t *>(base) + span.offset : nullptr;
  }

  /// NULL where that stands for the stream.
  ferry_stream *stream_for(Id id, const ferry_ctx *context) {
    const Slot &stream = slot(id);
    return stream.default_stream && ferry_stream_ctx(stream.stream) == context ? nullptr
                                                                               : stream.stream.get();
  }
  ferry_stream *stream_for(Id id, const Span &span) { return stream_for(id, ferry_buffer_ctx(buffer(span))); }

  void write(const Span &dst, const uint8_t *src, Id stream, const Turn &turn) {
    if (!stream)
      return judge_.compare_returned(ferry_buffer_write(buffer(dst), dst.offset, src, dst.size),
                                     turn.expected.status);
    slot(stream).borrows = true;
    must(ferry_buffer_write_async(buffer(dst), dst.offset, src, dst.size, stream_for(stream, dst)));
  }

  void read(uint8_t *dst, const Span &src, Id stream, const Turn &turn) {
    if (!stream)
      return judge_.compare_returned(ferry_buffer_read(dst, buffer(src), src.offset, src.size),
                                     turn.expected.status);
    slot(stream).borrows = true;
    must(ferry_buffer_read_async(dst, buffer(src), src.offset, src.size, stream_for(stream, src)));
  }

  /// Makes a call after which the library owes one Callbacks::arrive().
  static void with_callback(Callbacks &callbacks, const std::function<void()> &make_call) {
    callbacks.expect();
    try {
      make_call();
    } catch (...) {
      callbacks.arrive();
      throw;
    }
  }

  void queue(ferry_stream *stream, const std::function<void(ferry_status)> &body, ferry_status result,
             const std::vector<ferry_arg> &args) {
    const auto function = [this, body, result](ferry_status status) {
      body(status);
      callbacks_.arrive();
      return result;
    };
    with_callback(callbacks_, [&] { call(stream, function, args); });
  }

  /// The pause gives a copy that wrongly does not wait the time to overtake `body`.
  void queue_helper(const Helper &helper, const std::function<void()> &body) {
    ferry_stream *stream = slot(helper.stream).stream;
    const auto function = [this, body](auto...) {
      pause();
      body();
      callbacks_.arrive();
      return ferry_status{FERRY_OK};
    };
    with_callback(callbacks_, [&] { helper.is_task ? task(stream, {}, function) : call(stream, function); });
  }

  void follow(Id waiting, Id awaited) {
    if (waiting != awaited)
      must(ferry_stream_wait(slot(waiting).stream, record(slot(awaited).stream)));
  }

  // An event would tell when a stream's work has ended too, but it would keep the context alive.
  void release(Slot &object) {
    if (object.stream && object.borrows)
      queue(object.stream, [](ferry_status) {}, FERRY_OK, {});
    object.context.reset();
    object.stream.reset();
    object.event.reset();
    object.kernel.reset();
    object.buffer.reset();
  }

  // ---- Operations ----

  void perform(const MakeContext &op, Turn &) {
    slot(op.id).context = make_ctx(op.device, op.shared ? 0 : FERRY_CTX_PRIVATE);
    if (op.shared) { // The last program may have left it a failure to report.
      ferry_ctx_sync(slot(op.id).context);
      ferry_stream_sync(default_stream(slot(op.id).context));
    }
  }
  void perform(const MakeStream &op, Turn &) {
    slot(op.id).stream = (op.is_default ? default_stream : make_stream)(slot(op.context).context);
    slot(op.id).default_stream = op.is_default;
  }
  void perform(const MakeMemory &op, Turn &) {
    // What is pinned shares no page with other memory.
    const size_t page = op.pin ? static_cast<size_t>(getpagesize()) : 0;
    const size_t alignment = op.boundary != 0 ? 2 * MiB : 1;
    Slot &arena = slot(op.id);
    arena.storage = std::make_unique_for_overwrite<uint8_t[]>(op.size + alignment - 1 + 2 * page);
    uint8_t *start = arena.storage.get() + page;
    start += (0 - reinterpret_cast<uintptr_t>(start) - op.boundary) % alignment;
    arena.memory = {start, op.size};
    if (op.pin) {
      const size_t before = reinterpret_cast<uintptr_t>(start) % page;
      const std::span pages(start - before, (before + op.pin->size + page - 1) / page * page);
      arena.pin.emplace(op.pin->device, pages, op.pin->portable);
    }
    std::ranges::copy(pattern(op.size, op.seed), arena.memory.begin());
  }
  void perform(const Alloc &op, Turn &) {
    ferry_ctx *context = slot(op.context).context;
    ferry_buffer **out = slot(op.id).buffer.out();
    must(op.stream ? ferry_buffer_alloc_async(context, op.size, op.flags, stream_for(op.stream, context), out)
                   : ferry_buffer_alloc(context, op.size, op.flags, out));
  }
  void perform(const Wrap &op, Turn &) {
    Slot &made = slot(op.id);
    const auto wrap = [&](void (*released)(void *)) {
      must(ferry_buffer_wrap(slot(op.context).context, pointer(op.arena), op.arena.size, op.flags, released,
                             &made.release_function, made.buffer.out()));
    };
    if (!op.has_release_function)
      return wrap(nullptr);
    with_callback(made.release_function,
                  [&] { wrap([](void *callbacks) { static_cast<Callbacks *>(callbacks)->arrive(); }); });
  }
  void perform(const MakeFile &op, Turn &) {
    slot(op.id).start = op.start;
    slot(op.id).file = std::make_unique<ScratchFile>(op.on_disk);
    slot(op.id).file->write(op.start, pattern(op.length, op.seed));
  }
  void perform(const WrapFile &op, Turn &) {
    const Slot &wrapped = slot(op.file.object);
    must(ferry_buffer_wrap_file(
        slot(op.context).context,
        wrapped.file->open((op.writable ? O_RDWR : O_RDONLY) | (op.direct ? O_DIRECT : 0)),
        wrapped.start + op.file.offset, op.file.size, op.flags, slot(op.id).buffer.out()));
  }
  void perform(const View &op, Turn &) {
    slot(op.id).buffer = view(buffer(op.of), op.of.offset, op.of.size, op.flags);
  }
  void perform(const Transfer &op, Turn &) {
    ferry_ctx *context = slot(op.context).context;
    must(ferry_buffer_transfer(context, buffer(op.src), op.src.offset, op.src.size, op.flags,
                               stream_for(op.stream, context), slot(op.id).buffer.out()));
  }
  void perform(const MakeKernel &op, Turn &) {
    must(make_kernel(slot(op.context).context, op.code, slot(op.id).kernel.out()));
    slot(op.id).code = op.code;
  }
  void perform(const Release &op, Turn &turn) {
    release(slot(op.object));
    if (turn.expected.awaited_wrap)
      slot(turn.expected.awaited_wrap).release_function.wait();
  }
  void perform(const Trim &op, Turn &) { must(ferry_ctx_trim(slot(op.context).context)); }

  void perform(const Write &op, Turn &turn) {
    turn.sent = pattern(op.dst.size, op.producer.stream ? ~op.seed : op.seed);
    if (const Id producer = op.producer.stream) {
      queue_helper(op.producer, [&] { std::ranges::copy(pattern(op.dst.size, op.seed), turn.sent.begin()); });
      if (op.producer.through_bytes)
        perform(Fill{op.dst, 1, op.seed, producer}, turn);
      else
        follow(op.stream, producer);
    }
    write(op.dst, turn.sent.data(), op.stream, turn);
  }
  void perform(const Read &op, Turn &turn) {
    turn.seen.resize(op.consumer.stream ? 2 : 1, Bytes(op.src.size));
    read(turn.seen[0].data(), op.src, op.stream, turn);
    if (op.consumer.stream) {
      follow(op.consumer.stream, op.stream);
      queue_helper(op.consumer, [&] { turn.seen[1] = turn.seen[0]; });
    }
  }
  void perform(const Copy &op, Turn &turn) {
    const auto &[dst, src, raw, stream] = op;
    if (raw == Copy::Raw::dst)
      read(pointer(dst), src, stream, turn);
    else if (raw == Copy::Raw::src)
      write(dst, pointer(src), stream, turn);
    else if (stream)
      must(ferry_buffer_copy_async(buffer(dst), dst.offset, buffer(src), src.offset, src.size,
                                   stream_for(stream, dst)));
    else
      judge_.compare_returned(ferry_buffer_copy(buffer(dst), dst.offset, buffer(src), src.offset, src.size),
                              turn.expected.status);
  }
  void perform(const ArrayCopy &op, Turn &) {
    const ferry_array to = op.to.in(slot(op.dst).buffer), from = op.from.in(slot(op.src).buffer);
    ferry_stream *stream = stream_for(op.stream, Span{op.dst});
    if (!op.indices)
      return must(ferry_array_copy_async(&to, &from, stream));
    const Indices lent = *op.indices; // The library must have read them by the time that it returns.
    const auto list = [](const Shape &positions) { return positions.empty() ? nullptr : positions.data(); };
    must(ferry_array_copy_indexed_async(&to, list(lent.to), &from, list(lent.from), lent.count, lent.axis,
                                        stream));
  }
  void perform(const Batch &op, Turn &) {
    std::vector<ferry_copy> copies;
    copies.reserve(op.entries.size());
    for (const auto &[dst, src] : op.entries)
      copies.push_back({buffer(dst), dst.offset, buffer(src), src.offset, src.size});
    must(ferry_buffer_copy_batch_async(copies.data(), copies.size(),
                                       stream_for(op.stream, op.entries[0].dst)));
  }
  void perform(const Fill &op, Turn &) {
    must(ferry_buffer_fill_async(buffer(op.dst), op.dst.offset, op.dst.size,
                                 pattern(op.pattern_size, op.seed).data(), op.pattern_size,
                                 stream_for(op.stream, op.dst)));
  }
  void perform(const Flush &op, Turn &turn) {
    must(ferry_buffer_flush_async(slot(op.buffer).buffer, stream_for(op.stream, Span{op.buffer})));
    if (op.inspected)
      perform(Sync{op.stream}, turn);
    inspect(turn);
  }
  void perform(const Burst &op, Turn &) {
    const auto offset = [&](size_t index) { return op.span.offset + index % op.span.size; };
    ferry_stream *stream = stream_for(op.stream, op.span);
    for (size_t index = 0; index < op.count; ++index)
      must(ferry_buffer_copy_async(buffer(op.span), offset(index), buffer(op.span), offset(index + 1), 1,
                                   stream));
  }
  void perform(const Launch &op, Turn &) {
    std::vector<ferry_arg> args;
    for (const auto &[argument, host] : op.memory) {
      const auto &[span, access] = argument;
      args.push_back(host ? ferry_arg_host(pointer(span), span.size, access)
                          : ferry_arg_range(buffer(span), span.offset, span.size, access));
      slot(op.stream).borrows |= host;
    }
    const Slot &object = slot(op.kernel);
    must(
        launch(object.kernel, object.code, op, args, stream_for(op.stream, ferry_kernel_ctx(object.kernel))));
    judge_.count_launch();
  }
  void perform(const Call &op, Turn &turn) {
    std::vector<ferry_arg> args;
    std::vector<uint8_t *> pointers;
    for (const auto &[span, access] : op.arguments) {
      args.push_back(arg(buffer(span), access, span.offset, span.size));
      pointers.push_back(pointer(span));
    }
    const auto body = [&op, &turn, pointers](ferry_status status) {
      turn.given = status;
      turn.seen = use_on_host(op.arguments, pointers, op.seed);
    };
    queue(slot(op.stream).stream, body, op.result, args);
  }
  void perform(const Task &op, Turn &turn) {
    std::vector<ferry_arg> args;
    args.reserve(op.parts.size());
    for (const auto &[span, access] : op.parts)
      args.push_back(arg(buffer(span), access, span.offset, span.size));
    TaskBody body{op, turn.expected.copies, {}, std::chrono::microseconds(plan_.program.pause_us)};
    for (const Task::InnerCopy &copy : op.copies) {
      const Span &raw = copy.raw == Copy::Raw::dst ? copy.dst : copy.src;
      body.pointers.push_back(raw.object.kind == Kind::arena ? pointer(raw) : nullptr);
    }
    turn.task = [this, &turn, body](ferry_buffer *const *parts, ferry_status status) {
      turn.given = status;
      if (status == FERRY_OK)
        checked(turn, [&] { status = body.run(parts, turn.returned); });
      return status;
    };
    const auto function = [](void *user, ferry_buffer *const *parts, ferry_status status) {
      return static_cast<Turn *>(user)->task(parts, status);
    };
    slot(op.stream).borrows = true;
    must(ferry_stream_task(slot(op.stream).stream, function, &turn, args.data(), args.size()));
  }
  void perform(const HostAccess &op, Turn &turn) {
    const auto &[span, access] = op.argument;
    judge_.compare_returned(ferry_buffer_sync(buffer(span), span.offset, span.size, access),
                            turn.expected.status);
    if (turn.expected.status == 0)
      turn.seen = use_on_host({op.argument}, {pointer(span)}, op.seed);
    inspect(turn);
  }
  void perform(const Verify &op, Turn &turn) {
    ferry_buffer *source = slot(op.buffer).buffer;
    const std::span<const Cell> cells = turn.expected.seen.front();
    for (size_t begin = 0, end = 0; begin < cells.size(); begin = end) {
      const Failures poison = cells[begin].poison;
      while (end < cells.size() && cells[end].poison == poison)
        ++end;
      if (poison == uncertain)
        continue;
      if (poison == 0) {
        Bytes bytes(end - begin);
        judge_.compare_returned(ferry_buffer_read(bytes.data(), source, begin, bytes.size()), 0);
        judge_.compare(bytes, cells.subspan(begin, end - begin), begin);
        continue;
      }
      uint8_t byte = 0;
      for (const size_t at : {begin, begin + (end - begin) / 2, end - 1})
        judge_.compare(ferry_buffer_read(&byte, source, at, 1), poison);
    }
  }

  void perform(const Hold &op, Turn &) { slot(op.id).gate.emplace(slot(op.stream).stream); }
  void perform(const Open &op, Turn &) { open({op.gate}); }
  void perform(const Record &op, Turn &) { slot(op.id).event = record(slot(op.stream).stream, op.flags); }
  void perform(const StreamWait &op, Turn &) {
    must(ferry_stream_wait(slot(op.stream).stream, slot(op.event).event));
  }
  void perform(const Sync &op, Turn &turn) {
    const Slot &object = slot(op.object);
    const auto wait_for_event = [&] {
      ferry_status status = FERRY_OK;
      while ((status = ferry_event_wait(object.event, op.polls ? 0 : FERRY_FOREVER)) == FERRY_ERR_TIMEOUT)
        std::this_thread::sleep_for(std::chrono::microseconds(20));
      return status;
    };
    judge_.compare_returned(object.stream  ? ferry_stream_sync(object.stream)
                            : object.event ? wait_for_event()
                                           : ferry_ctx_sync(object.context),
                            turn.expected.status);
  }
  void perform(const Poll &op, Turn &turn) {
    if (pending(slot(op.stream).stream) == 0 && turn.expected.busy)
      throw std::runtime_error("nothing is pending, but a gate holds the stream");
  }

  const Plan &plan_;
  std::vector<Slot> slots_;
  std::vector<Turn> turns_;
  Callbacks callbacks_;
  Judge judge_;
  std::map<uint32_t, Thread> threads_;
};

} // namespace

Outcome run(const Plan &plan) { return Runner(plan).run(); }

} // namespace ferry::test::model
