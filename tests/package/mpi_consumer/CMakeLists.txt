# Someone else's MPI project with an installed gpuferry, which enables nothing but LANGUAGE.
cmake_minimum_required(VERSION 3.18)
project(mpi_consumer LANGUAGES ${LANGUAGE})
find_package(gpuferry REQUIRED COMPONENTS mpi)
set(source_C "${SOURCE}/examples/halo.c")
set(source_CXX "${PROJECT_BINARY_DIR}/comm.cpp")
file(WRITE "${source_CXX}" [[
#include <gpuferry/mpi.h>

#include <cstdio>

int main() {
  int provided = 0;
  MPI_Init_thread(nullptr, nullptr, MPI_THREAD_MULTIPLE, &provided);
  ferry_mpi_comm *comm = nullptr;
  std::printf("status %d\n", ferry_mpi_comm_make(MPI_COMM_WORLD, &comm));
  ferry_mpi_comm_release(comm);
  MPI_Finalize();
}
]])
set(source_Fortran comm.f90)
add_executable(program "${source_${LANGUAGE}}")
target_link_libraries(program PRIVATE gpuferry::mpi)
