# The Python package: as the build folder has it, and as pip installs it.
find_package(Python REQUIRED COMPONENTS Interpreter)

set(pytest "${Python_EXECUTABLE}" -m pytest --quiet)
set(here "${CMAKE_CURRENT_SOURCE_DIR}")
set(settings "PYTHONPATH=${PROJECT_BINARY_DIR}/python" PYTHONDONTWRITEBYTECODE=1)
ferry_add_test(NAME python COMMAND ${pytest} "${here}" "--ignore=${here}/test_dpctl.py" "--ignore=${here}/test_mpi.py"
               ENVIRONMENT ${settings})

if(TARGET gpuferry_mpi AND MPIEXEC_EXECUTABLE)
  ferry_add_test(NAME python.mpi COMMAND "${MPIEXEC_EXECUTABLE}" -n 2 ${pytest} "${here}/test_mpi.py"
                 ENVIRONMENT ${settings} ${FERRY_MPI_ENVIRONMENT} TIMEOUT 300)
  set_tests_properties(python.mpi PROPERTIES SKIP_RETURN_CODE 5) # pytest's, when the whole file is skipped.
  set(has_mpi FERRY_HAS_MPI=1)
endif()

if(FERRY_INTEL_OPENCL)
  # dpctl needs Intel's runtime. PyOpenCL's tests run on that too.
  set(vendors "${CMAKE_CURRENT_BINARY_DIR}/intel-icd")
  file(WRITE "${vendors}/intel.icd" "${FERRY_INTEL_OPENCL}\n")
  ferry_add_test(NAME python.dpctl COMMAND ${pytest} "${here}/test_dpctl.py" "${here}/test_pyopencl.py"
                 ENVIRONMENT ${settings} "OCL_ICD_VENDORS=${vendors}" FERRY_TEST_DEVICES=host,opencl:0)
endif()

# pip's builds get this one's compiler and headers. Its nanobind too, since ccache can then serve the second
# and third, which it could not from each one's own temporary folder.
set(options "-DFERRY_WERROR=${FERRY_WERROR} -Dnanobind_DIR=${nanobind_DIR}")
foreach(vendor CUDA NVRTC HSA COMGR OPENCL)
  if(FERRY_${vendor}_INCLUDE_DIR)
    string(APPEND options " -DFERRY_${vendor}_INCLUDE_DIR=${FERRY_${vendor}_INCLUDE_DIR}")
  endif()
endforeach()
ferry_add_test(NAME python.install COMMAND bash "${here}/install.sh" LABELS package TIMEOUT 1200
  ENVIRONMENT "PYTHON=${Python_EXECUTABLE}" "FERRY_SOURCE_DIR=${PROJECT_SOURCE_DIR}" "FERRY_VERSION=${PROJECT_VERSION}"
              ${has_mpi} "CMAKE_ARGS=${options}" "CC=${CMAKE_C_COMPILER}" "CXX=${CMAKE_CXX_COMPILER}"
              "CMAKE_C_COMPILER_LAUNCHER=${CMAKE_C_COMPILER_LAUNCHER}"
              "CMAKE_CXX_COMPILER_LAUNCHER=${CMAKE_CXX_COMPILER_LAUNCHER}")
