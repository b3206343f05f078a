# What the command shares with bench/.
add_library(ferry_bench_harness STATIC
  bench/host_memory.cpp
  bench/measure.cpp
  bench/raw.cpp
  bench/raw_host.cpp
  common/arguments.cpp
  common/json.cpp
  common/library.cpp
  common/pattern.cpp
  common/table.cpp
  common/text.cpp)
target_include_directories(ferry_bench_harness PUBLIC .)
target_link_libraries(ferry_bench_harness PUBLIC gpuferry::gpuferry ${CMAKE_DL_LIBS})

add_executable(ferry_cli
  main.cpp
  check.cpp
  info.cpp
  bench/arrays.cpp
  bench/command.cpp
  bench/kernels.cpp
  bench/large_copies.cpp
  bench/loops.cpp
  bench/openmp.cpp
  bench/report.cpp
  bench/scale.cpp
  bench/slots.cpp
  bench/small_calls.cpp
  bench/workbench.cpp)
set_target_properties(ferry_cli PROPERTIES OUTPUT_NAME gpuferry)
target_link_libraries(ferry_cli PRIVATE ferry_bench_harness)

# The benchmark's baselines compile against a vendor's headers, and open its library at run time.
foreach(vendor cuda hsa opencl)
  string(TOUPPER ${vendor} upper)
  if(FERRY_HAVE_${upper})
    target_sources(ferry_bench_harness PRIVATE bench/raw_${vendor}.cpp)
    target_compile_definitions(ferry_bench_harness PRIVATE FERRY_RAW_${upper})
    target_link_libraries(ferry_bench_harness PRIVATE ferry_${vendor}_headers)
  endif()
endforeach()
