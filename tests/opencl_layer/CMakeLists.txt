# A libOpenCL.so.1 that forwards to the system's. control.h is the way in. It has a folder of its own, so
# that only tests that ask for it get it, and is never installed.
find_library(FERRY_OPENCL_LOADER libOpenCL.so.1 DOC "The OpenCL loader that the test layer forwards to")
if(NOT FERRY_OPENCL_LOADER)
  message(WARNING "gpuferry: the tests over the OpenCL layer are left out, because no OpenCL loader was "
                  "found (Debian: ocl-icd-libopencl1).")
  return()
endif()

add_library(ferry_opencl_forwarding OBJECT commands.cpp kernels.cpp layer.cpp objects.cpp throttle.cpp)
set_target_properties(ferry_opencl_forwarding PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_compile_definitions(ferry_opencl_forwarding PRIVATE "REAL_LOADER_PATH=\"${FERRY_OPENCL_LOADER}\"")
target_compile_options(ferry_opencl_forwarding PRIVATE -O1)
target_link_libraries(ferry_opencl_forwarding PUBLIC ferry_opencl_headers Threads::Threads ${CMAKE_DL_LIBS})

# The layer in `folder`, without the functions in `hidden`, which is part of a version script.
function(ferry_add_opencl_layer target folder hidden)
  set(exports "${CMAKE_CURRENT_BINARY_DIR}/${target}.map")
  file(CONFIGURE OUTPUT "${exports}" CONTENT "{ global: cl*; ferry_cl_*; local: @hidden@ *; };\n" @ONLY)
  add_library(${target} SHARED)
  set_target_properties(${target} PROPERTIES OUTPUT_NAME OpenCL SUFFIX .so.1 LINK_DEPENDS "${exports}"
                        LIBRARY_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}/${folder}")
  target_include_directories(${target} INTERFACE "${PROJECT_SOURCE_DIR}/tests")
  target_link_libraries(${target} PRIVATE ferry_opencl_forwarding INTERFACE ferry_opencl_headers)
  target_link_options(${target} PRIVATE "LINKER:-z,nodelete" "LINKER:--version-script=${exports}")
endfunction()

ferry_add_opencl_layer(ferry_opencl_layer current "")
# As a loader for OpenCL 1.1.
ferry_add_opencl_layer(ferry_opencl_old_layer old
                       "clEnqueueFillBuffer; clEnqueueMarkerWithWaitList; clEnqueueMigrateMemObjects;")
