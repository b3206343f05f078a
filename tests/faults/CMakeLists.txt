# One scenario, swept by failing every vendor call, every heap allocation and every call on a file in turn.
add_executable(ferry_faults application.cpp file_scenario.cpp heap.cpp io.cpp judge.cpp kernels.cpp main.cpp run.cpp
                            scenario.cpp vendors.cpp)
target_link_libraries(ferry_faults PRIVATE ferry_test_support ${CMAKE_DL_LIBS})
# heap.cpp needs the addresses of libraries' functions, not of the program's stubs for them.
set_target_properties(ferry_faults PROPERTIES POSITION_INDEPENDENT_CODE ON)
foreach(mock sim_cuda hsa_layer opencl_layer)
  if(TARGET ferry_${mock})
    string(TOUPPER ${mock} upper)
    target_link_libraries(ferry_faults PRIVATE ferry_${mock})
    target_compile_definitions(ferry_faults PRIVATE FERRY_HAVE_${upper})
  endif()
endforeach()

# ferry_add_sweeps(name DEVICES home peer foreign ROUTES list [FAMILIES family...] [EXTENDED family...]
#                  [FULL family...] [CHAPTER text] [ENVIRONMENT VAR=value...])
# A test for each family. Those after EXTENDED and FULL get that label.
function(ferry_add_sweeps name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "ROUTES;CHAPTER" "DEVICES;FAMILIES;EXTENDED;FULL;ENVIRONMENT")
  if(arg_CHAPTER)
    set(chapter --chapter "${arg_CHAPTER}")
  endif()
  foreach(family IN LISTS arg_FAMILIES arg_EXTENDED arg_FULL)
    string(REGEX REPLACE "^[a-z]+\\." "" kind ${family})
    set(labels "")
    if(family IN_LIST arg_FULL)
      set(labels full)
    elseif(family IN_LIST arg_EXTENDED)
      set(labels extended)
    endif()
    ferry_add_test(NAME faults.${name}.${kind} COMMAND ferry_faults ${chapter} ${family} ${arg_DEVICES} ${arg_ROUTES}
                   ENVIRONMENT FERRY_STAGING_BYTES=64K FERRY_CL_NEEDS_FLUSH=1 ${arg_ENVIRONMENT}
                   LABELS ${labels} TIMEOUT 1800)
  endforeach()
endfunction()

# ferry_add_cache_sweep(name device family [LABELS label...] [ENVIRONMENT VAR=value...])
function(ferry_add_cache_sweep name device family)
  string(REGEX REPLACE "^[a-z]+\\." "" kind ${family})
  ferry_add_test(NAME faults.${name}.cache_${kind} COMMAND ferry_faults ${family} ${device} TIMEOUT 1800 ${ARGN})
  set_tests_properties(faults.${name}.cache_${kind} PROPERTIES SKIP_RETURN_CODE 77)
endfunction()

# Every sweep of the whole scenario has two chapters about files. CHAPTER files picks all the short ones but
# "file arrays", which loads the built-in kernels in each run, and CHAPTER file picks that too.

# Each vendor meets another where there is one. PoCL is slow to load, and sweeps start many processes.
set(beside_cuda host)
set(beside_others host)
if(TARGET ferry_hsa_layer)
  set(beside_cuda hsa:0)
endif()
if(TARGET ferry_sim_cuda)
  set(beside_others cuda:0)
  ferry_add_sweeps(cuda DEVICES cuda:0 cuda:1 ${beside_cuda} ROUTES device,peer,dma,host,staged
                   FAMILIES cuda.ordinary cuda.work heap EXTENDED cuda.memory cuda.sticky
                   FULL cuda.ordinary_frequent cuda.memory_frequent cuda.sticky_frequent)
  # The chapters that take another route on another driver or GPU. "in" picks "indexed" and "in place".
  ferry_add_sweeps(cuda_batch DEVICES cuda:0 cuda:1 host ROUTES dma CHAPTER "large pages"
                   FAMILIES cuda.ordinary cuda.work heap FULL cuda.sticky ENVIRONMENT FERRY_SIM_DRIVER_VERSION=13000)
  ferry_add_sweeps(cuda_unmapped DEVICES cuda:0 cuda:1 host ROUTES staged CHAPTER in
                   EXTENDED cuda.ordinary cuda.work FULL heap ENVIRONMENT FERRY_SIM_FEATURES=0 FERRY_SIM_PEER=off)
  ferry_add_sweeps(cuda_files DEVICES cuda:0 cuda:1 ${beside_cuda} ROUTES file CHAPTER files
                   FAMILIES io cuda.work FULL heap cuda.ordinary cuda.memory cuda.sticky)
  ferry_add_sweeps(cuda_file_arrays DEVICES cuda:0 cuda:1 host ROUTES file CHAPTER "file arrays"
                   FULL io heap cuda.ordinary cuda.work)
  ferry_add_cache_sweep(cuda cuda:0 heap LABELS full)
