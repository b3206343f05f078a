// How long copies share the library's threads and staging memory, with each other and with small ones.
#include "fixture.hpp"
#include "support/arrays.hpp"

#include <deque>
#include <thread>

namespace {

/// More than there are threads or slabs for, on any machine.
constexpr size_t long_copies = 17;

/// A staged copy of `rows` rows, on a stream of its own. Unless it is flat, the device's rows have gaps.
struct StagedCopy {
  static constexpr size_t row = 256 * KiB;

  StagedCopy(ferry_ctx *ctx, const std::string &shape, const Bytes &sent, size_t count, bool to_device)
      : kind(shape), rows(count), pitch(shape == "flat" ? row : row + 256), inbound(to_device),
        host(to_device ? slice(sent, 0, rows * row) : Bytes(rows * row)), stream(make_stream(ctx)),
        on_host(wrap(ctx, host.data(), host.size())), on_device(alloc(ctx, rows * pitch)) {
    if (!inbound) {
      const Buffer pinned = alloc(ctx, host.size(), FERRY_BUFFER_PINNED);
      std::copy_n(sent.begin(), host.size(), host_pointer(pinned));
      for (size_t index = 0; index < rows; ++index)
        must(ferry_buffer_copy(on_device, index * pitch, pinned, index * row, row));
    }
  }

  void queue() const {
    const Shape shape{static_cast<int64_t>(rows), row};
    const Array packed{FERRY_U8, shape}, spread{FERRY_U8, shape, {static_cast<int64_t>(pitch), 1}};
    if (kind != "batched")
      return must(inbound ? copy_array(on_device, spread, on_host, packed, stream)
                          : copy_array(on_host, packed, on_device, spread, stream));
    std::vector<ferry_copy> entries(rows);
    for (size_t index = 0; index < rows; ++index)
      entries[index] = inbound ? ferry_copy{on_device, index * pitch, on_host, index * row, row}
                               : ferry_copy{on_host, index * row, on_device, index * pitch, row};
    must(ferry_buffer_copy_batch_async(entries.data(), rows, stream));
  }

  [[nodiscard]] Bytes result() const {
    if (!inbound)
      return host;
    const Buffer pinned = alloc(ferry_stream_ctx(stream), host.size(), FERRY_BUFFER_PINNED);
    for (size_t index = 0; index < rows; ++index)
      must(ferry_buffer_copy(pinned, index * row, on_device, index * pitch, row));
    return {host_pointer(pinned), host_pointer(pinned) + host.size()};
  }

  std::string kind;
  size_t rows;
  size_t pitch;
  bool inbound;
  Bytes host;
  Stream stream;
  Buffer on_host, on_device;
};

} // namespace

SIM_TEST("a small copy does not queue behind long ones") {
  const bool blocking = GENERATE(false, true);
  CAPTURE(blocking);
  const Bytes sent(2 * MiB, 1);
  uint32_t word = 7;
  const IdleRig busy("cuda:0", long_copies * sent.size()), idle("cuda:1");
  Stall stall;
  for (size_t at = 0; at < busy.size; at += sent.size())
    CHECK_OK(ferry_buffer_write_async(busy.buffer, at, sent.data(), sent.size(), make_stream(busy.ctx)));
  CHECK(eventually([] { return stats().queued_transfers > 0; }));
  std::this_thread::sleep_for(std::chrono::milliseconds(20)); // For the rest to take all that they can.

  auto read = std::async(std::launch::async, [&] {
    return blocking ? ferry_buffer_read(&word, idle.buffer, 0, sizeof word)
                    : ferry_buffer_read_async(&word, idle.buffer, 0, sizeof word, idle.stream);
  });
  CHECK(eventually([] { return ferry_sim_calls("cuMemcpyDtoHAsync") == 1; }));
  stall.end();
  CHECK_OK(read.get());
  CHECK_OK(ferry_stream_sync(idle.stream));
  CHECK(word == 0);
}

// With FERRY_STAGING_BYTES=512K, so that each copy has many chunks.
TEST_CASE_METHOD(Simulated, "long copies take turns, and carry on from where they stopped", "[.turns]") {
  const std::string kind = GENERATE("flat", "strided", "batched");
  CAPTURE(kind);
  constexpr size_t long_rows = 16, short_rows = 5;
  const Bytes sent = pattern(long_rows * StagedCopy::row);
  const Ctx ctx = make_ctx("cuda:0");
  std::deque<StagedCopy> copies;
  for (size_t index = 0; index <= long_copies; ++index)
    copies.emplace_back(ctx, kind, sent, index < long_copies ? long_rows : short_rows, index % 2 == 0);

  Stall stall;
  for (const StagedCopy &copy : copies)
    copy.queue();
  stall.end();
  // The last is the shortest. Without turns, it could not even start before two others had ended.
  CHECK_OK(ferry_stream_sync(copies.back().stream));
  const auto ended = [](const StagedCopy &copy) { return pending(copy.stream) == 0; };
  CHECK(std::count_if(copies.begin(), copies.end() - 1, ended) < 2);

  CHECK_OK(ferry_ctx_sync(ctx));
  CHECK(stats_of(ctx).copied_staged == (long_copies * long_rows + short_rows) * StagedCopy::row);
  for (const StagedCopy &copy : copies)
    CHECK_BYTES(copy.result(), std::span(sent).first(copy.host.size()));
}

TEST_CASE_METHOD(Simulated, "a library thread makes a copy of more than 128 MiB in slices", "[.full]") {
  const Bytes sent = pattern(256 * MiB + 5);
  const Ctx gpu = make_ctx("cuda:0"), other = make_ctx("cuda:1"), host = make_ctx("host");
  const Buffer pinned = alloc(other, sent.size(), FERRY_BUFFER_PINNED), memory = alloc(gpu, sent.size());
  const Buffer plain = alloc(host, sent.size());
  upload(plain, sent);
  copy_all(pinned, plain, nullptr); // The CPU's slices.
  CHECK_OK(ferry_ctx_sync(other));

  // On the other context's stream, it needs a borrowed queue.
  for (const auto &[size, slices] : {std::pair<size_t, uint64_t>{128 * MiB, 1}, {sent.size(), 3}}) {
    ferry_sim_reset_counts();
    CHECK_OK(ferry_buffer_copy_async(memory, 0, pinned, 0, size, default_stream(other)));
    CHECK_OK(ferry_ctx_sync(other));
    CHECK(vendor_copies() == slices);
    CHECK(stats().copied_bytes == size);
  }
  CHECK_BYTES(download(memory), sent);
}
