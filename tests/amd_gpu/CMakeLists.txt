# The library on the GPU agents of an unmodified ROCr 6, over the mock of /dev/kfd.
add_executable(ferry_amd_gpu_tests adoption_test.cpp export_test.cpp faults_test.cpp routes_test.cpp)
add_library(ferry_mock_hip MODULE mock_hip.cpp)
set_target_properties(ferry_mock_hip PROPERTIES OUTPUT_NAME amdhip64 LIBRARY_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}")
target_compile_definitions(ferry_amd_gpu_tests PRIVATE FERRY_MOCK_HIP="$<TARGET_FILE:ferry_mock_hip>")
add_dependencies(ferry_amd_gpu_tests ferry_mock_hip)
target_include_directories(ferry_amd_gpu_tests SYSTEM BEFORE PRIVATE "${FERRY_ROCR_DIR}/include/hsa")
target_link_libraries(ferry_amd_gpu_tests PRIVATE ferry_kfd ferry_test_support ferry_catch ${CMAKE_DL_LIBS})

# ferry_add_amd_test(NAME TOPOLOGY argument-of-ferry_add_test...)
# GPUs have no compiler, since nothing would run its code. So array copies do without the built-in kernels, and
# kernels are tested on the CPU agent alone, which CI=true would not allow.
function(ferry_add_amd_test name topology)
  ferry_add_test(NAME amd_gpu.${name} ENVIRONMENT ${FERRY_KFD_ENVIRONMENT}
    "FERRY_KFD_TOPOLOGY=${FERRY_KFD_DIR}/${topology}" FERRY_TEST_DEVICES=host,hsa:0,hsa:1,hsa:2 CI=false ${ARGN})
endfunction()

foreach(topology large_bar large_bar_svm small_bar small_bar_svm)
  ferry_add_amd_test(${topology} ${topology} COMMAND ferry_amd_gpu_tests)
  ferry_add_amd_test(${topology}.conformance ${topology} COMMAND ferry_conformance "~[dialect]~[.]" LABELS extended)
  ferry_add_amd_test(${topology}.model ${topology} COMMAND ferry_model --seed 300001 --operations 15000)
endforeach()

# A fault stops a GPU for the life of the process, and ROCr aborts if it is not ours.
set(show_status sh -c "\"$@\" 2>&1 || echo ended with $?" - $<TARGET_FILE:ferry_amd_gpu_tests>)
ferry_add_amd_test(own_fault large_bar_svm COMMAND ${show_status} [own_fault] TIMEOUT 60)
ferry_add_amd_test(foreign_fault large_bar_svm COMMAND ${show_status} [foreign_fault] TIMEOUT 60)
set_tests_properties(amd_gpu.own_fault PROPERTIES
                     PASS_REGULAR_EXPRESSION "gpuferry: hsa:0: GPU memory fault at 0x.*All tests passed")
set_tests_properties(amd_gpu.foreign_fault PROPERTIES FAIL_REGULAR_EXPRESSION "gpuferry: "
                     PASS_REGULAR_EXPRESSION "Memory access fault by GPU node-1.*ended with 134")

if(FERRY_TEST_COMGR)
  ferry_add_amd_test(launch large_bar "LD_LIBRARY_PATH=${FERRY_KFD_DIR}" COMMAND ferry_amd_gpu_tests [launch])
  set_tests_properties(amd_gpu.launch PROPERTIES FAIL_REGULAR_EXPRESSION "No test cases matched")
endif()

if(FERRY_BUILD_PYTHON)
  find_package(Python REQUIRED COMPONENTS Interpreter)
  ferry_add_amd_test(python large_bar_svm "PYTHONPATH=${PROJECT_BINARY_DIR}/python" PYTHONDONTWRITEBYTECODE=1
                     COMMAND "${Python_EXECUTABLE}" -m pytest --quiet "${PROJECT_SOURCE_DIR}/tests/python/test_rocm.py")
endif()

# The demo builds in this same folder, so no other test may be running.
if(FERRY_BUILD_TOOLS AND FERRY_MODEL_FILE)
  ferry_add_amd_test(demo large_bar_svm "FERRY_BUILD_DIR=${PROJECT_BINARY_DIR}" LABELS extended
                     COMMAND bash "${CMAKE_CURRENT_SOURCE_DIR}/check_demo.sh" "${FERRY_MODEL_FILE}")
  set_tests_properties(amd_gpu.demo PROPERTIES RUN_SERIAL ON)
endif()

find_package(Python3 3.7 QUIET COMPONENTS Interpreter)
if(FERRY_BUILD_TOOLS AND Python3_FOUND)
  ferry_add_amd_test(installation large_bar_svm ${FERRY_TOOL_TEST_ENVIRONMENT}
                     "PYTHONPATH=${CMAKE_CURRENT_SOURCE_DIR}:${PROJECT_SOURCE_DIR}/tests/tools"
                     COMMAND "${Python3_EXECUTABLE}" -m unittest --verbose installation_test)
endif()
