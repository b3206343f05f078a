# FERRY_TRACE and the NVTX ranges: a program does known work, and a script reads what that leaves.
find_package(Python3 3.7 QUIET COMPONENTS Interpreter)
if(NOT Python3_FOUND)
  message(WARNING "gpuferry: the tests of tracing are left out, because they need Python 3.7 or later.")
  return()
endif()

add_executable(ferry_traced traced.cpp)
target_link_libraries(ferry_traced PRIVATE ferry_test_support)
set(settings "PYTHONPATH=${CMAKE_CURRENT_SOURCE_DIR}" PYTHONDONTWRITEBYTECODE=1
             "FERRY_TRACED=$<TARGET_FILE:ferry_traced>" "FERRY_TEST_NVRTC=${FERRY_TEST_NVRTC}"
             "FERRY_SANITIZE=${FERRY_SANITIZE}")
if(FERRY_HAVE_NVTX)
  add_library(ferry_nvtx_tool MODULE nvtx_tool.c)
  target_link_libraries(ferry_nvtx_tool PRIVATE ferry_nvtx_headers)
  list(APPEND settings "FERRY_NVTX_TOOL=$<TARGET_FILE:ferry_nvtx_tool>")
endif()
ferry_add_test(NAME trace COMMAND "${Python3_EXECUTABLE}" -m unittest --verbose trace_test ENVIRONMENT ${settings})
