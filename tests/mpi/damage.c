/* Preloaded, it changes the last byte of every message but the shortest, for programs that must notice. */
#include <mpi.h>

int MPI_Isend(const void *data, int count, MPI_Datatype type, int peer, int tag, MPI_Comm comm,
              MPI_Request *request) {
  if (count > 100)
    ((unsigned char *)data)[count - 1] ^= 1;
  return PMPI_Isend(data, count, type, peer, tag, comm, request);
}
