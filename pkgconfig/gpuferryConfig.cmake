# find_package(gpuferry) gives the target gpuferry::gpuferry, which depends on no other package.
# With COMPONENTS mpi, it also finds MPI and gives gpuferry::mpi.
include("${CMAKE_CURRENT_LIST_DIR}/gpuferryTargets.cmake")

set(gpuferry_mpi_FOUND FALSE)
if("mpi" IN_LIST gpuferry_FIND_COMPONENTS AND EXISTS "${CMAKE_CURRENT_LIST_DIR}/gpuferryMpiTargets.cmake")
  if(CMAKE_C_COMPILER_LOADED)
    set(_gpuferry_language C)
  else()
    set(_gpuferry_language CXX)
  endif()
  find_package(MPI QUIET COMPONENTS ${_gpuferry_language})
  set(gpuferry_mpi_FOUND ${MPI_${_gpuferry_language}_FOUND})
  if(gpuferry_mpi_FOUND AND NOT TARGET gpuferry::mpi)
    include("${CMAKE_CURRENT_LIST_DIR}/gpuferryMpiTargets.cmake")
    target_link_libraries(gpuferry::mpi INTERFACE MPI::MPI_${_gpuferry_language})
  endif()
endif()

if(gpuferry_FIND_REQUIRED_mpi AND NOT gpuferry_mpi_FOUND)
  set(gpuferry_FOUND FALSE)
  set(gpuferry_NOT_FOUND_MESSAGE "the component mpi needs MPI, both now and when gpuferry was built")
endif()
