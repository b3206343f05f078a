// Calls that are refused: their status, their message, and that they change nothing.
#include "conformance/fixtures.hpp"
#include "support/checks.hpp"

#include <algorithm>
#include <cstddef>
#include <cstring>

using namespace ferry::test;

namespace {

void check_refusal(ferry_status status, ferry_status expected, const std::string &name, const char *call) {
  INFO(name << "(" << call << ")");
  CHECK_STATUS(status, expected);
  CHECK_LAST_ERROR(name + ": ");
}

/// A place for a call's result that starts as garbage, and must end as NULL.
template <class T>
struct Unset {
  ~Unset() { CHECK(handle == nullptr); }
  operator T **() { return &handle; }
  T *handle = reinterpret_cast<T *>(this);
};
using NoCtx = Unset<ferry_ctx>;
using NoStream = Unset<ferry_stream>;
using NoEvent = Unset<ferry_event>;
using NoBuffer = Unset<ferry_buffer>;

/// A rig whose `stream` is held. At the end it checks that nothing was queued and no byte changed.
struct Untouched : Rig {
  explicit Untouched(const std::string &device) : Rig(device), gate(stream) { upload(buffer, pattern(size)); }
  ~Untouched() {
    size_t count = 0;
    Bytes first(size), second(size);
    CHECK_OK(ferry_stream_pending(stream, &count));
    CHECK(count == 1);
    CHECK_OK(ferry_buffer_read(first.data(), buffer, 0, size));
    CHECK_OK(ferry_buffer_read(second.data(), spare, 0, size));
    CHECK_BYTES(first, pattern(size));
    CHECK_BYTES(second, all(0));
  }
  Gate gate;
};

ferry_status do_nothing(void *, ferry_status) { return FERRY_OK; }

/// Checks that `get` fills as much of an Info as its struct_size says, and not a byte more.
template <class Info>
void check_struct_sizes(const std::function<ferry_status(Info *)> &get) {
  struct Padded {
    Info info;
    uint8_t tail[64];
  };
  const auto filled = [&](size_t struct_size, ferry_status expected) {
    Padded padded;
    const size_t end = std::clamp(struct_size, sizeof struct_size, sizeof padded);
    std::memset(&padded, 0xEE, sizeof padded);
    std::memset(&padded, 0, end);
    padded.info.struct_size = struct_size;
    CHECK_STATUS(get(&padded.info), expected);
    Bytes bytes(sizeof padded);
    std::memcpy(bytes.data(), &padded, sizeof padded);
    CHECK_BYTES(slice(bytes, end, bytes.size() - end), Bytes(bytes.size() - end, 0xEE));
    return slice(bytes, sizeof struct_size, end - sizeof struct_size);
  };
  const Bytes today = filled(sizeof(Info), FERRY_OK);
  const size_t older = offsetof(Info, name) + sizeof(Info::name);
  CHECK_BYTES(filled(older, FERRY_OK), slice(today, 0, sizeof(Info::name)));
  CHECK_BYTES(filled(sizeof(Info) + 32, FERRY_OK), patched(Bytes(today.size() + 32), 0, today));
  for (const size_t odd : {sizeof(size_t), sizeof(size_t) + 1, sizeof(Info) - 1, sizeof(Info) + 1}) {
    CAPTURE(odd);
    Bytes expected = today;
    expected.resize(odd - sizeof(size_t));
    CHECK_BYTES(filled(odd, FERRY_OK), expected);
  }
  CHECK_BYTES(slice(filled(SIZE_MAX, FERRY_OK), 0, today.size()), today);
  for (const size_t too_small : {size_t{0}, size_t{1}, sizeof(size_t) - 1})
    filled(too_small, FERRY_ERR_INVALID);
}

} // namespace

