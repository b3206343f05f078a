#include "ranks.hpp"

namespace ferry::test {
namespace {

const struct World {
  World() {
    int provided = 0, count = 0;
    MPI_Init_thread(nullptr, nullptr, MPI_THREAD_MULTIPLE, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &count);
    if (count != 2) {
      std::fputs("these tests need two ranks: start them with mpiexec -n 2\n", stderr);
      MPI_Abort(MPI_COMM_WORLD, 2);
    }
  }
  ~World() { MPI_Finalize(); }
  int rank = 0;
} world;

} // namespace

int rank() { return world.rank; }

Party::Party(const std::string &device, size_t buffer_size) : Rig(device, buffer_size) {
  must(ferry_mpi_comm_make(MPI_COMM_WORLD, comm.out()));
}

void Party::send(ferry_mpi_data src, int tag, ferry_stream *on) const {
  must(ferry_mpi_send_async(comm, src, peer(), tag, on ? on : stream.get()));
}

void Party::recv(ferry_mpi_data dst, int tag, ferry_stream *on) const {
  must(ferry_mpi_recv_async(comm, dst, peer(), tag, on ? on : stream.get()));
}

ferry_status Party::pass(ferry_mpi_data data) const {
  sending() ? send(data) : recv(data);
  return ferry_stream_sync(stream);
}

const std::vector<DevicePair> &driver_pairs() {
  static const std::vector<DevicePair> pairs = [] {
    std::vector<std::string> firsts;
    for (const std::string &device : devices())
      if (firsts.empty() || driver_of(firsts.back()) != driver_of(device))
        firsts.push_back(device);
    std::vector<DevicePair> all;
    for (size_t index = 0; index < firsts.size(); ++index)
      all.push_back({firsts[index], firsts[(index + 1) % firsts.size()]});
    return all;
  }();
  return pairs;
}

} // namespace ferry::test
