# Tests of the library's inner parts, linked with them directly.
add_executable(ferry_unit_tests cpu_copy_test.cpp host_test.cpp poison_test.cpp pool_test.cpp hazards_test.cpp)
target_link_libraries(ferry_unit_tests PRIVATE ferry_internals ferry_catch)
target_compile_options(ferry_unit_tests PRIVATE -O1)
target_sources(ferry_unit_tests PRIVATE cpus_test.cpp file_io_test.cpp inheritance_test.cpp numa_test.cpp
                                        runs_test.cpp)
ferry_add_test(NAME unit COMMAND ferry_unit_tests)

# Those that open contexts, on a fake driver. They are a program of their own, because the others count on an
# address index and a staging ring that nothing else has used.
add_executable(ferry_unit_core_tests failure_log_test.cpp fake_driver.cpp lane_test.cpp planners_test.cpp
                                     timeline_test.cpp)
target_link_libraries(ferry_unit_core_tests PRIVATE ferry_internals ferry_catch)
target_compile_options(ferry_unit_core_tests PRIVATE -O0)
ferry_add_test(NAME unit.core COMMAND ferry_unit_core_tests)
ferry_add_test(NAME unit.forced_staging COMMAND ferry_unit_core_tests "[forced_staging]"
               ENVIRONMENT FERRY_FORCE_STAGING=1)
