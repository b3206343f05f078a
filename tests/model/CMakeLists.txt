# Seeded random programs over the public headers, compared with a sequential model.
set(sources files.cpp generator.cpp judge.cpp kernels.cpp layouts.cpp main.cpp model.cpp operations.cpp
            poison.cpp program.cpp runner.cpp shrinker.cpp sides.cpp task_body.cpp tasks.cpp watchdog.cpp)
add_executable(ferry_model ${sources})
target_link_libraries(ferry_model PRIVATE ferry_test_support ${CMAKE_DL_LIBS})
set_target_properties(ferry_model PROPERTIES BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH "$ORIGIN;$ORIGIN/../lib")
# On the sources, so that it comes after ferry_test_support's -O0: the model loops over every byte.
set_source_files_properties(${sources} PROPERTIES COMPILE_OPTIONS -O1)

# The ways to run it. Each has a share of the operations, seeds of its own, and a line in ways.txt, from
# which scripts/soak takes its environment.
set(ways "")
function(ferry_add_model_test name seed operations)
  if(FERRY_SANITIZE)
    math(EXPR operations "${operations} / 10")
  endif()
  ferry_add_test(NAME ${name} COMMAND ferry_model --seed ${seed} --operations ${operations} ENVIRONMENT ${ARGN})
  string(JOIN "\t" line ${name} ${FERRY_TEST_ENVIRONMENT} ${ARGN})
  set(ways "${ways}${line}\n" PARENT_SCOPE)
endfunction()
ferry_add_model_test(model 1 120000)
ferry_add_model_test(model.staged 100001 50000 FERRY_FORCE_STAGING=1 FERRY_STAGING_BYTES=64K)
ferry_add_model_test(model.small_pool 200001 30000 FERRY_POOL_BYTES=16K FERRY_SIM_PEER=off FERRY_SIM_FEATURES=0)
if(FERRY_HAVE_CUDA) # On a current driver, and then on a GPU that uses the host's page tables.
  ferry_add_model_test(model.cuda 300001 20000 FERRY_TEST_ONLY=cuda FERRY_TEST_DEVICES=cuda:0,cuda:1
                       FERRY_SIM_DRIVER_VERSION=13000)
  ferry_add_model_test(model.page_tables 400001 10000 FERRY_TEST_ONLY=cuda FERRY_TEST_DEVICES=cuda:0,cuda:1
                       FERRY_SIM_FEATURES=23)
endif()
file(WRITE "${CMAKE_CURRENT_BINARY_DIR}/ways.txt" "${ways}")

# All that a run needs, for scripts/soak.
add_custom_target(ferry_soak DEPENDS ferry_model)
foreach(mock ferry_sim_cuda ferry_hsa_layer)
  if(TARGET ${mock})
    add_dependencies(ferry_soak ${mock})
  endif()
endforeach()

# A sanitizer would stop a mutant at its first race, before the model could, and must be loaded first.
if(FERRY_SANITIZE)
  return()
endif()
include(Mutants.cmake)

# ferry_add_model_report_test(NAME PATTERN VAR=value...): what it must say when things go wrong.
function(ferry_add_model_report_test name pattern)
  ferry_add_test(NAME model.reports.${name} COMMAND ferry_model --seed 77 --patience 5 ENVIRONMENT ${ARGN})
  set_tests_properties(model.reports.${name} PROPERTIES PASS_REGULAR_EXPRESSION "${pattern}")
endfunction()
add_library(ferry_model_breakdown MODULE breakdown.c)
target_include_directories(ferry_model_breakdown PRIVATE "${PROJECT_SOURCE_DIR}/include")
# By its bare name, since LD_PRELOAD cannot hold a path with a space.
set_target_properties(ferry_model_breakdown PROPERTIES LIBRARY_OUTPUT_DIRECTORY "$<1:${FERRY_VENDOR_DIR}>")
set(preload LD_PRELOAD=$<TARGET_FILE_NAME:ferry_model_breakdown> FERRY_TEST_DEVICES=host)
ferry_add_model_report_test(crash "crashed .* at seed 77\n.* --seed 77 " ${preload})
ferry_add_model_report_test(hang "hung for 5 s at seed 77\n.* --seed 77 " ${preload} BREAKDOWN_HANGS=1)
ferry_add_model_report_test(missing_device "cuda:99 is in FERRY_TEST_DEVICES" FERRY_TEST_DEVICES=cuda:99)
