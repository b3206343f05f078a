# The library over the real ROCr, judged mostly by what the checking layer sees.
add_executable(ferry_hsa_tests routes_test.cpp submission_test.cpp)
target_link_libraries(ferry_hsa_tests PRIVATE ferry_hsa_layer ferry_test_support ferry_catch)
foreach(gpu off on small-bar)
  ferry_add_test(NAME hsa.gpu_${gpu} COMMAND ferry_hsa_tests ENVIRONMENT FERRY_HSA_GPU=${gpu})
endforeach()
foreach(tag fault foreign_fault)
  ferry_add_test(NAME hsa.${tag} COMMAND ferry_hsa_tests "[${tag}]" ENVIRONMENT FERRY_HSA_GPU=on)
endforeach()
ferry_add_test(NAME hsa.apu COMMAND ferry_hsa_tests "[apu]" ENVIRONMENT FERRY_HSA_GPU=apu)
set_tests_properties(hsa.fault hsa.foreign_fault hsa.apu
                     PROPERTIES FAIL_REGULAR_EXPRESSION "No test cases matched")

# The conformance suite's other runs see two CPU agents. The other vendors are hidden to keep this one short.
set(no_icds "${CMAKE_CURRENT_BINARY_DIR}/no-icds")
file(MAKE_DIRECTORY "${no_icds}")
ferry_add_test(NAME hsa.conformance_gpu COMMAND ferry_conformance
               ENVIRONMENT FERRY_HSA_GPU=on FERRY_SIM_DEVICES=0 "OCL_ICD_VENDORS=${no_icds}"
                           FERRY_TEST_DEVICES=host,hsa:0,hsa:1)

if(FERRY_BUILD_TOOLS)
  set(check_absent sh "${CMAKE_CURRENT_SOURCE_DIR}/check_absent.sh" $<TARGET_FILE:ferry_cli>)
  ferry_add_test(NAME hsa.no_kernel_driver COMMAND ${check_absent} "no ROCm kernel driver"
                 ENVIRONMENT FERRY_HSA_NO_KFD=1)
  ferry_add_test(NAME hsa.old_runtime COMMAND ${check_absent} "has no hsa_amd_register_system_event_handler"
                 ENVIRONMENT "LD_LIBRARY_PATH=${FERRY_VENDOR_DIR}/old-hsa:${FERRY_VENDOR_DIR}")
  # No stand-in and no layer: the libraries as they are installed.
  get_filename_component(installed "${FERRY_HSA_RUNTIME}" DIRECTORY)
  ferry_add_test(NAME hsa.real_libhsakmt COMMAND ${check_absent} "no ROCm kernel driver" /dev/kfd
                 ENVIRONMENT "LD_LIBRARY_PATH=${installed}")
  set_tests_properties(hsa.real_libhsakmt PROPERTIES SKIP_RETURN_CODE 77)
endif()
