# Seeded random programs over the public headers, compared with a sequential model.
set(sources generator.cpp main.cpp model.cpp program.cpp runner.cpp shrinker.cpp watchdog.cpp)
add_executable(ferry_model ${sources})
target_link_libraries(ferry_model PRIVATE ferry_test_support)
# On the sources, so that it comes after ferry_test_support's -O0: the model loops over every byte.
set_source_files_properties(${sources} PROPERTIES COMPILE_OPTIONS -O1)

# The ways to run it. Each has a share of the operations, seeds of its own, and a line in ways.txt, from
# which scripts/soak takes its environment.
set(ways "")
function(ferry_add_model_test name seed operations)
  if(FERRY_SANITIZE)
    math(EXPR operations "${operations} / 5")
  endif()
  ferry_add_test(NAME ${name} COMMAND ferry_model --seed ${seed} --operations ${operations} ENVIRONMENT ${ARGN})
  string(JOIN "\t" line ${name} ${FERRY_TEST_ENVIRONMENT} ${ARGN})
  set(ways "${ways}${line}\n" PARENT_SCOPE)
endfunction()
ferry_add_model_test(model 1 120000)
ferry_add_model_test(model.staged 100001 50000 FERRY_FORCE_STAGING=1 FERRY_STAGING_BYTES=64K)
ferry_add_model_test(model.small_pool 200001 30000 FERRY_POOL_BYTES=16K FERRY_SIM_PEER=off)
file(WRITE "${CMAKE_CURRENT_BINARY_DIR}/ways.txt" "${ways}")

# All that a run needs, for scripts/soak.
add_custom_target(ferry_soak DEPENDS ferry_model)
foreach(stand_in ferry_sim_cuda ferry_hsa_layer)
  if(TARGET ${stand_in})
    add_dependencies(ferry_soak ${stand_in})
  endif()
endforeach()

# A sanitizer would stop a mutant at its first race, before the model could.
if(NOT FERRY_SANITIZE)
  include(Mutants.cmake)
endif()
