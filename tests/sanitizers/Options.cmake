# Adds the sanitizers' options to the environment of every test. The first report ends the process with a
# failure, so that an exec() or _exit() cannot lose it. Options set when configuring come last, and win.
function(ferry_add_sanitizer_options variable options)
  list(APPEND FERRY_TEST_ENVIRONMENT "${variable}=${options} $ENV{${variable}}")
  set(FERRY_TEST_ENVIRONMENT "${FERRY_TEST_ENVIRONMENT}" PARENT_SCOPE)
endfunction()

if(FERRY_SANITIZE MATCHES address)
  # LeakSanitizer can crash on its own guess at where a loaded kernel's thread-local storage is.
  ferry_add_sanitizer_options(ASAN_OPTIONS "halt_on_error=1 detect_leaks=1 intercept_tls_get_addr=0")
  ferry_add_sanitizer_options(LSAN_OPTIONS
    "print_suppressions=0 suppressions='${CMAKE_CURRENT_LIST_DIR}/leak.supp'")
endif()
if(FERRY_SANITIZE MATCHES undefined)
  ferry_add_sanitizer_options(UBSAN_OPTIONS "halt_on_error=1 print_stacktrace=1")
endif()
if(FERRY_SANITIZE MATCHES thread)
  ferry_add_sanitizer_options(TSAN_OPTIONS
    "halt_on_error=1 second_deadlock_stack=1 suppressions='${CMAKE_CURRENT_LIST_DIR}/thread.supp'")
endif()
