# The library over the OpenCL layer, judged mostly by what OpenCL is asked to do.
add_executable(ferry_opencl_tests discrete_test.cpp failures_test.cpp layer_test.cpp memory_test.cpp)
target_link_libraries(ferry_opencl_tests PRIVATE ferry_opencl_layer ferry_test_support ferry_catch)

set(discrete FERRY_CL_DISCRETE=1 FERRY_CL_NEEDS_FLUSH=1 FERRY_STAGING_BYTES=1M)
ferry_add_test(NAME opencl COMMAND ferry_opencl_tests ENVIRONMENT FERRY_CL_NEEDS_FLUSH=1)
ferry_add_test(NAME opencl.discrete COMMAND ferry_opencl_tests "~[.],[discrete]" ENVIRONMENT ${discrete})
ferry_add_test(NAME opencl.full COMMAND ferry_opencl_tests "[full]" LABELS full)
ferry_add_test(NAME conformance.opencl_discrete COMMAND ferry_conformance
               ENVIRONMENT ${discrete} "LD_LIBRARY_PATH=$<TARGET_FILE_DIR:ferry_opencl_layer>:${FERRY_VENDOR_DIR}")
