// ferry_bench_mpi: a message from rank 0 to rank 1, beside the same written by hand. bench/mpi.py starts it.
#include "common/json.hpp"
#include "common/library.hpp"
#include "common/pattern.hpp"
#include "common/text.hpp"
#include "harness/host_memory.hpp"
#include "harness/measure.hpp"

#include <gpuferry/mpi.h>

#include <climits>
#include <iostream>

namespace cli::bench {
namespace {

/// Rank 0's clock runs from a barrier until rank 1 says that its bytes are there.
void finish_together() { MPI_Barrier(MPI_COMM_WORLD); }

void run(const std::vector<std::string> &words) {
  int rank = 0, ranks = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  const size_t size = words.size() == 4 ? parse_size(words[2]).value_or(0) : 0;
  if (ranks != 2 || size == 0 || size > INT_MAX)
    throw std::runtime_error("usage: mpiexec -n 2 ferry_bench_mpi FROM_DEVICE TO_DEVICE SIZE ROUNDS");
  const bool sending = rank == 0;
  const int count = static_cast<int>(size);
  const Device device = named_devices({words[rank]})[0];
  const Context context = make_context(device);
  const Stream stream = make_stream(context);
  const Buffer buffer = make_buffer(context, size);
  ferry_mpi_comm *comm = nullptr;
  require(ferry_mpi_comm_make(MPI_COMM_WORLD, &comm));

  const HostMemory expected(size);
  fill_with_noise(expected.bytes());
  MPI_Bcast(expected.bytes().data(), count, MPI_BYTE, 0, MPI_COMM_WORLD);
  require(ferry_buffer_write(buffer.get(), 0, expected.bytes().data(), size));

  // By hand, a device's bytes pass through pinned memory that is there already, and the host's through none.
  const bool on_host = std::string(device.name) == "host";
  const Buffer pinned = make_buffer(context, size, FERRY_BUFFER_PINNED);
  void *staging = nullptr, *memory = nullptr;
  require(ferry_buffer_host_pointer(pinned.get(), &staging));
  require(ferry_buffer_host_pointer(on_host ? buffer.get() : pinned.get(), &memory));

  Contender ferry{.prepare = finish_together, .run = {}, .wait = finish_together, .check = {}};
  ferry.wipe = [&] {
    const uint8_t zero = 0;
    for (const Buffer *spoiled : {&pinned, sending ? &pinned : &buffer})
      require(ferry_buffer_fill_async(spoiled->get(), 0, size, &zero, 1, stream.get()));
    require(ferry_stream_sync(stream.get()));
  };
  ferry.check = [&] {
    require(ferry_buffer_copy(pinned.get(), 0, buffer.get(), 0, size));
    require_same_bytes({static_cast<uint8_t *>(staging), size}, expected.bytes(), "the message");
  };
  Contender by_hand = ferry;
  ferry.run = [&] {
    const ferry_mpi_data all = ferry_mpi_range(buffer.get(), 0, size);
    require(sending ? ferry_mpi_send_async(comm, all, 1, 0, stream.get())
                    : ferry_mpi_recv_async(comm, all, 0, 0, stream.get()));
    require(ferry_stream_sync(stream.get()));
  };
  by_hand.run = [&] {
    if (sending && !on_host)
      require(ferry_buffer_read(memory, buffer.get(), 0, size));
    sending ? MPI_Send(memory, count, MPI_BYTE, 1, 0, MPI_COMM_WORLD)
            : MPI_Recv(memory, count, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    if (!sending && !on_host)
      require(ferry_buffer_write(buffer.get(), 0, memory, size));
  };

  const auto samples = take_turns({&ferry, &by_hand}, std::stoi(words[3]));
  ferry_mpi_comm_release(comm);
  finish_together(); // Rank 1 has checked its bytes.
  const auto speeds = [&](const std::vector<Timing> &all) {
    return Json::array(all, [&](const Timing &one) { return gigabytes_per_second(size, one.finished); });
  };
  if (sending)
    std::cout << Json::object({{"gpuferry", speeds(samples[0])}, {"by hand", speeds(samples[1])}})
              << std::endl;
}

} // namespace
} // namespace cli::bench

int main(int argc, char **argv) {
  int provided = 0;
  MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
  try {
    cli::bench::run({argv + 1, argv + argc});
  } catch (const std::exception &error) {
    std::cerr << error.what() << '\n';
    MPI_Abort(MPI_COMM_WORLD, 1);
  }
  MPI_Finalize();
}
