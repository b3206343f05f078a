// The bytes that arrive, and the way they take.
#include "ranks.hpp"
#include "spy.hpp"
#include "support/arrays.hpp"
#include "support/files.hpp"

using namespace ferry::test;

namespace {

/// `dst`, once the elements of `from` have gone to those of `to` in C order.
Bytes delivered(Bytes dst, const Array &to, const Bytes &src, const Array &from) {
  const std::vector<size_t> targets = to.offsets(to.shape), sources = from.offsets(from.shape);
  for (size_t index = 0; index < sources.size(); ++index)
    std::copy_n(&src[sources[index]], item_size(to.type), &dst[targets[index]]);
  return dst;
}

void check_arrays(const Party &party, const Array &to, const Array &from) {
  CAPTURE(to, from);
  const Bytes src = pattern(from.end(), 1), dst = pattern(to.end(), 2);
  const Buffer memory = alloc(party.ctx, sending() ? src.size() : dst.size());
  upload(memory, sending() ? src : dst);
  const ferry_array array = (sending() ? from : to).in(memory);
  CHECK_OK(party.pass(ferry_mpi_array(&array)));
  CHECK_BYTES(download(memory), sending() ? src : delivered(dst, to, src, from));
}

} // namespace

TEST_CASE("every device that the tests must have is here") {
  for (const std::string &device : required_devices())
    CHECK(std::count(devices().begin(), devices().end(), device) == 1);
}

TEST_CASE("a range of any size arrives between any two drivers, and nothing else changes") {
  FOR_EACH_PAIR();
  if (pair.from.ends_with(":1") || pair.to.ends_with(":1"))
    return;
  const Party party(pair, large + 10);
  for (const size_t size : {size_t{0}, size_t{1}, 16 * KiB, 16 * KiB + 1, 256 * KiB, MiB + 1, large}) {
    CAPTURE(size);
    const Bytes src = pattern(party.size, size), dst = party.all(0xEE);
    upload(party.buffer, sending() ? src : dst);
    CHECK_OK(party.pass(ferry_mpi_range(party.buffer, sending() ? 3 : 7, size)));
    CHECK_BYTES(download(party.buffer), sending() ? src : patched(dst, 7, slice(src, 3, size)));
  }
}

TEST_CASE("a short message fills the start of its range or array, and its size is reported") {
  FOR_EACH_DRIVER_PAIR();
  const Party party(pair, 4 * large);
  const Array spread{FERRY_U16, {1000, large / 1000}, {-4, 4000}, 3996};
  const ferry_array array = spread.in(party.buffer);
  const Bytes src = pattern(party.size), dst = party.all(0xEE);
  for (const size_t size : {size_t{0}, small, medium + 2}) {
    for (const bool strided : {false, true}) {
      CAPTURE(size, strided);
      size_t received = 99;
      ferry_mpi_data data = sending() ? ferry_mpi_range(party.buffer, 0, size)
                            : strided ? ferry_mpi_array(&array)
                                      : whole(party.buffer);
      data.received = &received;
      upload(party.buffer, sending() ? src : dst);
      CHECK_OK(party.pass(data));
      CHECK(received == (sending() ? 99 : size));
      if (!sending())
        CHECK_BYTES(download(party.buffer),
                    strided ? delivered(dst, spread, src, {FERRY_U16, {static_cast<int64_t>(size / 2)}})
                            : patched(dst, 0, slice(src, 0, size)));
    }
  }
}

TEST_CASE("the elements of random arrays arrive in C order") {
  FOR_EACH_DRIVER_PAIR();
  const Party party(pair);
  std::mt19937_64 random(pair.from.size());
  for (int trial = 0; trial < 40; ++trial) {
    Array spread = random_arrays(random, 3000).first;
    const Array packed{spread.type, spread.shape};
    check_arrays(party, spread, packed);
    check_arrays(party, packed, spread);
  }
}

TEST_CASE("arrays are cut into chunks in the middle of any axis") {
  FOR_EACH_DRIVER_PAIR();
  const Party party(pair);
  const Array turned{FERRY_C128, {3, 7, 11, 307}, {16, -48, 336L * 307 + 1, 336}, 6UL * 48};
  check_arrays(party, {FERRY_C128, {921, 77}, {1300, 16}, 5}, turned);
  check_arrays(party, turned, {FERRY_C128, {231, 307}, {0, -32}, 306UL * 32});
}

TEST_CASE("arrays of every type arrive with their bits") {
  const Party party("host");
  for (const ferry_dtype type : all_dtypes())
    check_arrays(party, {type, {3, 5}, {16, 48}}, {type, {15}, {17}});
}

