# A libOpenCL.so.1 that forwards to the system's. control.h is the way in. It has a folder of its own, so
# that only tests that ask for it get it, and is never installed.
find_library(FERRY_OPENCL_LOADER libOpenCL.so.1 DOC "The OpenCL loader that the test layer forwards to")
if(NOT FERRY_OPENCL_LOADER)
  message(WARNING "gpuferry: the tests over the OpenCL layer are left out, because no OpenCL loader was "
                  "found (Debian: ocl-icd-libopencl1).")
  return()
endif()

add_library(ferry_opencl_layer SHARED commands.cpp layer.cpp objects.cpp)
set(exports "${CMAKE_CURRENT_SOURCE_DIR}/exports.map")
set_target_properties(ferry_opencl_layer PROPERTIES OUTPUT_NAME OpenCL SUFFIX .so.1 LINK_DEPENDS "${exports}"
                                                    LIBRARY_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}")
target_compile_definitions(ferry_opencl_layer PRIVATE "REAL_LOADER_PATH=\"${FERRY_OPENCL_LOADER}\"")
target_compile_options(ferry_opencl_layer PRIVATE -O1)
target_include_directories(ferry_opencl_layer INTERFACE "${PROJECT_SOURCE_DIR}/tests")
target_link_libraries(ferry_opencl_layer PUBLIC ferry_opencl_headers PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
target_link_options(ferry_opencl_layer PRIVATE "LINKER:-z,nodelete" "LINKER:--version-script=${exports}")
