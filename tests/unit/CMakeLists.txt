# Tests of the library's inner parts, linked with them directly.
add_executable(ferry_unit_tests cpu_copy_test.cpp host_test.cpp poison_test.cpp pool_test.cpp hazards_test.cpp)
target_link_libraries(ferry_unit_tests PRIVATE ferry_internals ferry_catch)
target_compile_options(ferry_unit_tests PRIVATE -O1)
target_sources(ferry_unit_tests PRIVATE numa_test.cpp)
ferry_add_test(NAME unit COMMAND ferry_unit_tests)
