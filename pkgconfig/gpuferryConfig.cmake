# find_package(gpuferry) gives the target gpuferry::gpuferry, which depends on no other package.
# With COMPONENTS mpi, it also finds MPI and gives gpuferry::mpi.
include("${CMAKE_CURRENT_LIST_DIR}/gpuferryTargets.cmake")

set(gpuferry_mpi_FOUND FALSE)
if("mpi" IN_LIST gpuferry_FIND_COMPONENTS)
  # FindMPI has a target for each language, and can only look for one that the project has enabled.
  set(_gpuferry_languages "")
  foreach(_gpuferry_language C CXX Fortran)
    if(CMAKE_${_gpuferry_language}_COMPILER_LOADED)
      list(APPEND _gpuferry_languages ${_gpuferry_language})
    endif()
  endforeach()

  if(NOT EXISTS "${CMAKE_CURRENT_LIST_DIR}/gpuferryMpiTargets.cmake")
    set(_gpuferry_problem "this gpuferry was built without MPI")
  elseif(NOT _gpuferry_languages)
    set(_gpuferry_problem "the project must enable C, CXX or Fortran before it can look for MPI")
  else()
    list(GET _gpuferry_languages 0 _gpuferry_language)
    find_package(MPI QUIET COMPONENTS ${_gpuferry_language})
    set(gpuferry_mpi_FOUND ${MPI_${_gpuferry_language}_FOUND})
    set(_gpuferry_problem "find_package(MPI COMPONENTS ${_gpuferry_language}) found no MPI")
  endif()

  if(gpuferry_mpi_FOUND AND NOT TARGET gpuferry::mpi)
    include("${CMAKE_CURRENT_LIST_DIR}/gpuferryMpiTargets.cmake")
    target_link_libraries(gpuferry::mpi INTERFACE MPI::MPI_${_gpuferry_language})
  elseif(NOT gpuferry_mpi_FOUND AND gpuferry_FIND_REQUIRED_mpi)
    set(gpuferry_FOUND FALSE)
    set(gpuferry_NOT_FOUND_MESSAGE "the component mpi cannot be used: ${_gpuferry_problem}")
  endif()
endif()
