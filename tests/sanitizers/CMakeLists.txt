# Shows that the sanitizers bite with the tests' options and suppressions, and only then.

add_executable(ferry_sanitizer_mistake EXCLUDE_FROM_ALL mistake.cpp)
target_link_libraries(ferry_sanitizer_mistake PRIVATE ferry_test_support)
if(FERRY_SANITIZE)
  set_target_properties(ferry_sanitizer_mistake PROPERTIES EXCLUDE_FROM_ALL OFF)
endif()

# The test passes if the mistake is reported in those words, and the program fails.
function(ferry_add_sanitizer_mistake sanitizer name words)
  if(FERRY_SANITIZE MATCHES ${sanitizer})
    ferry_add_test(NAME sanitizers.catch.${name}
                   COMMAND sh -c "\"$@\" || echo it failed" - $<TARGET_FILE:ferry_sanitizer_mistake> ${name})
    set_tests_properties(sanitizers.catch.${name} PROPERTIES PASS_REGULAR_EXPRESSION "${words}.*it failed")
  endif()
endfunction()
ferry_add_sanitizer_mistake(address overrun "AddressSanitizer: heap-buffer-overflow")
ferry_add_sanitizer_mistake(address leak "LeakSanitizer: detected memory leaks")
ferry_add_sanitizer_mistake(undefined overflow "signed integer overflow")
ferry_add_sanitizer_mistake(thread race "ThreadSanitizer: data race")

add_executable(ferry_exit_while_closing EXCLUDE_FROM_ALL exit_while_closing.cpp)
target_link_libraries(ferry_exit_while_closing PRIVATE ferry_test_support ${CMAKE_DL_LIBS})
if(FERRY_SANITIZE MATCHES address)
  set_target_properties(ferry_exit_while_closing PROPERTIES EXCLUDE_FROM_ALL OFF)
  ferry_add_test(NAME sanitizers.exit_while_closing COMMAND ferry_exit_while_closing TIMEOUT 120)
endif()

# All that `scripts/test --core` and `--sanitize` need.
add_custom_target(ferry_core_tests)
add_dependencies(ferry_core_tests ferry_conformance ferry_sharing ferry_soak ferry_unit_tests ferry_sanitizer_mistake
                 ferry_exit_while_closing ferry_unit_core_tests)
if(TARGET ferry_native_cuda)
  add_dependencies(ferry_core_tests ferry_native_cuda)
endif()
