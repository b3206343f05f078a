# A simulated libcuda.so.1, harsher than the hardware. control.h is the way in. It is never installed.
add_library(ferry_sim_cuda SHARED
  block.cpp call.cpp contexts.cpp control.cpp copies.cpp devices.cpp engine.cpp entry.cpp memory.cpp
  settings.cpp simulator.cpp streams.cpp)
set(exports "${CMAKE_CURRENT_SOURCE_DIR}/exports.map")
set_target_properties(ferry_sim_cuda PROPERTIES
  OUTPUT_NAME cuda SUFFIX .so.1 LIBRARY_OUTPUT_DIRECTORY "$<1:${FERRY_VENDOR_DIR}>" LINK_DEPENDS "${exports}")
target_include_directories(ferry_sim_cuda INTERFACE "${PROJECT_SOURCE_DIR}/tests")
target_link_libraries(ferry_sim_cuda PUBLIC ferry_cuda_headers Threads::Threads)
target_link_options(ferry_sim_cuda PRIVATE "LINKER:-z,nodelete" "LINKER:--version-script=${exports}")

add_executable(ferry_sim_process selftest/process.cpp)
target_link_libraries(ferry_sim_process PRIVATE ferry_sim_cuda)

add_executable(ferry_sim_selftest selftest/engine_test.cpp selftest/process_test.cpp selftest/rules_test.cpp)
target_link_libraries(ferry_sim_selftest PRIVATE ferry_sim_cuda ferry_catch)
target_compile_definitions(ferry_sim_selftest PRIVATE "PROCESS_PATH=\"$<TARGET_FILE:ferry_sim_process>\"")
target_compile_options(ferry_sim_selftest PRIVATE -O0) # Optimising Catch2's macros takes longer than the tests.
add_dependencies(ferry_sim_selftest ferry_sim_process)
ferry_add_test(NAME sim_cuda COMMAND ferry_sim_selftest)
