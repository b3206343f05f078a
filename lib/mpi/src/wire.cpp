#include "wire.hpp"

namespace ferry::mpi {

// NOLINTBEGIN(clang-analyzer-optin.mpi.MPI-Checker): it does not follow a request from one call to the next.
Request::~Request() {
  if (request_ != MPI_REQUEST_NULL) { // Only after MPI itself has failed.
    MPI_Cancel(&request_);
    MPI_Wait(&request_, MPI_STATUS_IGNORE);
  }
}

void Request::send(const void *data, size_t size, int peer, int tag, MPI_Comm comm) {
  check_mpi(MPI_Isend(data, static_cast<int>(size), MPI_BYTE, peer, tag, comm, &request_), "MPI_Isend");
}

void Request::receive(void *data, size_t size, int peer, int tag, MPI_Comm comm) {
  check_mpi(MPI_Irecv(data, static_cast<int>(size), MPI_BYTE, peer, tag, comm, &request_), "MPI_Irecv");
}
// NOLINTEND(clang-analyzer-optin.mpi.MPI-Checker)

bool Request::finished() {
  int done = 1;
  if (request_ != MPI_REQUEST_NULL)
    check_mpi(MPI_Test(&request_, &done, &status_), "MPI_Test");
  return done != 0;
}

size_t Request::received() const {
  int count = 0;
  check_mpi(MPI_Get_count(&status_, MPI_BYTE, &count), "MPI_Get_count");
  return count;
}

} // namespace ferry::mpi
