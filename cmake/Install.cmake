# Installs the library, its headers, the command, gpuferry.pc and the CMake package. They find each other
# by relative paths, so the prefix may be chosen at install time and moved afterwards.
include(CMakePackageConfigHelpers)

install(TARGETS gpuferry EXPORT gpuferry INCLUDES DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}")
install(DIRECTORY "${PROJECT_SOURCE_DIR}/include/gpuferry" TYPE INCLUDE)
install(FILES "${PROJECT_SOURCE_DIR}/LICENSE" DESTINATION "${CMAKE_INSTALL_DATAROOTDIR}/doc/gpuferry")

if(TARGET ferry_cli)
  file(RELATIVE_PATH bin_to_lib "${CMAKE_INSTALL_FULL_BINDIR}" "${CMAKE_INSTALL_FULL_LIBDIR}")
  set_property(TARGET ferry_cli APPEND PROPERTY INSTALL_RPATH "$ORIGIN/${bin_to_lib}")
  install(TARGETS ferry_cli)
endif()

set(package_dir "${CMAKE_INSTALL_LIBDIR}/cmake/gpuferry")
set(version_file "${PROJECT_BINARY_DIR}/pkgconfig/gpuferryConfigVersion.cmake")
install(EXPORT gpuferry NAMESPACE gpuferry:: FILE gpuferryTargets.cmake DESTINATION "${package_dir}")
write_basic_package_version_file("${version_file}" COMPATIBILITY SameMajorVersion)
install(FILES "${PROJECT_SOURCE_DIR}/pkgconfig/gpuferryConfig.cmake" "${version_file}"
        DESTINATION "${package_dir}")

# A directory that the packager gave as an absolute path stays one.
if(IS_ABSOLUTE "${CMAKE_INSTALL_LIBDIR}")
  set(FERRY_PC_PREFIX "${CMAKE_INSTALL_PREFIX}")
else()
  file(RELATIVE_PATH pc_to_prefix "/prefix/${CMAKE_INSTALL_LIBDIR}/pkgconfig" /prefix)
  string(REGEX REPLACE "/$" "" FERRY_PC_PREFIX "\${pcfiledir}/${pc_to_prefix}")
endif()
foreach(dir LIBDIR INCLUDEDIR)
  set(FERRY_PC_${dir} "${CMAKE_INSTALL_${dir}}")
  if(NOT IS_ABSOLUTE "${FERRY_PC_${dir}}")
    string(PREPEND FERRY_PC_${dir} "\${prefix}/")
  endif()
endforeach()
configure_file("${PROJECT_SOURCE_DIR}/pkgconfig/gpuferry.pc.in" pkgconfig/gpuferry.pc @ONLY)
install(FILES "${PROJECT_BINARY_DIR}/pkgconfig/gpuferry.pc" DESTINATION "${CMAKE_INSTALL_LIBDIR}/pkgconfig")

if(TARGET gpuferry_mpi)
  install(TARGETS gpuferry_mpi EXPORT gpuferry_mpi)
  install(DIRECTORY "${PROJECT_SOURCE_DIR}/lib/mpi/include/gpuferry" TYPE INCLUDE)
  install(EXPORT gpuferry_mpi NAMESPACE gpuferry:: FILE gpuferryMpiTargets.cmake DESTINATION "${package_dir}")
  # MPIs do not agree on a name for their own .pc file, so this one holds the flags of the MPI it was built with.
  list(TRANSFORM MPI_C_INCLUDE_DIRS PREPEND -I OUTPUT_VARIABLE mpi_includes)
  list(JOIN mpi_includes " " FERRY_PC_MPI_CFLAGS)
  string(JOIN " " FERRY_PC_MPI_LIBS ${MPI_C_LINK_FLAGS} ${MPI_C_LIBRARIES})
  configure_file("${PROJECT_SOURCE_DIR}/pkgconfig/gpuferry-mpi.pc.in" pkgconfig/gpuferry-mpi.pc @ONLY)
  install(FILES "${PROJECT_BINARY_DIR}/pkgconfig/gpuferry-mpi.pc" DESTINATION "${CMAKE_INSTALL_LIBDIR}/pkgconfig")
endif()
