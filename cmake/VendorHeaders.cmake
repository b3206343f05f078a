# Finds each vendor's headers. No vendor library is linked: backends open theirs at run time.
#
# For a vendor NAME whose header is found, FERRY_HAVE_NAME is true and the target ferry_name_headers
# carries the include path. FERRY_WITH_NAME=OFF leaves a backend out.
function(ferry_find_vendor name header package)
  string(TOUPPER ${name} upper)
  option(FERRY_WITH_${upper} "Build the ${name} backend if its headers are found" ON)
  set(FERRY_HAVE_${upper} FALSE PARENT_SCOPE)
  if(NOT FERRY_WITH_${upper})
    set(FERRY_${upper}_ABSENT "built with FERRY_WITH_${upper}=OFF" PARENT_SCOPE)
    return()
  endif()
  find_path(FERRY_${upper}_INCLUDE_DIR ${header} HINTS ${ARGN} PATH_SUFFIXES include)
  if(NOT FERRY_${upper}_INCLUDE_DIR)
    set(why "built without ${header}: install ${package} and build again")
    message(STATUS "gpuferry: no ${name} backend, ${why}")
    set(FERRY_${upper}_ABSENT "${why}" PARENT_SCOPE)
    return()
  endif()
  message(STATUS "gpuferry: ${name} backend, with the headers in ${FERRY_${upper}_INCLUDE_DIR}")
  add_library(ferry_${name}_headers INTERFACE)
  target_include_directories(ferry_${name}_headers SYSTEM INTERFACE "${FERRY_${upper}_INCLUDE_DIR}")
  set(FERRY_HAVE_${upper} TRUE PARENT_SCOPE)
endfunction()

ferry_find_vendor(cuda cudaTypedefs.h "the CUDA toolkit, 11.4 or later (Debian: nvidia-cuda-dev)"
                  ${CUDAToolkit_ROOT} ENV CUDAToolkit_ROOT ENV CUDA_HOME ENV CUDA_PATH /usr/local/cuda /opt/cuda)
ferry_find_vendor(hsa hsa/hsa_ext_amd.h "the ROCr headers (Debian: libhsa-runtime-dev)" ENV ROCM_PATH /opt/rocm)
ferry_find_vendor(opencl CL/cl.h "the OpenCL headers (Debian: opencl-c-headers)")
if(FERRY_HAVE_OPENCL)
  target_compile_definitions(ferry_opencl_headers INTERFACE CL_TARGET_OPENCL_VERSION=120)
endif()
