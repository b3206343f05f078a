# A mock of /dev/kfd, under which an unmodified ROCr has GPU agents. control.h is the way in. It is never installed.
add_library(ferry_kfd SHARED aql.cpp drm.cpp engines.cpp events.cpp interpose.cpp ioctls.cpp memory.cpp sdma.cpp)
file(GLOB kernel_headers "${FERRY_ROCR_DIR}/*-conda-linux-gnu/sysroot/usr/include")
target_include_directories(ferry_kfd SYSTEM PRIVATE "${kernel_headers}")
# ROCr's include folder comes last, since it has much else. Fortified headers would define open() themselves.
target_compile_options(ferry_kfd PRIVATE -O1 -U_FORTIFY_SOURCE "-idirafter${FERRY_ROCR_DIR}/include"
                                         "-idirafter${FERRY_ROCR_DIR}/include/libdrm")
target_link_libraries(ferry_kfd PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
set_target_properties(ferry_kfd PROPERTIES LIBRARY_OUTPUT_DIRECTORY "$<1:${FERRY_KFD_DIR}>")

# Tests over the mock have this folder on their library path, and as their OpenCL vendors. It hides other drivers.
file(GENERATE OUTPUT "${FERRY_KFD_DIR}/libcuda.so.1" CONTENT "")
ferry_link_cxx_runtime("${FERRY_ROCR_DIR}" "${FERRY_KFD_DIR}")

include(Topology.cmake)
ferry_write_topology("${FERRY_KFD_DIR}/large_bar" ARCHITECTURE gfx90a)
ferry_write_topology("${FERRY_KFD_DIR}/large_bar_svm" ARCHITECTURE gfx1100 SVM)
ferry_write_topology("${FERRY_KFD_DIR}/small_bar" ARCHITECTURE gfx1100 SMALL_BAR)
ferry_write_topology("${FERRY_KFD_DIR}/small_bar_svm" ARCHITECTURE gfx90a SMALL_BAR SVM)
ferry_write_topology("${FERRY_KFD_DIR}/unknown_gpu" ARCHITECTURE unknown)