/// Checks the status, and that the message names the function.
#define REFUSED(expected, function, ...)                                                                     \
  check_refusal(function(__VA_ARGS__), expected, #function, #__VA_ARGS__)
#define INVALID(function, ...) REFUSED(FERRY_ERR_INVALID, function, __VA_ARGS__)

TEST_CASE("every status has its name, and any other value has some name", "[errors]") {
  const std::array names{"INVALID",   "RANGE",       "CONTEXT_MISMATCH", "READ_ONLY", "OUT_OF_MEMORY",
                         "NO_DEVICE", "UNSUPPORTED", "COMPILE",          "DRIVER",    "DEVICE_LOST",
                         "TIMEOUT",   "FORKED",      "INTERNAL",         "KERNEL"};
  CHECK(ferry_status_name(FERRY_OK) == std::string("FERRY_OK"));
  ferry_status status = FERRY_OK;
  for (const char *name : names)
    CHECK(ferry_status_name(++status) == std::string("FERRY_ERR_") + name);
  for (const ferry_status unknown : {-1, 1000, INT32_MIN, INT32_MAX})
    CHECK(ferry_status_name(unknown) != nullptr);
}

TEST_CASE("the last error survives successes, until the next failure", "[errors]") {
  INVALID(ferry_device_count, nullptr);
  const std::string message = ferry_last_error();
  CHECK_BYTES(download(Rig("host", 9).buffer), Bytes(9));
  CHECK(ferry_last_error() == message);
  INVALID(ferry_driver_count, nullptr);
}

TEST_CASE("a range outside the buffer is refused, overflow included", "[errors]") {
  FOR_EACH_DEVICE();
  Bytes raw(2 * Rig::default_size);
  const Untouched rig(device);
  const Buffer part = view(rig.buffer, 100, 1000), roomy = alloc(rig.ctx, raw.size());
  for (ferry_buffer *buffer : {rig.buffer.get(), part.get()}) {
    const size_t end = ferry_buffer_size(buffer);
    const std::vector<std::pair<size_t, size_t>> ranges{{0, end + 1},        {end, 1},      {end + 1, 0},
                                                        {SIZE_MAX, 2},       {0, SIZE_MAX}, {2, SIZE_MAX - 1},
                                                        {SIZE_MAX, SIZE_MAX}};
    for (const auto &range : ranges) {
      const size_t at = range.first, size = range.second;
      CAPTURE(end, at, size);
      REFUSED(FERRY_ERR_RANGE, ferry_buffer_write, buffer, at, raw.data(), size);
      for (const size_t number : {end, at, size})
        CHECK_LAST_ERROR(std::to_string(number));
      REFUSED(FERRY_ERR_RANGE, ferry_buffer_read, raw.data(), buffer, at, size);
      REFUSED(FERRY_ERR_RANGE, ferry_buffer_copy, buffer, at, roomy, 0, size);
      REFUSED(FERRY_ERR_RANGE, ferry_buffer_copy, roomy, 0, buffer, at, size);
      REFUSED(FERRY_ERR_RANGE, ferry_buffer_write_async, buffer, at, raw.data(), size, rig.stream);
      REFUSED(FERRY_ERR_RANGE, ferry_buffer_read_async, raw.data(), buffer, at, size, rig.stream);
      REFUSED(FERRY_ERR_RANGE, ferry_buffer_copy_async, buffer, at, roomy, 0, size, rig.stream);
      REFUSED(FERRY_ERR_RANGE, ferry_buffer_copy_async, roomy, 0, buffer, at, size, rig.stream);
      REFUSED(FERRY_ERR_RANGE, ferry_buffer_fill_async, buffer, at, size, raw.data(), 1, rig.stream);
      REFUSED(FERRY_ERR_RANGE, ferry_buffer_sync, buffer, at, size, FERRY_IN);
      REFUSED(FERRY_ERR_RANGE, ferry_buffer_view, buffer, at, size, 0, NoBuffer());
      for (const uint32_t flags : {0U, uint32_t{FERRY_TRANSFER_MAY_SHARE}})
        REFUSED(FERRY_ERR_RANGE, ferry_buffer_transfer, rig.ctx, buffer, at, size, flags, rig.stream,
                NoBuffer());
    }
  }
  CHECK_BYTES(raw, Bytes(raw.size()));
}

TEST_CASE("a stream of a third context is refused, naming the expected and the given one", "[errors]") {
  FOR_EACH_PAIR();
  uint8_t byte = 0;
  const Untouched a(pair.from), b(pair.to);
  const Rig far("host");
  const auto check_names = [&] {
    CHECK_LAST_ERROR(pair.from);
    CHECK_LAST_ERROR(pair.to);
  };
  constexpr ferry_status mismatch = FERRY_ERR_CONTEXT_MISMATCH;
  REFUSED(mismatch, ferry_buffer_write_async, a.buffer, 0, &byte, 1, b.stream);
  check_names();
  REFUSED(mismatch, ferry_buffer_copy_async, a.buffer, 0, far.buffer, 0, 1, b.stream);
  check_names();
  REFUSED(mismatch, ferry_buffer_transfer, a.ctx, far.buffer, 0, 1, 0, b.stream, NoBuffer());
  check_names();
  REFUSED(mismatch, ferry_buffer_transfer, a.ctx, a.buffer, 0, 1, FERRY_TRANSFER_MAY_SHARE, b.stream,
          NoBuffer());
  REFUSED(mismatch, ferry_buffer_read_async, &byte, a.buffer, 0, 1, b.stream);
  REFUSED(mismatch, ferry_buffer_fill_async, a.buffer, 0, 1, &byte, 1, b.stream);
  REFUSED(mismatch, ferry_buffer_alloc_async, a.ctx, 1, 0, b.stream, NoBuffer());
}

TEST_CASE("a fill's pattern is 1, 2, 4, 8 or 16 bytes, and divides its size", "[errors]") {
  FOR_EACH_DEVICE();
  const Untouched rig(device);
  const Bytes unit = pattern(32);
  for (const size_t unit_size : {0, 3, 6, 12, 32})
    INVALID(ferry_buffer_fill_async, rig.buffer, 0, 96, unit.data(), unit_size, rig.stream);
  INVALID(ferry_buffer_fill_async, rig.buffer, 0, 0, unit.data(), SIZE_MAX, rig.stream);
  for (const size_t unit_size : {2, 4, 8, 16})
    INVALID(ferry_buffer_fill_async, rig.buffer, 0, unit_size * 3 / 2, unit.data(), unit_size, rig.stream);
}

TEST_CASE("NULL and a handle of the wrong type are invalid", "[errors]") {
  const Untouched rig("host");
  const Event event = record(rig.other, FERRY_EVENT_TIMING);
  const size_t shift = GENERATE(0, 1, 2, 3); // Each type is given NULL, and then each of the others.
  const bool null = shift == 0;
  CAPTURE(shift);
  const std::array<void *, 4> handles{rig.ctx.get(), rig.stream.get(), rig.buffer.get(), event.get()};
  const auto in_place_of = [&](size_t type) { return null ? nullptr : handles[(type + shift) % 4]; };
  auto *bad_ctx = static_cast<ferry_ctx *>(in_place_of(0));
  auto *bad_stream = static_cast<ferry_stream *>(in_place_of(1));
  auto *bad_buffer = static_cast<ferry_buffer *>(in_place_of(2));
  auto *bad_event = static_cast<ferry_event *>(in_place_of(3));
  ferry_device_info info = device_info(rig.ctx);
  uint64_t word = 0;
  size_t count = 0;
  void *pointer = nullptr;
  const char *name = nullptr;

  ferry_ctx_release(bad_ctx); // These cannot report, but must not act.
  ferry_stream_release(bad_stream);
  ferry_buffer_release(bad_buffer);
  ferry_event_release(bad_event);
  ferry_ctx_retain(bad_ctx);
  ferry_stream_retain(bad_stream);
  ferry_buffer_retain(bad_buffer);
  ferry_event_retain(bad_event);

  INVALID(ferry_ctx_set_memory_limit, bad_ctx, 0);
  INVALID(ferry_ctx_get_device, bad_ctx, &info);
  INVALID(ferry_ctx_sync, bad_ctx);
  INVALID(ferry_ctx_trim, bad_ctx);
  INVALID(ferry_ctx_get_stream, bad_ctx, NoStream());
  INVALID(ferry_stream_make, bad_ctx, 0, NoStream());
  INVALID(ferry_buffer_alloc, bad_ctx, 1, 0, NoBuffer());
  INVALID(ferry_buffer_alloc_async, bad_ctx, 1, 0, rig.stream, NoBuffer());
  INVALID(ferry_buffer_wrap, bad_ctx, &word, 1, 0, nullptr, nullptr, NoBuffer());
  INVALID(ferry_buffer_transfer, bad_ctx, rig.buffer, 0, 1, 0, rig.stream, NoBuffer());

  CHECK(ferry_stream_ctx(bad_stream) == nullptr);
  INVALID(ferry_stream_sync, bad_stream);
  INVALID(ferry_stream_pending, bad_stream, &count);
  INVALID(ferry_stream_call, bad_stream, do_nothing, nullptr, nullptr, 0);
  INVALID(ferry_stream_record, bad_stream, 0, NoEvent());
  INVALID(ferry_stream_wait, bad_stream, event);
  if (!null) { // For these, NULL is the default stream.
    INVALID(ferry_buffer_alloc_async, rig.ctx, 1, 0, bad_stream, NoBuffer());
    INVALID(ferry_buffer_write_async, rig.buffer, 0, &word, 1, bad_stream);
    INVALID(ferry_buffer_read_async, &word, rig.buffer, 0, 1, bad_stream);
    INVALID(ferry_buffer_copy_async, rig.buffer, 0, rig.spare, 0, 1, bad_stream);
    INVALID(ferry_buffer_fill_async, rig.buffer, 0, 1, &word, 1, bad_stream);
    INVALID(ferry_buffer_transfer, rig.ctx, rig.buffer, 0, 1, 0, bad_stream, NoBuffer());
  }

  INVALID(ferry_stream_wait, rig.stream, bad_event);
  INVALID(ferry_event_wait, bad_event, 0);
  INVALID(ferry_event_elapsed, bad_event, event, &word);
  INVALID(ferry_event_elapsed, event, bad_event, &word);

  CHECK(ferry_buffer_size(bad_buffer) == 0);
  CHECK(ferry_buffer_flags(bad_buffer) == 0);
  CHECK(ferry_buffer_ctx(bad_buffer) == nullptr);
  INVALID(ferry_buffer_view, bad_buffer, 0, 0, 0, NoBuffer());
  INVALID(ferry_buffer_host_pointer, bad_buffer, &pointer);
  INVALID(ferry_buffer_sync, bad_buffer, 0, 0, FERRY_IN);
  INVALID(ferry_buffer_write, bad_buffer, 0, &word, 1);
  INVALID(ferry_buffer_read, &word, bad_buffer, 0, 1);
  INVALID(ferry_buffer_copy, bad_buffer, 0, rig.buffer, 0, 1);
  INVALID(ferry_buffer_copy, rig.buffer, 0, bad_buffer, 0, 1);
  INVALID(ferry_buffer_write_async, bad_buffer, 0, &word, 1, rig.stream);
  INVALID(ferry_buffer_read_async, &word, bad_buffer, 0, 1, rig.stream);
  INVALID(ferry_buffer_copy_async, bad_buffer, 0, rig.buffer, 0, 1, rig.stream);
  INVALID(ferry_buffer_copy_async, rig.buffer, 0, bad_buffer, 0, 1, rig.stream);
  INVALID(ferry_buffer_fill_async, bad_buffer, 0, 1, &word, 1, rig.stream);
  INVALID(ferry_buffer_transfer, rig.ctx, bad_buffer, 0, 1, 0, rig.stream, NoBuffer());
  INVALID(ferry_buffer_route, bad_buffer, rig.buffer, &name);
  INVALID(ferry_buffer_route, rig.buffer, bad_buffer, &name);

  CHECK(ferry_ctx_is_cuda_primary(bad_ctx) == 0);
  INVALID(ferry_ctx_native, bad_ctx, &pointer);
  INVALID(ferry_stream_adopt, bad_ctx, nullptr, nullptr, nullptr, NoStream());
  INVALID(ferry_buffer_adopt, bad_ctx, &word, 1, 0, nullptr, nullptr, NoBuffer());
  INVALID(ferry_stream_native, bad_stream, &pointer);
  INVALID(ferry_stream_begin_native, bad_stream, nullptr, 0);
  INVALID(ferry_stream_end_native, bad_stream, FERRY_OK);
  INVALID(ferry_buffer_native, bad_buffer, &pointer, &count);
  INVALID(ferry_buffer_bypass_pool, bad_buffer);
  INVALID(ferry_buffer_record, bad_buffer, 0, 0, FERRY_IN, NoEvent());
}

TEST_CASE("NULL for data or for a result is invalid", "[errors]") {
  const Untouched rig("host");
  const Event event = record(rig.other, FERRY_EVENT_TIMING);
  uint8_t byte = 0;
  void *native = nullptr;
  INVALID(ferry_ctx_adopt_cuda, nullptr, nullptr, nullptr, NoCtx());
  INVALID(ferry_ctx_adopt_hsa, 1, nullptr);
  INVALID(ferry_ctx_adopt_opencl, nullptr, nullptr, NoCtx());
  INVALID(ferry_ctx_of_cuda_pointer, nullptr, NoCtx());
  INVALID(ferry_buffer_adopt, rig.ctx, nullptr, 1, 0, nullptr, nullptr, NoBuffer());
  INVALID(ferry_buffer_adopt, rig.ctx, &byte, 1, FERRY_BUFFER_USM, nullptr, nullptr, NoBuffer());
  INVALID(ferry_buffer_native, rig.buffer, &native, nullptr);
  INVALID(ferry_ctx_native, rig.ctx, nullptr);
  INVALID(ferry_stream_native, rig.stream, nullptr);
  INVALID(ferry_device_count, nullptr);
  INVALID(ferry_driver_count, nullptr);
  INVALID(ferry_device_get_info, 0, nullptr);
  INVALID(ferry_driver_get_info, 0, nullptr);
  INVALID(ferry_ctx_make, "host", 0, nullptr);
  INVALID(ferry_ctx_get_device, rig.ctx, nullptr);
  INVALID(ferry_ctx_get_stream, rig.ctx, nullptr);
  INVALID(ferry_stream_make, rig.ctx, 0, nullptr);
  INVALID(ferry_stream_pending, rig.stream, nullptr);
  INVALID(ferry_stream_call, rig.stream, nullptr, nullptr, nullptr, 0);
  INVALID(ferry_stream_call, rig.stream, do_nothing, nullptr, nullptr, 1);
  INVALID(ferry_stream_record, rig.stream, 0, nullptr);
  INVALID(ferry_event_elapsed, event, event, nullptr);
  INVALID(ferry_buffer_alloc, rig.ctx, 1, 0, nullptr);
  INVALID(ferry_buffer_alloc_async, rig.ctx, 1, FERRY_BUFFER_ZERO, rig.stream, nullptr);
  INVALID(ferry_buffer_wrap, rig.ctx, &byte, 1, 0, nullptr, nullptr, nullptr);
  INVALID(ferry_buffer_wrap, rig.ctx, nullptr, 1, 0, nullptr, nullptr, NoBuffer());
  INVALID(ferry_buffer_view, rig.buffer, 0, 1, 0, nullptr);
  INVALID(ferry_buffer_host_pointer, rig.buffer, nullptr);
  INVALID(ferry_buffer_write, rig.buffer, 0, nullptr, 1);
  INVALID(ferry_buffer_read, nullptr, rig.buffer, 0, 1);
  INVALID(ferry_buffer_write_async, rig.buffer, 0, nullptr, 1, rig.stream);
  INVALID(ferry_buffer_read_async, nullptr, rig.buffer, 0, 1, rig.stream);
  INVALID(ferry_buffer_fill_async, rig.buffer, 0, 1, nullptr, 1, rig.stream);
  INVALID(ferry_buffer_transfer, rig.ctx, rig.buffer, 0, 1, 0, rig.stream, nullptr);
  INVALID(ferry_buffer_route, rig.buffer, rig.spare, nullptr);
}

TEST_CASE("unknown flags, and flags that are for another call, are invalid", "[errors]") {
  const Untouched rig("host");
  uint8_t byte = 0;
  for (const uint32_t unknown : {1U << 16, 1U << 31}) {
    INVALID(ferry_ctx_make, "host", unknown, NoCtx());
    INVALID(ferry_stream_make, rig.ctx, unknown, NoStream());
    INVALID(ferry_stream_record, rig.stream, unknown, NoEvent());
    INVALID(ferry_buffer_alloc, rig.ctx, 1, unknown, NoBuffer());
    INVALID(ferry_buffer_alloc_async, rig.ctx, 1, unknown, rig.stream, NoBuffer());
    INVALID(ferry_buffer_wrap, rig.ctx, &byte, 1, unknown, nullptr, nullptr, NoBuffer());
    INVALID(ferry_buffer_view, rig.buffer, 0, 1, unknown, NoBuffer());
    INVALID(ferry_buffer_sync, rig.buffer, 0, 1, unknown);
    INVALID(ferry_buffer_transfer, rig.ctx, rig.buffer, 0, 1, unknown, rig.stream, NoBuffer());
  }
  INVALID(ferry_buffer_alloc, rig.ctx, 1, FERRY_BUFFER_READ_ONLY, NoBuffer());
  INVALID(ferry_buffer_alloc_async, rig.ctx, 1, FERRY_BUFFER_READ_ONLY, rig.stream, NoBuffer());
  INVALID(ferry_buffer_wrap, rig.ctx, &byte, 1, FERRY_BUFFER_ZERO, nullptr, nullptr, NoBuffer());
  INVALID(ferry_buffer_view, rig.buffer, 0, 1, FERRY_BUFFER_ZERO, NoBuffer());
  INVALID(ferry_buffer_view, rig.buffer, 0, 1, FERRY_BUFFER_PINNED, NoBuffer());
}

TEST_CASE("SIZE_MAX as an index, a count, a limit or the size of a wrap does no harm", "[errors]") {
  FOR_EACH_DEVICE();
  const Untouched rig(device);
  ferry_device_info info = device_info(rig.ctx);
  ferry_driver_info driver{};
  driver.struct_size = sizeof driver;
  REFUSED(FERRY_ERR_NO_DEVICE, ferry_device_get_info, SIZE_MAX, &info);
  REFUSED(FERRY_ERR_RANGE, ferry_driver_get_info, SIZE_MAX, &driver);

  uint8_t byte = 0;
  for (const uint32_t flags : {0U, uint32_t{FERRY_BUFFER_PINNED}})
    REFUSED(FERRY_ERR_RANGE, ferry_buffer_wrap, rig.ctx, &byte, SIZE_MAX, flags, nullptr, nullptr,
            NoBuffer());
  const ferry_arg only = arg(rig.buffer, FERRY_OUT), beyond = arg(rig.buffer, FERRY_OUT, SIZE_MAX);
  INVALID(ferry_stream_call, rig.stream, do_nothing, nullptr, &only, SIZE_MAX);
  REFUSED(FERRY_ERR_RANGE, ferry_stream_call, rig.stream, do_nothing, nullptr, &beyond, 1);

  CHECK_OK(ferry_ctx_set_memory_limit(rig.ctx, SIZE_MAX));
  CHECK_OK(ferry_buffer_alloc(rig.ctx, MiB, 0, Buffer().out()));
  REFUSED(FERRY_ERR_OUT_OF_MEMORY, ferry_buffer_alloc, rig.ctx, SIZE_MAX, 0, NoBuffer());
}

TEST_CASE("a call that fails for want of a device or of memory leaves NULL", "[errors]") {
  const Untouched rig("host");
  REFUSED(FERRY_ERR_NO_DEVICE, ferry_ctx_make, "cuda:999", 0, NoCtx());
  REFUSED(FERRY_ERR_OUT_OF_MEMORY, ferry_buffer_alloc, rig.ctx, SIZE_MAX, 0, NoBuffer());
  REFUSED(FERRY_ERR_OUT_OF_MEMORY, ferry_buffer_alloc_async, rig.ctx, SIZE_MAX, FERRY_BUFFER_ZERO, rig.stream,
          NoBuffer());
}

TEST_CASE("a struct of an older or a newer size is filled up to that size only", "[errors]") {
  const Ctx ctx = make_ctx("host");
  check_struct_sizes<ferry_device_info>([](auto *info) { return ferry_device_get_info(0, info); });
  check_struct_sizes<ferry_device_info>([&](auto *info) { return ferry_ctx_get_device(ctx, info); });
  check_struct_sizes<ferry_driver_info>([](auto *info) { return ferry_driver_get_info(0, info); });
}
