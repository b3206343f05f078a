# Someone else's MPI project, which builds SOURCE/examples/halo.c with an installed gpuferry.
cmake_minimum_required(VERSION 3.18)
project(mpi_consumer LANGUAGES C)
find_package(gpuferry REQUIRED COMPONENTS mpi)
add_executable(halo "${SOURCE}/examples/halo.c")
target_link_libraries(halo PRIVATE gpuferry::mpi)
