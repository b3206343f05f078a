// What a message waits for, what waits for it, and what it matches.
#include "ranks.hpp"
#include "support/gate.hpp"

#include <climits>
#include <thread>

using namespace ferry::test;

TEST_CASE("messages are ordered with other streams' work on their bytes, and their calls do not wait") {
  FOR_EACH_DRIVER_PAIR();
  const size_t size = GENERATE(small, large);
  const Party party(pair, size);
  const Buffer result = alloc(party.ctx, size), unrelated = alloc(party.ctx, 1, FERRY_BUFFER_ZERO);
  Gate gate(party.other);
  fill(party.buffer, 1 + rank(), party.other);
  if (sending()) {
    party.send(whole(party.buffer));
  } else {
    copy_all(party.spare, party.buffer, party.other);
    party.recv(whole(party.buffer));
    copy_all(result, party.buffer, party.other);
  }
  fill(party.buffer, 3, party.other);
  CHECK(pending(party.stream) == 1);
  CHECK_BYTES(download(unrelated), Bytes(1));
  MPI_Barrier(MPI_COMM_WORLD);
  gate.open();
  CHECK_BYTES(download(party.buffer), party.all(3));
  if (!sending()) {
    CHECK_BYTES(download(party.spare), party.all(2));
    CHECK_BYTES(download(result), party.all(1));
  }
}

TEST_CASE("messages with one tag match in the order of their calls, though they run in the other") {
  FOR_EACH_DRIVER_PAIR();
  const size_t size = GENERATE(small, medium);
  const int held_rank = GENERATE(0, 1);
  const Party party(pair, size);
  if (sending())
    upload(party.buffer, pattern(size, 1)), upload(party.spare, pattern(size, 2));
  Gate gate(party.stream);
  if (rank() != held_rank)
    gate.open();
  for (const bool first : {true, false}) {
    const ferry_mpi_data data = whole(first ? party.buffer : party.spare);
    ferry_stream *stream = first ? party.stream : party.other;
    sending() ? party.send(data, INT_MAX, stream) : party.recv(data, INT_MAX, stream);
  }
  CHECK_OK(ferry_stream_sync(party.other));
  CHECK_BYTES(download(party.spare), pattern(size, 2));
  gate.open();
  CHECK_BYTES(download(party.buffer), pattern(size, 1));
}

TEST_CASE("both ranks send first, from many threads and streams, without deadlock") {
  FOR_EACH_DRIVER_PAIR();
  constexpr int threads = 3, each = 12;
  const Party party(pair);
  const auto size_of = [](int index) { return index % 3 == 0 ? small : medium + index; };
  std::vector<Buffer> arrived(size_t{threads} * each);
  std::vector<std::thread> all;
  all.reserve(threads);
  for (int tag = 0; tag < threads; ++tag) {
    all.emplace_back([&, tag] {
      for (int index = tag * each; index < (tag + 1) * each; ++index) {
        const Buffer src = alloc(party.ctx, size_of(index));
        upload(src, pattern(size_of(index), 2 * index + rank()));
        party.send(whole(src), tag, make_stream(party.ctx));
      }
      for (int index = tag * each; index < (tag + 1) * each; ++index) {
        arrived[index] = alloc(party.ctx, size_of(index));
        party.recv(whole(arrived[index]), tag, make_stream(party.ctx));
      }
    });
  }
  for (std::thread &thread : all)
    thread.join();
  for (int index = 0; index < threads * each; ++index)
    CHECK_BYTES(download(arrived[index]), pattern(size_of(index), 2 * index + peer()));
}

TEST_CASE("sendrecv does not deadlock, and reads all of its source first") {
  FOR_EACH_DRIVER_PAIR();
  const size_t size = GENERATE(small, large);
  const Party party(pair, 2 * size);
  for (const size_t offset : {size_t{0}, size - 100, size}) {
    CAPTURE(size, offset);
    upload(party.buffer, pattern(party.size, rank()));
    CHECK_OK(ferry_mpi_sendrecv_async(party.comm, whole(view(party.buffer, offset, size)), peer(), peer(),
                                      ferry_mpi_range(party.buffer, 0, size), peer(), rank(), party.stream));
    CHECK_BYTES(download(party.buffer),
                patched(pattern(party.size, rank()), offset, slice(pattern(party.size, peer()), 0, size)));
  }
}

TEST_CASE("sendrecv keeps a source that the receive overwrites before the peer asks for it") {
  FOR_EACH_DRIVER_PAIR();
  const Party party(pair, large);
  upload(party.buffer, pattern(large, rank()));
  if (sending()) {
    CHECK_OK(
        ferry_mpi_sendrecv_async(party.comm, whole(party.buffer), 1, 0, whole(party.buffer), 1, 0, nullptr));
  } else {
    party.send(whole(party.buffer));
    party.recv(whole(party.buffer));
  }
  CHECK_BYTES(download(party.buffer), pattern(large, peer()));
}

TEST_CASE("the application's own messages, and another communicator's, never match") {
  const size_t size = GENERATE(small, medium);
  const Party party("host", size), another("host", size);
  int got = 0, mine = 10 + rank(), done = 0;
  MPI_Request anything = MPI_REQUEST_NULL;
  MPI_Irecv(&got, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &anything);
  if (sending()) {
    fill(another.buffer, 2, nullptr), fill(party.buffer, 1, nullptr);
    another.send(whole(another.buffer));
  }
  CHECK_OK(party.pass(whole(party.buffer)));
  if (!sending())
    another.recv(whole(another.buffer));
  CHECK_BYTES(download(party.buffer), party.all(1));
  CHECK_BYTES(download(another.buffer), party.all(2));
  MPI_Test(&anything, &done, MPI_STATUS_IGNORE);
  CHECK(done == 0);
  MPI_Barrier(MPI_COMM_WORLD);
  MPI_Send(&mine, 1, MPI_INT, peer(), 0, MPI_COMM_WORLD);
  MPI_Wait(&anything, MPI_STATUS_IGNORE);
  CHECK(got == 10 + peer());
}

TEST_CASE("a queued message keeps its communicator, buffer, stream and descriptor") {
  FOR_EACH_DRIVER_PAIR();
  Party party(pair, medium);
  upload(party.buffer, pattern(medium, rank()));
  Gate gate(party.stream);
  std::vector<int64_t> shape{medium};
  const ferry_array array{party.buffer, 0, FERRY_U8, 1, shape.data(), nullptr, 0};
  sending() ? party.send(ferry_mpi_array(&array)) : party.recv(ferry_mpi_array(&array));
  copy_all(party.spare, party.buffer, party.other);
  shape[0] = 1;
  party.comm.reset(), party.buffer.reset(), party.stream.reset();
  gate.open();
  CHECK_BYTES(download(party.spare), pattern(medium, 0));
}
