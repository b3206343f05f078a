# Which vendors' GPU drivers this machine has. A build that left out their backends would not use its GPU.
#
# FERRY_CUDA_DRIVER, FERRY_HSA_DRIVER and FERRY_OPENCL_DRIVER each name the file that shows one, or are empty.

# Sets `result` to the path at which the dynamic loader, or else one of the further folders, has that library.
function(ferry_find_loadable result name)
  string(REPLACE ":" ";" folders "$ENV{LD_LIBRARY_PATH}")
  execute_process(COMMAND /sbin/ldconfig -p OUTPUT_VARIABLE known ERROR_QUIET)
  if(known MATCHES "=> ([^\n]*)/${name}\n")
    list(APPEND folders "${CMAKE_MATCH_1}")
  endif()
  set(${result} "" PARENT_SCOPE)
  foreach(folder IN LISTS folders ARGN)
    if(EXISTS "${folder}/${name}")
      set(${result} "${folder}/${name}" PARENT_SCOPE)
      return()
    endif()
  endforeach()
endfunction()

# NVIDIA's and AMD's GPUs have backends of their own, and a driver for the CPU does not count.
function(ferry_find_opencl_gpu_driver)
  set(vendors "$ENV{OCL_ICD_VENDORS}")
  if(NOT vendors)
    set(vendors /etc/OpenCL/vendors)
  endif()
  file(GLOB files "${vendors}/*.icd")
  foreach(file IN LISTS files)
    file(STRINGS "${file}" for_gpu REGEX "igdrcl|[Mm]ali|PVROCL|[Aa]dreno")
    if(for_gpu)
      set(FERRY_OPENCL_DRIVER "${file}" PARENT_SCOPE)
    endif()
  endforeach()
endfunction()

# In the places where the library, or the Python package, will look for ROCr.
function(ferry_find_rocr)
  ferry_find_loadable(found libhsa-runtime64.so.1 "$ENV{ROCM_PATH}/lib" /opt/rocm/lib)
  list(APPEND found $ENV{FERRY_HSA_LIBRARY})
  if(SKBUILD) # pip hides the environment's packages from sys.path while it builds.
    execute_process(COMMAND "${Python_EXECUTABLE}" -c
                    "import site; print(*site.getsitepackages(), site.getusersitepackages(), sep=';', end='')"
                    OUTPUT_VARIABLE folders)
    foreach(folder IN LISTS folders)
      file(GLOB packaged "${folder}/torch/lib/libhsa-runtime64.so*" "${folder}/_rocm_sdk_core/lib/libhsa-runtime64.so*")
      list(APPEND found ${packaged})
    endforeach()
  endif()
  list(POP_FRONT found first)
  set(FERRY_HSA_DRIVER "${first}" PARENT_SCOPE)
endfunction()

if(NOT CMAKE_CROSSCOMPILING)
  ferry_find_loadable(FERRY_CUDA_DRIVER libcuda.so.1)
  if(EXISTS /dev/kfd) # Every desktop with an AMD GPU has that, so it counts only with ROCr.
    ferry_find_rocr()
  endif()
  ferry_find_opencl_gpu_driver()
endif()
