#include "run.hpp"

#include "kernels.hpp"
#include "support/devices.hpp"
#include "support/native.hpp"

#include <algorithm>
#include <cstring>

namespace ferry::test {
namespace {

#define MAKE(Owner, function, ...) make<Owner>(#function, function, __VA_ARGS__)

constexpr uint8_t margin_byte = 0xa5;

void compare(const char *what, const uint8_t *actual, const uint8_t *expected, size_t size) {
  if (std::memcmp(actual, expected, size) != 0)
    complain(std::string("wrong bytes with FERRY_OK from ") + what + ": " +
             difference({actual, size}, {expected, size}));
}

/// Writes a few bytes on a stream, and reads them back. Returns the first failure.
ferry_status round_trip(ferry_buffer *buffer, ferry_stream *stream) {
  static uint64_t seed = 0;
  const Bytes sent = pattern(Tracked::slack, ++seed);
  Bytes received(sent.size());
  const ferry_status written = ferry_buffer_write_async(buffer, 0, sent.data(), sent.size(), stream);
  const ferry_status read =
      written != FERRY_OK ? written : ferry_buffer_read(received.data(), buffer, 0, received.size());
  const ferry_status synced = ferry_stream_sync(stream);
  if (read == FERRY_OK)
    compare("the next operation", received.data(), sent.data(), sent.size());
  return read != FERRY_OK ? read : synced;
}

void released(void *owed) { --*static_cast<std::atomic<int> *>(owed); }

void add1(uint8_t *dst, const uint8_t *src, size_t size) {
  std::transform(src, src + size, dst, [](uint8_t byte) { return byte + 1; });
}

} // namespace

ferry_buffer *Region::handle() const { return buffer->handle; }
ferry_arg Region::argument(ferry_access access) const {
  return ferry_arg_range(handle(), offset, size, access);
}
uint8_t *Region::expected() const { return &buffer->expected.at(offset); }

Region Tracked::next(size_t size) {
  return regions.emplace_back(Region{this, used(), size + slack}).first(size);
}

// ---- Making handles ----

// A refused call is made again, since the next operation has to work.
template <class Owner>
Owner Run::make(const char *call, auto function, auto... arguments) {
  for (bool first_try = true;; first_try = false) {
    Owner owner;
    auto **result = owner.out();
    *result = reinterpret_cast<decltype(owner.get())>(this); // The call must overwrite it.
    const ferry_status status = function(arguments..., result);
    if ((status == FERRY_OK) != (*result != nullptr) || static_cast<void *>(*result) == this)
      complain(std::string(call) + " left a result that does not fit its status, " + with_message(status));
    // A driver that fails while it loads stays absent, and says why.
    if (status == FERRY_ERR_NO_DEVICE && judge.struck() && parties_.empty() &&
        std::strstr(ferry_last_error(), judge.fault().mention.c_str()))
      throw CannotGoOn();
    if (judge.accepted(call, status))
      return owner;
    if (!first_try && std::is_same_v<Owner, Ctx> && !std::strstr(ferry_last_error(), "only a new process"))
      complain("no new context can be made: " + with_message(status));
    if (!first_try)
      throw CannotGoOn();
  }
}

Party &Run::party(const std::string &device, uint32_t flags) {
  Party &party = parties_.emplace_back(Party{device, MAKE(Ctx, ferry_ctx_make, device.c_str(), flags)});
  party.stream = MAKE(Stream, ferry_ctx_get_stream, party.ctx.get());
  party.other = MAKE(Stream, ferry_stream_make, party.ctx.get(), 0U);
  return party;
}

Tracked &Run::alloc(const Party &party, uint32_t flags, ferry_stream *stream, size_t size) {
  flags |= FERRY_BUFFER_ZERO;
  Buffer handle = stream ? MAKE(Buffer, ferry_buffer_alloc_async, party.ctx.get(), size, flags, stream)
                         : MAKE(Buffer, ferry_buffer_alloc, party.ctx.get(), size, flags);
  return buffers_.emplace_back(Tracked{std::move(handle), Bytes(size)});
}

Tracked &Run::wrap(const Party &party, std::span<uint8_t> memory, uint32_t flags) {
  Buffer handle = MAKE(Buffer, ferry_buffer_wrap, party.ctx.get(), memory.data(), memory.size(), flags,
                       released, &releases_owed_);
  ++releases_owed_;
  return buffers_.emplace_back(Tracked{std::move(handle), {memory.begin(), memory.end()}});
}

Tracked &Run::wrap(const Party &party, uint32_t flags) {
  return wrap(party, fresh_bytes(buffer_size), flags);
}

Region Run::adopt(Buffer handle, Region source) {
  Tracked &buffer =
      buffers_.emplace_back(Tracked{std::move(handle), {source.expected(), source.expected() + source.size}});
  return buffer.regions.emplace_back(Region{&buffer, 0, source.size});
}

Region Run::view(Region region) {
  return adopt(
      MAKE(Buffer, ferry_buffer_view, region.handle(), region.offset, region.size, FERRY_BUFFER_READ_ONLY),
      region);
}

Region Run::transfer(const Party &to, Region src, ferry_stream *stream) {
  return adopt(
      MAKE(Buffer, ferry_buffer_transfer, to.ctx.get(), src.handle(), src.offset, src.size, 0U, stream), src);
}

ferry_event *Run::record(ferry_stream *stream, uint32_t flags) {
  return events_.emplace_back(MAKE(Event, ferry_stream_record, stream, flags));
}

Launcher &Run::kernel(const Party &party, const ferry_kernel_source &source) {
  return kernels_.emplace_back(Launcher{MAKE(Kernel, ferry_kernel_make, party.ctx.get(), &source),
                                        source.kind == FERRY_SOURCE_NATIVE ? block_size : 0,
                                        executes_kernels(party.device)});
}

// ---- Files ----

Tracked &Run::file(const Party &party, size_t size, size_t length, int open_flags) {
  const ScratchFile &file = files_.emplace_back(open_flags != 0);
  Bytes contents = fresh_bytes(length);
  file.write(0, Bytes(Tracked::file_margin, margin_byte));
  file.write(Tracked::file_margin, contents);
  contents.resize(size);
  const auto wrap_file = [&](ferry_ctx *ctx, ferry_buffer **out) {
    const ferry_status status =
        ferry_buffer_wrap_file(ctx, file.open(O_RDWR | open_flags), Tracked::file_margin, size, 0, out);
    if (file.size() != Tracked::file_margin + (status == FERRY_OK ? size : length))
      complain("the file's size does not fit the status of its wrap, " + with_message(status));
    return status;
  };
  Buffer handle = make<Buffer>("ferry_buffer_wrap_file", wrap_file, party.ctx.get());
  return buffers_.emplace_back(Tracked{std::move(handle), std::move(contents), {}, &file});
}

Region Run::wrap_again(const Party &party, Region region) {
  const Descriptor reader = region.buffer->file->open(O_RDONLY);
  return adopt(MAKE(Buffer, ferry_buffer_wrap_file, party.ctx.get(), int{reader},
                    Tracked::file_margin + region.offset, region.size, 0U),
               region);
}

void Run::flush(Region bytes, ferry_stream *stream) {
  const Buffer part = MAKE(Buffer, ferry_buffer_view, bytes.handle(), bytes.offset, bytes.size, 0U);
  ACCEPTED(judge, ferry_buffer_flush_async, part, stream);
}

// ---- Other libraries' objects ----

void Run::prepare_application(const std::string &device) {
  const uint64_t before = vendor_objects();
  application_ = make_belongings(device, buffer_size);
  application_objects_ = vendor_objects() - before;
}

Party &Run::adopt_party(const std::string &device) {
  if (!application_.call)
    return party(device);
  // Unlike a new context, an adopted one cannot be had again once it is lost.
  Ctx ctx;
  for (int tries = 0;
       !judge.accepted(application_.call, application_.adopt_context(released, &releases_owed_, ctx.out()));)
    if (++tries == 2)
      throw CannotGoOn();
  releases_owed_ += application_.context_is_released ? 1 : 0;
  Party &party = parties_.emplace_back(Party{device, std::move(ctx)});
  party.stream = MAKE(Stream, ferry_ctx_get_stream, party.ctx.get());
  if (void *native = nullptr;
      has_native_streams(device) && ACCEPTED(judge, ferry_stream_native, party.stream, &native)) {
    party.other = MAKE(Stream, ferry_stream_adopt, party.ctx.get(), native, released, &releases_owed_);
    ++releases_owed_;
  } else {
    party.other = MAKE(Stream, ferry_stream_make, party.ctx.get(), 0U);
  }
  return party;
}

Tracked &Run::adopt_memory(const Party &party) {
  void *native = application_.call ? application_.memory : fresh_bytes(buffer_size).data();
  Buffer handle =
      MAKE(Buffer, ferry_buffer_adopt, party.ctx.get(), native, buffer_size, 0U, released, &releases_owed_);
  ++releases_owed_;
  Tracked &buffer = buffers_.emplace_back(Tracked{std::move(handle), Bytes(buffer_size)});
  const uint8_t zero = 0;
  for (int tries = 0;
       !ACCEPTED(judge, ferry_buffer_fill_async, buffer.handle, 0, buffer_size, &zero, 1, party.stream);)
    if (++tries == 2)
      throw CannotGoOn();
  return buffer;
}

Tracked &Run::wrap_applications_pin(const Party &party) {
  std::ranges::copy(fresh_bytes(buffer_size), application_.pinned);
  return wrap(party, {application_.pinned, buffer_size}, 0);
}

Region Run::adopt_again(Region region) {
  void *native = nullptr;
  size_t offset = 0;
  if (!ACCEPTED(judge, ferry_buffer_native, region.handle(), &native, &offset))
    return region;
  const Buffer whole = MAKE(Buffer, ferry_buffer_adopt, ferry_buffer_ctx(region.handle()), native,
                            buffer_size, 0U, released, &releases_owed_);
  ++releases_owed_;
  return adopt(
      MAKE(Buffer, ferry_buffer_view, whole.get(), region.offset, region.size, FERRY_BUFFER_READ_ONLY),
      region);
}

void Run::bracket(Region bytes, ferry_stream *stream) {
  const ferry_arg argument = bytes.argument(FERRY_INOUT);
  if (CLEAN(judge, ferry_stream_begin_native, stream, &argument, 1))
    ACCEPTED(judge, ferry_stream_end_native, stream, FERRY_OK);
}

void Run::await(Region bytes) {
  const Event event = MAKE(Event, ferry_buffer_record, bytes.handle(), bytes.offset, bytes.size, FERRY_IN);
  CLEAN(judge, ferry_event_wait, event, FERRY_FOREVER);
}

// ---- Moving bytes ----

// They differ from run to run, because a new block may be an earlier run's.
Bytes &Run::fresh_bytes(size_t size) {
  static uint64_t seed = 0;
  return host_memory_.emplace_back(pattern(size, ++seed));
}

Region Run::write(Tracked &buffer, size_t size, ferry_stream *stream) {
  const Region dst = buffer.next(size);
  const uint8_t *src = fresh_bytes(size).data();
  if (stream ? ACCEPTED(judge, ferry_buffer_write_async, dst.handle(), dst.offset, src, size, stream)
             : CLEAN(judge, ferry_buffer_write, dst.handle(), dst.offset, src, size))
    std::memcpy(dst.expected(), src, size);
  return dst;
}

void Run::read(Region src, ferry_stream *stream) {
  uint8_t *dst = fresh_bytes(src.size).data();
  if (!stream && CLEAN(judge, ferry_buffer_read, dst, src.handle(), src.offset, src.size))
    compare("a blocking read", dst, src.expected(), src.size);
  if (stream && ACCEPTED(judge, ferry_buffer_read_async, dst, src.handle(), src.offset, src.size, stream))
    raw_reads_.push_back({stream, dst, {src.expected(), src.expected() + src.size}});
}

void Run::note_route(Region dst, Region src) {
  if (routes_)
    routes_->insert(route(dst.handle(), src.handle()));
}

Region Run::copy(Region dst, Region src, ferry_stream *stream) {
  ferry_buffer *to = dst.handle();
  ferry_buffer *from = src.handle();
  if (stream ? ACCEPTED(judge, ferry_buffer_copy_async, to, dst.offset, from, src.offset, src.size, stream)
             : CLEAN(judge, ferry_buffer_copy, to, dst.offset, from, src.offset, src.size))
    std::memmove(dst.expected(), src.expected(), src.size);
  note_route(dst, src);
  return dst;
}

Region Run::copy(Tracked &dst, Region src, ferry_stream *stream) {
  return copy(dst.next(src.size), src, stream);
}

Region Run::shift(Region src, ferry_stream *stream) {
  return copy({src.buffer, src.offset + Tracked::slack / 2, src.size}, src, stream);
}

Region Run::copy_array(Region dst, Array to, Region src, Array from, ferry_stream *stream) {
  to.offset += dst.offset;
  from.offset += src.offset;
  const ferry_array written = to.in(dst.handle()), read = from.in(src.handle());
  if (ACCEPTED(judge, ferry_array_copy_async, &written, &read, stream))
    dst.buffer->expected = copied(dst.buffer->expected, to, src.buffer->expected, from);
  return dst;
}

Region Run::copy_array(Tracked &dst, const Array &to, Region src, const Array &from, ferry_stream *stream) {
  return copy_array(dst.next(to.end()), to, src, from, stream);
}

Region Run::copy_pages(Region dst, const Array &to, const Shape &dst_pages, Region src, const Array &from,
                       const Shape &src_pages, ferry_stream *stream) {
  note_route(dst, src);
  const size_t count = std::max(dst_pages.size(), src_pages.size());
  ferry_array written = to.in(dst.handle()), read = from.in(src.handle());
  written.offset = dst.offset;
  read.offset = src.offset;
  const auto list = [](const Shape &pages) { return pages.empty() ? nullptr : pages.data(); };
  if (!ACCEPTED(judge, ferry_array_copy_indexed_async, &written, list(dst_pages), &read, list(src_pages),
                count, 0, stream))
    return dst;
  const Bytes before = src.buffer->expected;
  for (size_t index = 0; index < count; ++index) {
    const auto page = [&](const Array &array, const Shape &pages, Region region) {
      Array one{array.type, {array.shape.begin() + 1, array.shape.end()}};
      one.offset = region.offset + (pages.empty() ? index : pages[index]) * one.end();
      return one;
    };
    dst.buffer->expected =
        copied(dst.buffer->expected, page(to, dst_pages, dst), before, page(from, src_pages, src));
  }
  return dst;
}

Region Run::scatter(Tracked &buffer, Region src, size_t pieces, ferry_stream *stream, bool chains) {
  const size_t size = src.size / pieces;
  const Region dst = buffer.next(size * pieces);
  std::vector<ferry_copy> copies;
  for (size_t at = 0; at < dst.size; at += size)
    copies.push_back({dst.handle(), dst.offset + at, src.handle(), src.offset + dst.size - size - at, size});
  if (chains)
    copies.push_back({dst.handle(), dst.offset + size, dst.handle(), dst.offset, size});
  if (ACCEPTED(judge, ferry_buffer_copy_batch_async, copies.data(), copies.size(), stream))
    for (const ferry_copy &copy : copies)
      std::memcpy(&buffer.expected.at(copy.dst_offset),
                  &(copy.src == dst.handle() ? dst : src).buffer->expected.at(copy.src_offset), size);
  return dst;
}

Region Run::fill(Tracked &buffer, size_t size, size_t pattern_size, ferry_stream *stream) {
  const Region dst = buffer.next(size);
  const Bytes &unit = fresh_bytes(pattern_size);
  if (ACCEPTED(judge, ferry_buffer_fill_async, dst.handle(), dst.offset, size, unit.data(), unit.size(),
               stream))
    std::memcpy(dst.expected(), repeated(unit, size).data(), size);
  return dst;
}

// ---- Launching ----

bool Run::launch(const Launcher &kernel, ferry_arg dst, ferry_arg src, uint32_t failure,
                 ferry_stream *stream) {
  if (!kernel.executes)
    dst.access = FERRY_INOUT;
  const auto count = static_cast<uint32_t>(src.size);
  const ferry_arg args[] = {dst, src, ferry_arg_value(&count, sizeof count),
                            ferry_arg_value(&failure, sizeof failure)};
  ferry_grid grid = ferry_grid_for(count, block_size);
  grid.shared_bytes = kernel.shared_bytes;
  return ACCEPTED(judge, ferry_kernel_launch, kernel.handle, &grid, args, std::size(args), stream);
}

Region Run::launch(const Launcher &kernel, Region dst, Region src, ferry_stream *stream) {
  if (launch(kernel, dst.argument(FERRY_OUT), src.argument(FERRY_IN), 0, stream) && kernel.executes)
    add1(dst.expected(), src.expected(), src.size);
  return dst;
}

Region Run::launch(const Launcher &kernel, Tracked &dst, Region src, ferry_stream *stream) {
  return launch(kernel, dst.next(src.size), src, stream);
}

Region Run::launch_in_place(const Launcher &kernel, Region bytes, ferry_stream *stream) {
  return launch(kernel, bytes, bytes, stream);
}

void Run::launch_on_host_memory(const Launcher &kernel, size_t size, ferry_stream *stream) {
  const Bytes &src = fresh_bytes(size), &dst = fresh_bytes(size + Tracked::slack);
  Bytes expected = dst;
  if (launch(kernel, ferry_arg_host(dst.data(), size, FERRY_OUT), ferry_arg_host(src.data(), size, FERRY_IN),
             0, stream) &&
      kernel.executes)
    add1(expected.data(), src.data(), size);
  raw_reads_.push_back({stream, dst.data(), std::move(expected)});
}

void Run::launch_to_fail(const Launcher &kernel, Tracked &dst, Region src, ferry_stream *stream) {
  const Region spoilt = dst.next(src.size);
  if (!launch(kernel, spoilt.argument(FERRY_OUT), src.argument(FERRY_IN), 1, stream))
    return;
  let_go();
  uint8_t byte = 0;
  judge.kernel_failed("ferry_buffer_read", ferry_buffer_read(&byte, dst.handle, spoilt.offset, 1));
  // If the fault strikes the sync itself, the kernel's failure is left for the next one.
  if (!judge.kernel_failed("ferry_stream_sync", ferry_stream_sync(stream)))
    if (const ferry_status again = ferry_stream_sync(stream); again != FERRY_ERR_KERNEL)
      judge.clean("ferry_stream_sync", again);
  std::erase_if(raw_reads_, [&](const RawRead &read) { return read.stream == stream; });
  dst.handle.reset();
}

// ---- The host's own use of buffers ----

uint8_t *Run::address_of(Region region) {
  void *start = nullptr;
  for (int tries = 0; !ACCEPTED(judge, ferry_buffer_host_pointer, region.handle(), &start);)
    if (++tries == 2)
      throw CannotGoOn();
  return static_cast<uint8_t *>(start) + region.offset;
}

bool Run::call(ferry_stream *stream, std::function<void()> body, const std::vector<ferry_arg> &args) {
  Function &function = functions_.emplace_back();
  function.body = std::move(body);
  const ferry_host_fn run = [](void *user, ferry_status) -> ferry_status {
    static_cast<Function *>(user)->body();
    --static_cast<Function *>(user)->calls_owed;
    return FERRY_OK;
  };
  const bool queued = ACCEPTED(judge, ferry_stream_call, stream, run, &function, args.data(), args.size());
  function.calls_owed += queued ? 1 : 0;
  return queued;
}

Region Run::copy_by_function(Tracked &buffer, Region src, ferry_stream *stream) {
  const Region dst = buffer.next(src.size);
  const auto body = [to = address_of(dst), from = address_of(src), src] { std::memcpy(to, from, src.size); };
  if (call(stream, body, {dst.argument(FERRY_OUT), src.argument(FERRY_IN)}))
    std::memcpy(dst.expected(), src.expected(), src.size);
  return dst;
}

void Run::load(Region src) {
  if (CLEAN(judge, ferry_buffer_sync, src.handle(), src.offset, src.size, FERRY_IN))
    compare("a host pointer", address_of(src), src.expected(), src.size);
}

// ---- Waiting ----

void Run::hold(ferry_stream *stream) {
  call(stream, [this] { gate_is_open_.wait(false); }, {});
}

void Run::let_go() {
  gate_is_open_ = true;
  gate_is_open_.notify_all();
}

// Only the stream's first sync tells whether the bytes reached a raw pointer.
void Run::sync(ferry_stream *stream) {
  const bool arrived = CLEAN(judge, ferry_stream_sync, stream);
  for (const RawRead &read : raw_reads_)
    if (arrived && read.stream == stream)
      compare("a stream's sync", read.actual, read.expected.data(), read.expected.size());
  std::erase_if(raw_reads_, [&](const RawRead &read) { return read.stream == stream; });
}

// ---- The end of a run ----

bool Run::finish() {
  let_go();
  while (!raw_reads_.empty())
    sync(raw_reads_.front().stream);
  for (const Party &party : parties_)
    CLEAN(judge, ferry_ctx_sync, party.ctx);

  // If the failure is still to come, it is the releases' turn, and these calls must not use it up.
  if (!judge.threatens()) {
    const bool reported = judge.failures() != 0;
    for (Tracked &buffer : buffers_)
      check_bytes(buffer);
    if (!reported && judge.failures() != 0 && judge.last_failure() != FERRY_ERR_DEVICE_LOST)
      complain("no sync reported the failure that poisoned a buffer: " + with_message(judge.last_failure()));
    if (judge.last_failure() == FERRY_ERR_IO && !destinations_.empty())
      check_poison();
    for (const Party &party : parties_)
      check_recovery(party);
  }
  release_all();
  const bool happened = judge.disarm();
  if (application_.destroy) { // Only now can a reference to its objects show.
    application_.destroy();
    check_leaks(0, happened);
  }
  return happened;
}

void Run::check_bytes(Tracked &buffer) {
  if (!buffer.handle || buffer.regions.empty())
    return;
  const size_t failures = judge.failures();
  read({&buffer, 0, buffer.used()}, nullptr);
  if (judge.failures() != failures)
    for (const Region region : buffer.regions)
      read(region, nullptr);
  else if (buffer.file) // All of it, and as another program would see it.
    compare("a file", buffer.file->read(Tracked::file_margin, buffer.expected.size()).data(),
            buffer.expected.data(), buffer.expected.size());
  if (buffer.file && buffer.file->read(0, Tracked::file_margin) != Bytes(Tracked::file_margin, margin_byte))
    complain("a file was written outside its buffer");
}

void Run::check_poison() {
  const auto poisoned = [&](Region bytes) {
    return !CLEAN(judge, ferry_buffer_sync, bytes.handle(), bytes.offset, bytes.size, FERRY_IN);
  };
  const auto failed = std::ranges::find_if(destinations_, poisoned);
  if (failed == destinations_.end())
    complain("the failure poisoned no destination");
  const std::string name = "destination " + std::to_string(failed - destinations_.begin());
  const size_t end = failed->offset + failed->size;
  if (!poisoned(failed->first(1)) || !poisoned({failed->buffer, end - 1, 1}))
    complain("the failure poisoned only part of " + name);
  for (Tracked &buffer : buffers_) {
    const size_t size = buffer.expected.size();
    if (&buffer == failed->buffer
            ? poisoned({&buffer, 0, failed->offset}) || poisoned({&buffer, end, size - end})
            : poisoned({&buffer, 0, size}))
      complain("the failure poisoned more than " + name);
  }
}

// Every stream works again, and poison lifts; or else the context is lost, and a new one works in what
// stands for a new process.
void Run::check_recovery(const Party &party) {
  ferry_status status = FERRY_OK;
  size_t turn = 0;
  for (const Tracked &buffer : buffers_)
    if (status == FERRY_OK && buffer.handle && ferry_buffer_ctx(buffer.handle) == party.ctx &&
        (ferry_buffer_flags(buffer.handle) & FERRY_BUFFER_READ_ONLY) == 0)
      status = round_trip(buffer.handle, party.other && ++turn % 2 == 0 ? party.other : party.stream);
  if (status != FERRY_OK && status != FERRY_ERR_DEVICE_LOST)
    complain("the next operation on " + party.device + " failed: " + with_message(status));
  relaunch_vendors();
  if (CLEAN(judge, ferry_ctx_sync, party.ctx)) {
    if (status != FERRY_OK)
      complain("a call on " + party.device + " said that the context is lost, and its sync does not");
    return;
  }
  if (judge.last_failure() != FERRY_ERR_DEVICE_LOST)
    complain("a second sync reported the failure again: " + with_message(judge.last_failure()));

  if (driver_of(party.device) != driver_of(parties_.front().device))
    complain("the failure lost a context of another driver, on " + party.device);
  const Ctx fresh = make_ctx(party.device, 0);
  must(round_trip(test::alloc(fresh, buffer_size), default_stream(fresh)));
}

void Run::check_leaks(uint64_t applications, bool may_have_struck) const {
  const auto allowed = [&] {
    return objects_before_ + applications +
           (judge.fault().frees && may_have_struck && judge.struck() ? 1 : 0);
  };
  if (!eventually([&] { return vendor_objects() <= allowed(); }))
    complain(std::to_string(vendor_objects() - allowed()) + " of the vendors' objects have leaked");
}

void Run::release_all() {
  parties_.clear();
  events_.clear();
  kernels_.clear();
  buffers_.clear();
  // A lost context frees nothing. What is in the application's goes when that destroys it.
  if (!application_.destroy || std::ranges::count(judge.fault().statuses, FERRY_ERR_DEVICE_LOST) == 0)
    check_leaks(application_objects_, true);
  if (!eventually([&] { return releases_owed_ == 0; }))
    complain("a release function was not called exactly once");
  if (!files_.empty()) {
    files_.clear();
    if (!eventually([] { return scratch_descriptors() == 0; }))
      complain(std::to_string(scratch_descriptors()) + " descriptors of files have leaked");
  }
  for (const Function &function : functions_)
    if (function.calls_owed != 0)
      complain("a host function ran though it was refused, or did not run exactly once");
  if (const std::string violations = vendor_violations(); !violations.empty())
    complain("a vendor's rules were broken: " + violations);
}

} // namespace ferry::test
