# ferry_catch: Catch2 with a main(), and tests/ on the include path.
add_library(ferry_catch INTERFACE)
target_include_directories(ferry_catch INTERFACE "${PROJECT_SOURCE_DIR}/tests")
target_compile_definitions(ferry_catch INTERFACE FERRY_CATCH_MAJOR=${Catch2_VERSION_MAJOR})
if(Catch2_VERSION_MAJOR GREATER_EQUAL 3)
  target_link_libraries(ferry_catch INTERFACE Catch2::Catch2WithMain)
else()
  add_library(ferry_catch_main STATIC catch_main.cpp)
  target_link_libraries(ferry_catch_main PUBLIC Catch2::Catch2)
  target_compile_options(ferry_catch_main PRIVATE -O0)
  target_link_libraries(ferry_catch INTERFACE ferry_catch_main)
endif()

# ferry_test_support: helpers over the public API. Only checks.hpp needs ferry_catch as well.
add_library(ferry_test_support STATIC arrays.cpp bytes.cpp devices.cpp elements.cpp gate.cpp handles.cpp kernels.cpp)
target_include_directories(ferry_test_support PUBLIC "${PROJECT_SOURCE_DIR}/tests")
target_link_libraries(ferry_test_support PUBLIC gpuferry Threads::Threads)
# Test cases compile several times faster unoptimised. The loops over bytes are all in here.
target_compile_options(ferry_test_support PRIVATE -O1 INTERFACE -O0)
