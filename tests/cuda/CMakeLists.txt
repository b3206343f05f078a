# The library over the simulated CUDA driver, judged mostly by what the driver is asked to do.
add_library(ferry_cuda_fixture OBJECT fixture.cpp)
target_link_libraries(ferry_cuda_fixture PUBLIC ferry_sim_cuda ferry_test_support ferry_catch)

add_executable(ferry_cuda_tests
  contexts_test.cpp
  failures_test.cpp
  housekeeping_test.cpp
  pinning_test.cpp
  pool_test.cpp
  routes_test.cpp
  staging_test.cpp
  waiting_test.cpp)
target_link_libraries(ferry_cuda_tests PRIVATE ferry_cuda_fixture)
ferry_add_test(NAME cuda COMMAND ferry_cuda_tests)

if(CMAKE_CXX_COMPILER_ID MATCHES Clang AND FERRY_SANITIZE MATCHES thread)
  message(STATUS "gpuferry: cuda.small_copies is left out: Clang's ThreadSanitizer keeps operator new to itself")
  return()
endif()
add_executable(ferry_cuda_small_copies small_copies_test.cpp)
target_link_libraries(ferry_cuda_small_copies PRIVATE ferry_cuda_fixture)
ferry_add_test(NAME cuda.small_copies COMMAND ferry_cuda_small_copies)