TEST_CASE("host memory is given to MPI as it is, in one piece") {
  FOR_EACH_DEVICE();
  Bytes raw(large);
  const Party party(device);
  const Buffer memory = device == "host"         ? alloc(party.ctx, large)
                        : device.ends_with(":0") ? alloc(party.ctx, large, FERRY_BUFFER_PINNED)
                                                 : wrap(party.ctx, raw.data(), large);
  upload(memory, pattern(large, rank()));
  const int64_t shape[] = {1000, 1, large / 4000}, strides[] = {large / 1000, -7, 4};
  const ferry_array dense{memory, 0, FERRY_F32, 3, shape, strides, 0};
  std::vector<std::pair<const void *, size_t>> pieces;
  const Spy spy([&](const void *data, size_t size) {
    if (size > 4 * KiB)
      pieces.emplace_back(data, size);
    return MPI_SUCCESS;
  });
  CHECK_OK(party.pass(sending() ? whole(memory) : ferry_mpi_array(&dense)));
  CHECK(pieces == decltype(pieces){{host_pointer(memory), large}});
  CHECK_BYTES(download(memory), pattern(large, 0));
}

TEST_CASE("device memory passes through a ring of at most 8 MiB") {
  FOR_EACH_DRIVER_PAIR();
  const Party party(pair, 40 * MiB);
  upload(party.buffer, pattern(party.size, rank()));
  CHECK_OK(party.pass(whole(party.buffer)));
  const ferry_ctx_stats stats = stats_of(party.ctx);
  CHECK(stats.pinned_bytes <= 8 * MiB);
  CHECK(stats.peak_bytes == 2 * party.size);
  CHECK_BYTES(download(party.buffer), pattern(party.size, 0));
}

TEST_CASE("a rank can send to itself, and MPI_PROC_NULL moves nothing") {
  FOR_EACH_DEVICE();
  const Party party(device, medium);
  upload(party.buffer, pattern(medium));
  CHECK_OK(ferry_mpi_sendrecv_async(party.comm, whole(party.spare), rank(), 0, whole(party.buffer), rank(), 0,
                                    nullptr));
  size_t received = 99;
  ferry_mpi_data dst = whole(party.spare);
  dst.received = &received;
  CHECK_OK(ferry_mpi_sendrecv_async(party.comm, dst, MPI_PROC_NULL, 0, whole(party.buffer), MPI_PROC_NULL, 0,
                                    nullptr));
  CHECK_OK(ferry_ctx_sync(party.ctx));
  CHECK(received == 0);
  CHECK_BYTES(download(party.spare), pattern(medium));
}

TEST_CASE("peers are ranks of the communicator that was given") {
  const Rig rig("host");
  MPI_Comm parent = MPI_COMM_NULL;
  const bool two_groups = GENERATE(false, true);
  if (two_groups)
    MPI_Intercomm_create(MPI_COMM_SELF, 0, MPI_COMM_WORLD, peer(), 0, &parent);
  else
    MPI_Comm_split(MPI_COMM_WORLD, 0, peer(), &parent);
  Comm comm;
  CHECK_OK(ferry_mpi_comm_make_fortran(MPI_Comm_c2f(parent), comm.out()));
  MPI_Comm_free(&parent);
  const int other = two_groups ? 0 : rank();
  fill(rig.buffer, 1 + rank(), nullptr);
  CHECK_OK(ferry_mpi_sendrecv_async(comm, whole(rig.spare), other, 0, whole(rig.buffer), other, 0, nullptr));
  CHECK_BYTES(download(rig.spare), rig.all(1 + peer()));
}

TEST_CASE("a message of over 2 GiB arrives, directly and in chunks", "[.][full]") {
  const size_t size = 2 * GiB + 5 * MiB + 3, block = 64 * MiB;
  const DevicePair pair =
      GENERATE(DevicePair{"host", "host"}, DevicePair{devices().front(), devices().front()});
  CAPTURE(pair);
  const Party party(pair);
  const Buffer memory = alloc(party.ctx, size);
  for (size_t at = 0; sending() && at < size; at += block)
    upload(memory, pattern(std::min(block, size - at), at), at);
  size_t received = 0;
  ferry_mpi_data data = whole(memory);
  data.received = &received;
  CHECK_OK(party.pass(data));
  CHECK(received == (sending() ? 0 : size));
  for (size_t at = 0; !sending() && at < size; at += block)
    CHECK_BYTES(download(memory, at, std::min(block, size - at)), pattern(std::min(block, size - at), at));
}

TEST_CASE("a file is either end of a message, and both ends of an exchange") {
  FOR_EACH_DRIVER_PAIR();
  const Party party(pair, large);
  for (const size_t size : {small, large}) {
    CAPTURE(size);
    const Bytes mine = pattern(2 * large, rank() + 1), theirs = pattern(2 * large, peer() + 1);
    const TempFile file(mine);
    const Buffer stored = file.wrap(party.ctx);
    party.send(ferry_mpi_range(stored, 3, size));
    party.recv(ferry_mpi_range(party.buffer, 0, size), 0, party.other);
    CHECK_OK(ferry_ctx_sync(party.ctx));
    CHECK_BYTES(download(party.buffer, 0, size), slice(theirs, 3, size));

    // What arrives overlaps what leaves, through another buffer of the file.
    CHECK_OK(ferry_mpi_sendrecv_async(party.comm, whole(file.wrap(party.ctx, 501, size)), peer(), 0,
                                      ferry_mpi_range(stored, 0, size), peer(), 0, party.stream));
    CHECK_OK(ferry_stream_sync(party.stream));
    CHECK_BYTES(file.read(), patched(mine, 501, slice(theirs, 0, size)));
  }
}
