# gpuferry as other projects get it: installed, or built as a part of theirs.

set(settings ${FERRY_PACKAGE_TEST_ENVIRONMENT})
if(FERRY_SANITIZE) # A program needs the sanitizer's runtime to load a library that was built with it.
  list(APPEND settings "CFLAGS=-fsanitize=${FERRY_SANITIZE}")
endif()

if(FERRY_TEST_KFD)
  string(JOIN "|" machine ${FERRY_KFD_ENVIRONMENT} "FERRY_KFD_TOPOLOGY=${FERRY_KFD_DIR}/large_bar")
  list(APPEND settings "FERRY_AMD_MACHINE=${machine}")
endif()
if(TARGET ferry_oclgrind_lock) # Oclgrind calls itself a GPU.
  list(APPEND settings "FERRY_OPENCL_GPU_VENDORS=${PROJECT_BINARY_DIR}/tests/oclgrind/vendors")
endif()

# Runs the function test_NAME of `script`. Further arguments are test properties.
function(ferry_add_package_test script name)
  ferry_add_test(NAME package.${name} COMMAND bash "${CMAKE_CURRENT_SOURCE_DIR}/${script}" ${name}
                 ENVIRONMENT ${settings} LABELS package TIMEOUT 1200)
  if(ARGN)
    set_tests_properties(package.${name} PROPERTIES ${ARGN})
  endif()
endfunction()

if(FERRY_INSTALL)
  ferry_add_package_test(installed.sh install FIXTURES_SETUP installed)
  foreach(name pkg_config find_package dlopen symbols dependencies headers)
    ferry_add_package_test(installed.sh ${name} FIXTURES_REQUIRED installed)
  endforeach()
  if(TARGET gpuferry_mpi AND MPIEXEC_EXECUTABLE)
    ferry_add_package_test(installed.sh mpi FIXTURES_REQUIRED installed)
    set_property(TEST package.mpi APPEND PROPERTY ENVIRONMENT ${FERRY_MPI_ENVIRONMENT} "MPIEXEC=${MPIEXEC_EXECUTABLE}")
  endif()
  if(FERRY_BUILD_TOOLS)
    ferry_add_package_test(installed.sh command FIXTURES_REQUIRED installed)
  endif()
endif()

ferry_add_package_test(from_source.sh choices)
ferry_add_package_test(from_source.sh bare_machine LABELS extended)
ferry_add_package_test(from_source.sh add_subdirectory RESOURCE_LOCK embedded_build LABELS full)
ferry_add_package_test(from_source.sh fetch_content RESOURCE_LOCK embedded_build LABELS full)
if(FERRY_HAVE_CUDA)
  ferry_add_package_test(from_source.sh mended_by_its_command LABELS extended)
endif()
