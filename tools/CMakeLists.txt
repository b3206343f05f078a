add_executable(ferry_cli
  main.cpp
  check.cpp
  info.cpp
  bench/command.cpp
  bench/host_memory.cpp
  bench/kernels.cpp
  bench/large_copies.cpp
  bench/measure.cpp
  bench/openmp.cpp
  bench/raw.cpp
  bench/raw_host.cpp
  bench/report.cpp
  bench/scale.cpp
  bench/slots.cpp
  bench/small_calls.cpp
  bench/workbench.cpp
  common/arguments.cpp
  common/json.cpp
  common/library.cpp
  common/pattern.cpp
  common/table.cpp
  common/text.cpp)
set_target_properties(ferry_cli PROPERTIES OUTPUT_NAME gpuferry)
target_include_directories(ferry_cli PRIVATE .)
target_link_libraries(ferry_cli PRIVATE gpuferry::gpuferry ${CMAKE_DL_LIBS})

# The benchmark's baselines compile against a vendor's headers, and open its library at run time.
foreach(vendor cuda hsa opencl)
  string(TOUPPER ${vendor} upper)
  if(FERRY_HAVE_${upper})
    target_sources(ferry_cli PRIVATE bench/raw_${vendor}.cpp)
    target_compile_definitions(ferry_cli PRIVATE FERRY_RAW_${upper})
    target_link_libraries(ferry_cli PRIVATE ferry_${vendor}_headers)
  endif()
endforeach()
