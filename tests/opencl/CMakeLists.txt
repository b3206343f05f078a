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
ferry_add_test(NAME opencl.discrete_conformance COMMAND ferry_conformance
               ENVIRONMENT "LD_LIBRARY_PATH=$<TARGET_FILE_DIR:ferry_opencl_layer>:${FERRY_VENDOR_DIR}"
                           ${discrete} FERRY_SIM_DEVICES=1 FERRY_HSA_NO_KFD=1
                           FERRY_TEST_DEVICES=host,opencl:0,opencl:1)
