# What every test directory shares: Catch2, and the environment that selects the devices under test.

find_package(Catch2 QUIET)
if(NOT Catch2_FOUND)
  message(WARNING "gpuferry: the tests are left out, because Catch2 (v2 or v3) was not found. "
                  "Install it (Debian: catch2), or pass -DBUILD_TESTING=OFF.")
endif()

# The simulated libcuda.so.1 goes here, so that only tests find it.
set(FERRY_VENDOR_DIR "${PROJECT_BINARY_DIR}/tests/vendor")

# Every device that the tests must find, and the environment that provides them.
set(FERRY_TEST_DEVICES host)
set(FERRY_TEST_ENVIRONMENT "LD_LIBRARY_PATH=${FERRY_VENDOR_DIR}")
if(FERRY_HAVE_CUDA)
  string(APPEND FERRY_TEST_DEVICES ",cuda:0,cuda:1")
endif()
if(FERRY_HAVE_OPENCL)
  string(APPEND FERRY_TEST_DEVICES ",opencl:0,opencl:1")
  # PoCL's CPU device is "pthread" up to version 3 and "cpu" from 4; each ignores the other name.
  list(APPEND FERRY_TEST_ENVIRONMENT "POCL_DEVICES=pthread pthread cpu cpu")
endif()
list(APPEND FERRY_TEST_ENVIRONMENT "FERRY_TEST_DEVICES=${FERRY_TEST_DEVICES}")

# ferry_add_test(NAME name COMMAND command... [ENVIRONMENT VAR=value...] [LABELS label...] [TIMEOUT s])
# The label "full" keeps a test for `scripts/test --full`.
function(ferry_add_test)
  cmake_parse_arguments(PARSE_ARGV 0 arg "" "NAME;TIMEOUT" "COMMAND;ENVIRONMENT;LABELS")
  if(NOT arg_TIMEOUT)
    set(arg_TIMEOUT 600)
  endif()
  add_test(NAME ${arg_NAME} COMMAND ${arg_COMMAND})
  set(environment ${FERRY_TEST_ENVIRONMENT} ${arg_ENVIRONMENT})
  set_tests_properties(${arg_NAME} PROPERTIES ENVIRONMENT "${environment}" LABELS "${arg_LABELS}"
                                              TIMEOUT ${arg_TIMEOUT})
endfunction()
