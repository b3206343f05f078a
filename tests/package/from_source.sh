#!/usr/bin/env bash
# usage: from_source.sh TEST
# Tests that build the library again, as a user would.

# shellcheck source=tests/package/common.sh
source "$(dirname "$0")/common.sh"

unset CFLAGS # The outer build's sanitizer is no part of these.

# With a compiler and CMake alone: every search for a header or a package looks in a folder that is not there.
test_bare_machine() {
  # -O0 only saves time here. The build type is left to the project.
  configure_afresh "$FERRY_SOURCE_DIR" bare -DBUILD_TESTING=OFF -DFERRY_WERROR=ON \
    -DCMAKE_CXX_FLAGS_RELEASE="-O0 -DNDEBUG" -DCMAKE_FIND_ROOT_PATH="$PWD/nowhere" \
    -DCMAKE_FIND_ROOT_PATH_MODE_{INCLUDE,LIBRARY,PACKAGE}=ONLY >bare.log
  expect_match 'no cuda backend.*install.*CUDA' cat bare.log
  expect_match 'no opencl backend.*install.*opencl-c-headers' cat bare.log
  expect_match '^CMAKE_BUILD_TYPE:STRING=Release$' cat bare/CMakeCache.txt
  if grep -i '^Catch2' bare/CMakeCache.txt; then
    fail "a build without tests looked for Catch2"
  fi

  build bare
  expect_match '^cuda +none +.*built without cudaTypedefs\.h' bare/bin/gpuferry info
  expect_match '^hsa +none +.*built without hsa/' bare/bin/gpuferry info
  expect_match '^opencl +none +.*built without CL/cl\.h' bare/bin/gpuferry info
  expect_match '^1 of 1 pairs passed' bare/bin/gpuferry check
  expect_hello bare/bin/hello
}

# The two ways share one build folder, so the library is compiled once for both.
test_add_subdirectory() { build_and_run_consumer embedded add_subdirectory; }
test_fetch_content() { build_and_run_consumer embedded FetchContent; }

"test_$1"
