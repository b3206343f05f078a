# One binary over the public headers. It needs only libgpuferry.so.0, beside it or in ../lib.
add_executable(ferry_conformance
  array_errors_test.cpp
  array_values_test.cpp
  arrays_test.cpp
  batches_test.cpp
  buffers_test.cpp
  copies_test.cpp
  devices_test.cpp
  errors_test.cpp
  fixtures.cpp
  fork_test.cpp
  host_functions_test.cpp
  kernel_alignment_test.cpp
  kernel_arguments_test.cpp
  kernel_dialect_test.cpp
  kernel_differential_test.cpp
  kernel_errors_test.cpp
  kernel_generator.cpp
  kernel_language_test.cpp
  kernel_ordering_test.cpp
  kernel_parameters_test.cpp
  kernel_preprocessor_test.cpp
  kernel_refusals_test.cpp
  lifetimes_test.cpp
  native_test.cpp
  ordering_test.cpp
  overlaps_test.cpp
  poison_test.cpp
  pool_test.cpp
  progress_test.cpp
  raw_pointers_test.cpp
  read_only_test.cpp
  stats_test.cpp
  tasks_test.cpp
  threads_test.cpp
  transfer_test.cpp)
target_link_libraries(ferry_conformance PRIVATE ferry_test_support ferry_catch)
set_target_properties(ferry_conformance PROPERTIES BUILD_WITH_INSTALL_RPATH ON
                                                   INSTALL_RPATH "$ORIGIN;$ORIGIN/../lib")

if(FERRY_SANITIZE MATCHES thread) # The dialect's cases spend their time compiling, on one thread.
  set(cases "~[dialect]~[.]")
endif()
ferry_add_test(NAME conformance COMMAND ferry_conformance ${cases})
ferry_add_test(NAME conformance.staged COMMAND ferry_conformance "~[dialect]~[.]" ENVIRONMENT FERRY_FORCE_STAGING=1)
ferry_add_test(NAME conformance.small_ring COMMAND ferry_conformance LABELS full
               ENVIRONMENT FERRY_FORCE_STAGING=1 FERRY_STAGING_BYTES=1M)
ferry_add_test(NAME conformance.full COMMAND ferry_conformance "[full]" LABELS full)
ferry_add_test(NAME conformance.full_staged COMMAND ferry_conformance "[full]" LABELS full
               ENVIRONMENT FERRY_FORCE_STAGING=1)
ferry_add_test(NAME conformance.copied
               COMMAND sh "${CMAKE_CURRENT_SOURCE_DIR}/check_copy.sh" $<TARGET_FILE:ferry_conformance>
                       $<TARGET_SONAME_FILE:gpuferry>)
