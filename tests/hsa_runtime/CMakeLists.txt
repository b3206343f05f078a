# The real ROCr on a machine with no GPU: a mock for the libhsakmt.so.1 below it, and a checking layer
# above it. control.h is the way in. Neither is ever installed.

# A library that the loader finds in `folder` as lib`name`.so.1. The rest are version script entries.
function(ferry_add_hsa_library target folder name version exported hidden)
  set(exports "${CMAKE_CURRENT_BINARY_DIR}/${target}.map")
  configure_file(exports.map.in "${exports}" @ONLY)
  add_library(${target} SHARED)
  set_target_properties(${target} PROPERTIES
    OUTPUT_NAME ${name} SUFFIX .so.1 LIBRARY_OUTPUT_DIRECTORY "$<1:${folder}>" LINK_DEPENDS "${exports}")
  target_link_options(${target} PRIVATE "LINKER:-z,nodelete" "LINKER:--version-script=${exports}")
  target_link_libraries(${target} PRIVATE Threads::Threads)
endfunction()

# ROCr loads only if all that it imports is defined, and the list differs between its versions.
file(STRINGS "${FERRY_HSA_RUNTIME}" imports REGEX "^hsaKmt[A-Za-z_]+$")
list(REMOVE_DUPLICATES imports)
list(TRANSFORM imports REPLACE ".+" "__attribute__((weak)) int \\0(void) { return HSAKMT_STATUS_NOT_SUPPORTED@end@ }")
list(JOIN imports "\n" unsupported)
set(end "$<SEMICOLON>")
string(CONFIGURE "#include <stdbool.h>\n#include <hsakmttypes.h>\n${unsupported}\n" unsupported @ONLY)
file(GENERATE OUTPUT unsupported.c CONTENT "${unsupported}")

ferry_add_hsa_library(ferry_hsa_kernel_driver "${FERRY_VENDOR_DIR}" hsakmt HSAKMT_1 "hsaKmt*;" "")
target_sources(ferry_hsa_kernel_driver PRIVATE kernel_driver.cpp "${CMAKE_CURRENT_BINARY_DIR}/unsupported.c")
target_include_directories(ferry_hsa_kernel_driver SYSTEM PRIVATE "${FERRY_HSAKMT_INCLUDE_DIR}")

add_library(ferry_hsa_checks OBJECT agents.cpp copies.cpp dispatch.cpp executables.cpp header_watch.cpp layer.cpp
                                    memory.cpp metadata.cpp queues.cpp)
set_target_properties(ferry_hsa_checks PROPERTIES POSITION_INDEPENDENT_CODE ON)
get_filename_component(runtime_file "${FERRY_HSA_RUNTIME}" REALPATH) # The name in ThreadSanitizer's suppression.
target_compile_definitions(ferry_hsa_checks PRIVATE "FERRY_REAL_HSA_RUNTIME=\"${runtime_file}\"")
if(FERRY_TEST_COMGR)
  set_property(SOURCE metadata.cpp PROPERTY COMPILE_DEFINITIONS "FERRY_REAL_COMGR=\"${FERRY_COMGR_LIBRARY}\"")
endif()
if(FERRY_SANITIZE) # A signal handler must not interrupt their runtimes.
  set_property(SOURCE header_watch.cpp PROPERTY COMPILE_DEFINITIONS FERRY_HSA_NO_STEPPING)
endif()
# HSA passes AMD's attributes in enums that have no room for them.
target_compile_options(ferry_hsa_checks PRIVATE -O1 -fno-sanitize=enum)
target_link_libraries(ferry_hsa_checks PUBLIC ferry_hsa_headers ${CMAKE_DL_LIBS})

ferry_add_hsa_library(ferry_hsa_layer "${FERRY_VENDOR_DIR}" hsa-runtime64 ROCR_1 "hsa_*; ferry_hsa_*;" "")
target_include_directories(ferry_hsa_layer INTERFACE "${PROJECT_SOURCE_DIR}/tests")
target_link_libraries(ferry_hsa_layer PRIVATE ferry_hsa_checks INTERFACE ferry_hsa_headers)
add_dependencies(ferry_hsa_layer ferry_hsa_kernel_driver)

ferry_add_hsa_library(ferry_hsa_old_layer "${FERRY_VENDOR_DIR}/old-hsa" hsa-runtime64 ROCR_1 "hsa_*;"
                      "hsa_amd_register_system_event_handler;")
target_link_libraries(ferry_hsa_old_layer PRIVATE ferry_hsa_checks)

add_executable(ferry_hsa_selftest selftest.cpp)
target_link_libraries(ferry_hsa_selftest PRIVATE ferry_hsa_layer ferry_test_support ferry_catch)
ferry_add_test(NAME hsa_runtime COMMAND ferry_hsa_selftest)
ferry_add_test(NAME hsa_runtime.gpu COMMAND ferry_hsa_selftest "[gpu]" ENVIRONMENT FERRY_HSA_GPU=on)
set_tests_properties(hsa_runtime.gpu PROPERTIES FAIL_REGULAR_EXPRESSION "No test cases matched")