endif()
if(TARGET ferry_hsa_layer)
  ferry_add_sweeps(hsa DEVICES hsa:0 hsa:1 ${beside_others} ROUTES device,dma,host
                   FAMILIES hsa.work FULL hsa.ordinary hsa.memory heap)
  ferry_add_sweeps(hsa_gpu DEVICES hsa:0 hsa:1 ${beside_others} ROUTES device,peer,dma,host,staged
                   FAMILIES hsa.ordinary hsa.work EXTENDED hsa.memory heap ENVIRONMENT FERRY_HSA_GPU=on)
  ferry_add_sweeps(hsa_gpu_fills DEVICES hsa:0 hsa:1 host ROUTES device CHAPTER fills
                   FAMILIES hsa.ordinary hsa.work EXTENDED hsa.memory heap ENVIRONMENT FERRY_HSA_GPU=on ${FERRY_NO_COMGR})
  ferry_add_sweeps(hsa_gpu_files DEVICES hsa:0 hsa:1 host ROUTES file CHAPTER file
                   FULL io heap hsa.ordinary hsa.work ENVIRONMENT FERRY_HSA_GPU=on)
  ferry_add_cache_sweep(hsa_gpu hsa:0 heap LABELS full ENVIRONMENT FERRY_HSA_GPU=on)
endif()
if(TARGET ferry_opencl_layer)
  ferry_add_sweeps(opencl DEVICES opencl:0 opencl:1 ${beside_others} ROUTES device,mapped,dma,direct,host
                   FAMILIES opencl.ordinary opencl.work EXTENDED heap FULL opencl.memory)
  ferry_add_sweeps(opencl_discrete DEVICES opencl:0 opencl:1 ${beside_others} ROUTES device,dma,host,staged
                   FAMILIES opencl.work EXTENDED opencl.memory heap FULL opencl.ordinary
                   ENVIRONMENT FERRY_CL_DISCRETE=1)
  ferry_add_sweeps(opencl_files DEVICES opencl:0 opencl:1 host ROUTES file CHAPTER file
                   FULL io heap opencl.ordinary opencl.work)
  ferry_add_sweeps(opencl_discrete_files DEVICES opencl:0 opencl:1 host ROUTES file CHAPTER file
                   FULL io opencl.ordinary opencl.work ENVIRONMENT FERRY_CL_DISCRETE=1)
  ferry_add_sweeps(opencl_discrete_large_files DEVICES opencl:0 opencl:1 host ROUTES file CHAPTER "large files"
                   FULL io ENVIRONMENT FERRY_CL_DISCRETE=1 FERRY_STAGING_BYTES=32M)
  ferry_add_cache_sweep(opencl opencl:0 opencl.ordinary LABELS full)
  ferry_add_cache_sweep(opencl opencl:0 heap LABELS full)
endif()
ferry_add_sweeps(host DEVICES host host host ROUTES host FAMILIES heap)
ferry_add_sweeps(host_files DEVICES host host host ROUTES file CHAPTER file FAMILIES io heap)
ferry_add_sweeps(host_large_files DEVICES host host host ROUTES file CHAPTER "large files"
                 FULL io ENVIRONMENT FERRY_STAGING_BYTES=32M)
ferry_add_cache_sweep(host host heap LABELS full)

# Broken installations, as the command shows them.
find_package(Python3 3.7 QUIET COMPONENTS Interpreter)
if(NOT FERRY_BUILD_TOOLS OR NOT Python3_FOUND)
  return() # tests/tools says so.
endif()
set(settings ${FERRY_TOOL_TEST_ENVIRONMENT} "PYTHONPATH=${CMAKE_CURRENT_SOURCE_DIR}:${PROJECT_SOURCE_DIR}/tests/tools")
if(TARGET ferry_opencl_layer)
  add_library(ferry_failing_icd MODULE failing_icd.c)
  target_link_libraries(ferry_failing_icd PRIVATE ferry_opencl_headers)
  list(APPEND settings "FERRY_FAILING_ICD=$<TARGET_FILE:ferry_failing_icd>"
                       "FERRY_OPENCL_LAYER=$<TARGET_FILE_DIR:ferry_opencl_layer>"
                       "FERRY_OLD_LOADER=$<TARGET_FILE_DIR:ferry_opencl_old_layer>")
endif()
ferry_add_test(NAME faults.installations ENVIRONMENT ${settings}
               COMMAND "${Python3_EXECUTABLE}" -m unittest --verbose installations_test)
