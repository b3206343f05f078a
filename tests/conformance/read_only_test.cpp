// Raw pointers into read-only wraps.
#include "conformance/fixtures.hpp"
#include "support/checks.hpp"
#include "support/kernels.hpp"

using namespace ferry::test;

TEST_CASE("a raw destination is refused where a read-only wrap has any of its bytes", "[read_only]") {
  FOR_EACH_DEVICE();
  const uint32_t flags = FERRY_BUFFER_READ_ONLY | GENERATE(0U, uint32_t{FERRY_BUFFER_PINNED});
  CAPTURE(flags);
  Loan memory(Bytes(30, 7));
  uint8_t *const bytes = memory.bytes.data();
  const Rig rig(device);
  Buffer guarded;
  REQUIRE_OK(memory.try_wrap(rig.ctx, flags, 10, 10, guarded.out()));
  for (const auto &[offset, size] :
       {std::pair<size_t, size_t>{10, 10}, {12, 1}, {0, 11}, {19, 11}, {0, 30}}) {
    CAPTURE(offset, size);
    CHECK_STATUS(ferry_buffer_read(bytes + offset, rig.buffer, 0, size), FERRY_ERR_READ_ONLY);
    CHECK_STATUS(ferry_buffer_read_async(bytes + offset, rig.buffer, 0, size, rig.stream),
                 FERRY_ERR_READ_ONLY);
  }
  CHECK_LAST_ERROR("byte 10 of dst is in a read-only wrap");
  CHECK_OK(ferry_stream_sync(rig.stream));
  CHECK_BYTES(memory.bytes, Bytes(30, 7));

  CHECK_OK(ferry_buffer_read(bytes, rig.buffer, 0, 10));
  CHECK_OK(ferry_buffer_read(bytes + 20, rig.buffer, 0, 10));
  CHECK_OK(ferry_buffer_read(bytes + 15, rig.buffer, 0, 0));
  CHECK_OK(ferry_buffer_write(rig.spare, 0, bytes, 30));
  CHECK_BYTES(download(rig.spare, 0, 30), patched(Bytes(30), 10, Bytes(10, 7)));
}

TEST_CASE("raw bytes can be written once their last read-only wrap is released, after its work",
          "[read_only]") {
  FOR_EACH_DEVICE();
  Bytes bytes(30, 7);
  const Rig rig(device);
  const Buffer writable = wrap(rig.ctx, bytes.data(), 30);
  Buffer first = wrap(rig.ctx, bytes.data(), 20, FERRY_BUFFER_READ_ONLY);
  Buffer second = view(wrap(make_ctx("host"), &bytes[10], 20, FERRY_BUFFER_READ_ONLY), 0, 1);
  const auto read_to = [&](size_t at) {
    return ferry_buffer_read_async(&bytes[at], rig.buffer, 0, 1, rig.other);
  };
  Gate gate(rig.stream);
  CHECK_OK(ferry_buffer_copy_async(rig.spare, 0, first, 0, 20, rig.stream));
  CHECK_OK(ferry_buffer_fill_async(writable, 15, 1, "\x09", 1, rig.stream));
  CHECK_STATUS(read_to(5), FERRY_ERR_READ_ONLY);
  first.reset();
  CHECK_OK(read_to(5));
  CHECK_STATUS(read_to(12), FERRY_ERR_READ_ONLY);
  second.reset();
  CHECK_OK(read_to(12));
  gate.open();
  CHECK_BYTES(download(rig.spare, 0, 20), Bytes(20, 7));
  CHECK_BYTES(download(writable), patched(patched(patched(Bytes(30, 7), 5, {0}), 12, {0}), 15, {9}));
}

TEST_CASE("a kernel's host argument in a read-only wrap can only be an input", "[read_only][kernels]") {
  FOR_EACH_KERNEL_DEVICE();
  std::vector<int32_t> numbers = counting(4);
  const Rig rig(device);
  const Kernel add1 = make_kernel(rig.ctx, add1_source, "add1");
  const Buffer guarded = wrap(rig.ctx, &numbers[3], 1, FERRY_BUFFER_READ_ONLY);
  for (const ferry_access access : {FERRY_OUT, FERRY_INOUT}) {
    CHECK_STATUS(try_launch(add1, 4, {host(numbers, access), ferry_arg_in(rig.buffer), value(uint64_t{4})},
                            rig.stream),
                 FERRY_ERR_READ_ONLY);
    CHECK_LAST_ERROR("byte 12 of args[0].data");
  }
  launch(add1, 4, {ferry_arg_inout(rig.buffer), host(numbers, FERRY_IN), value(uint64_t{4})}, rig.stream);
  CHECK_BYTES(download(rig.buffer, 0, 16), bytes_of(counting(4, 1)));
  CHECK(numbers == counting(4));
}
