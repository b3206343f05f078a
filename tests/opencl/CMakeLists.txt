# The library over the OpenCL layer, judged mostly by what OpenCL is asked to do.
add_executable(ferry_opencl_tests arrays_test.cpp discrete_test.cpp failures_test.cpp kernels_test.cpp
                                  layer_test.cpp memory_test.cpp)
target_link_libraries(ferry_opencl_tests PRIVATE ferry_opencl_layer ferry_test_support ferry_catch)

set(discrete FERRY_CL_DISCRETE=1 FERRY_CL_NEEDS_FLUSH=1 FERRY_STAGING_BYTES=1M)
ferry_add_test(NAME opencl COMMAND ferry_opencl_tests ENVIRONMENT FERRY_CL_NEEDS_FLUSH=1)
ferry_add_test(NAME opencl.discrete COMMAND ferry_opencl_tests "~[.],[discrete]" ENVIRONMENT ${discrete})
ferry_add_test(NAME opencl.no_compiler COMMAND ferry_opencl_tests "[no_compiler]"
               ENVIRONMENT ${discrete} FERRY_CL_NO_COMPILER=1)
ferry_add_test(NAME opencl.no_doubles COMMAND ferry_opencl_tests "[no_doubles]"
               ENVIRONMENT ${discrete} FERRY_CL_NO_DOUBLES=1 FERRY_CACHE_BYTES=0)
ferry_add_test(NAME opencl.full COMMAND ferry_opencl_tests "[full]" LABELS full)

# The suite's time grows with the square of the number of devices, so the other vendors get one between them.
ferry_add_test(NAME opencl.discrete_conformance COMMAND ferry_conformance LABELS extended
               ENVIRONMENT "LD_LIBRARY_PATH=$<TARGET_FILE_DIR:ferry_opencl_layer>:${FERRY_VENDOR_DIR}"
                           ${discrete} FERRY_SIM_DEVICES=1 FERRY_HSA_NO_KFD=1
                           FERRY_TEST_DEVICES=host,opencl:0,opencl:1)

# The cases that need what such a device lacks must say that they are skipped, and the others pass.
ferry_add_test(NAME opencl.no_doubles_conformance COMMAND ferry_conformance "[kernels]~[dialect]~[.]"
               LABELS extended
               ENVIRONMENT "LD_LIBRARY_PATH=$<TARGET_FILE_DIR:ferry_opencl_layer>:${FERRY_VENDOR_DIR}"
                           FERRY_CL_NO_DOUBLES=1 FERRY_CACHE_BYTES=0 FERRY_SIM_DEVICES=0 FERRY_HSA_NO_KFD=1
                           "POCL_DEVICES=pthread cpu" FERRY_TEST_DEVICES=host,opencl:0)
set_tests_properties(opencl.no_doubles_conformance PROPERTIES PASS_REGULAR_EXPRESSION
                     "SKIPPED[^\n]*lacks cl_khr_(fp64|int64).*All tests passed")

# Today's PoCL. It links kernels with programs of its own, which it finds on the PATH.
set(FERRY_POCL_DIR "" CACHE PATH "A conda environment with PoCL 7, for a run of the conformance suite")
if(FERRY_POCL_DIR)
  set(runtime "${CMAKE_CURRENT_BINARY_DIR}/pocl-runtime")
  ferry_link_cxx_runtime("${FERRY_POCL_DIR}" "${runtime}")
  ferry_add_test(NAME opencl.pocl7_conformance COMMAND ferry_conformance LABELS extended
                 ENVIRONMENT "LD_LIBRARY_PATH=${runtime}:${FERRY_VENDOR_DIR}" "PATH=$ENV{PATH}:${FERRY_POCL_DIR}/bin"
                             "OCL_ICD_VENDORS=${FERRY_POCL_DIR}/etc/OpenCL/vendors" "POCL_DEVICES=cpu cpu"
                             FERRY_SIM_DEVICES=0 FERRY_HSA_NO_KFD=1 FERRY_TEST_DEVICES=host,opencl:0,opencl:1)
else()
  message(STATUS "gpuferry: no tests on PoCL 7, which need -DFERRY_POCL_DIR (conda-forge: pocl-cpu)")
endif()
