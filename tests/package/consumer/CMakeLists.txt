# Someone else's C project. It gets gpuferry in the given WAY, and builds SOURCE/examples/hello.c with it.
cmake_minimum_required(VERSION 3.18)
project(consumer LANGUAGES C)
include(CTest) # Its BUILD_TESTING is the consumer's, and must not bring in gpuferry's tests.

if(WAY STREQUAL "find_package")
  find_package(gpuferry ${VERSION} REQUIRED)
elseif(WAY STREQUAL "add_subdirectory")
  add_subdirectory("${SOURCE}" _deps/gpuferry-build)
elseif(WAY STREQUAL "FetchContent")
  include(FetchContent)
  FetchContent_Declare(gpuferry SOURCE_DIR "${SOURCE}")
  FetchContent_MakeAvailable(gpuferry)
else()
  message(FATAL_ERROR "unknown WAY '${WAY}'")
endif()

add_executable(hello "${SOURCE}/examples/hello.c")
target_link_libraries(hello PRIVATE gpuferry::gpuferry)

get_directory_property(options COMPILE_OPTIONS)
if(options OR CMAKE_BUILD_TYPE OR CMAKE_C_STANDARD OR CMAKE_RUNTIME_OUTPUT_DIRECTORY)
  message(FATAL_ERROR "gpuferry changed the settings of the project that uses it")
endif()
if(DEFINED Catch2_DIR OR TARGET ferry_cli)
  message(FATAL_ERROR "gpuferry brought in its tests or its tools unasked")
endif()
