#include "spy.hpp"

#include <mpi.h>
#include <mutex>

namespace {

std::mutex mutex;
ferry::test::Spy::Watch watcher;

int report(const void *data, int count) {
  const std::lock_guard lock(mutex);
  return watcher ? watcher(data, count) : MPI_SUCCESS;
}

} // namespace

ferry::test::Spy::Spy(Watch watch) {
  const std::lock_guard lock(mutex);
  watcher = std::move(watch);
}

ferry::test::Spy::~Spy() {
  const std::lock_guard lock(mutex);
  watcher = nullptr;
}

int MPI_Isend(const void *data, int count, MPI_Datatype type, int peer, int tag, MPI_Comm comm,
              MPI_Request *request) {
  const int code = report(data, count);
  return code != MPI_SUCCESS ? code : PMPI_Isend(data, count, type, peer, tag, comm, request);
}

int MPI_Irecv(void *data, int count, MPI_Datatype type, int peer, int tag, MPI_Comm comm,
              MPI_Request *request) {
  const int code = report(data, count);
  return code != MPI_SUCCESS ? code : PMPI_Irecv(data, count, type, peer, tag, comm, request);
}
