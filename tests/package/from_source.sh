#!/usr/bin/env bash
# usage: from_source.sh TEST
# Tests that build the library again, as a user would.

# shellcheck source=tests/package/common.sh
source "$(dirname "$0")/common.sh"

unset CFLAGS # The outer build's sanitizer is no part of these.

simulators=$LD_LIBRARY_PATH
IFS='|' read -ra amd_machine <<<"${FERRY_AMD_MACHINE-}" # The environment of the mock of /dev/kfd.

# configure_bare FOLDER [CMAKE_OPTION...]
# With a compiler and CMake alone: every search for a header or a package looks in ./nowhere. The only GPU drivers
# are those in $drivers.
configure_bare() {
  LD_LIBRARY_PATH=${drivers-} OCL_ICD_VENDORS=${icds:-$PWD/nowhere} configure_afresh "$FERRY_SOURCE_DIR" "$1" \
    -DBUILD_TESTING=OFF -DCMAKE_FIND_ROOT_PATH="$PWD/nowhere" -DCMAKE_FIND_ROOT_PATH_MODE_{INCLUDE,LIBRARY,PACKAGE}=ONLY \
    "${@:2}" &>"$1.log"
}

# expect_stop PATTERN [CMAKE_OPTION...]
expect_stop() {
  ! configure_bare choices "${@:2}" || fail "CMake did not stop with: ${*:2}"
  expect_match "$1" tr -d '\n' <choices.log
}

test_choices() {
  expect_stop 'FERRY_WITH_CUDA is ON.*pip install .*nvidia-cuda-runtime.*-DFERRY_WITH_CUDA=OFF' -DFERRY_WITH_CUDA=ON
  local off=(-DFERRY_WITH_CUDA=OFF) # In case this machine has a real driver.
  expect_stop 'FERRY_WITH_HSA is ON.*apt-get install libhsa-runtime-dev' "${off[@]}" -DFERRY_WITH_HSA=yes
  FERRY_WITH_OPENCL=on expect_stop 'FERRY_WITH_OPENCL is ON.*apt-get install opencl-c-headers' "${off[@]}"
  expect_stop 'FERRY_WITH_MPI is ON.*apt-get install libopenmpi-dev' "${off[@]}" -DFERRY_WITH_MPI=ON
  expect_stop 'needs FERRY_WITH_CUDA=ON' "${off[@]}" -DFERRY_WITH_NVRTC=ON
  expect_stop "is 'maybe'; it must be AUTO, ON or OFF" -DFERRY_WITH_CUDA=maybe

  mkdir -p driver
  touch driver/libcuda.so.1
  echo libigdrcl.so >driver/intel.icd
  drivers=$PWD/driver expect_stop "driver \\($PWD/driver/libcuda.so.1\\) would go unused.*pip install"
  drivers=$PWD/driver configure_bare choices "${off[@]}" || fail "CMake stopped for a backend that is OFF"
  drivers=$PWD/driver expect_stop 'would go unused' # The environment counts in a folder that has stopped, too.
  LD_LIBRARY_PATH=$PWD/driver FERRY_WITH_CUDA=OFF "$CMAKE" choices >/dev/null
  icds=$PWD/driver expect_stop 'intel.icd\) would go unused.*opencl-c-headers' "${off[@]}"
  if [[ ${FERRY_AMD_MACHINE-} ]]; then
    ! env "${amd_machine[@]}" "$CMAKE" choices >choices.log 2>&1 || fail "CMake did not stop beside an AMD GPU"
    expect_match 'libhsa-runtime64.so.1\) +would +go +unused.*libhsa-runtime-dev' tr -d '\n' <choices.log
  fi
}

test_mended_by_its_command() {
  rm -rf mended
  mkdir mended
  cd mended || exit
  local hidden=(-DCMAKE_FIND_ROOT_PATH="$PWD") # So only what is under this folder can be found.
  drivers=$simulators expect_stop 'would go unused' "${hidden[@]}"
  eval "$(grep 'pip install' choices.log) --quiet"
  drivers=$simulators configure_bare choices "${hidden[@]}" -DFERRY_WITH_{NVRTC,NVTX}=ON || fail "$(cat choices.log)"
  expect_match 'the cuda backend, with the headers in .*/nvidia-headers/' cat choices.log
}

test_bare_machine() {
  # -O0 only saves time here. The build type is left to the project.
  configure_bare bare -DFERRY_WERROR=ON -DCMAKE_CXX_FLAGS_RELEASE="-O0 -DNDEBUG" || fail "$(cat bare.log)"
  expect_match 'without the cuda backend.*install.*nvidia-cuda-runtime' cat bare.log
  expect_match 'without the opencl backend.*install opencl-c-headers' cat bare.log
  expect_match '^CMAKE_BUILD_TYPE:STRING=Release$' cat bare/CMakeCache.txt
  if grep -i '^Catch2' bare/CMakeCache.txt; then
    fail "a build without tests looked for Catch2"
  fi

  build bare
  expect_match '^cuda +none +.*built without cudaTypedefs\.h: install nvidia-cuda-runtime' bare/bin/gpuferry info
  expect_match '^hsa +none +.*built without hsa/.*install libhsa-runtime-dev, and' bare/bin/gpuferry info
  expect_match '^opencl +none +.*built without CL/cl\.h' bare/bin/gpuferry info
  FERRY_SIM_DEVICES=0 expect_match '^1 of 1 pairs passed' bare/bin/gpuferry check
  FERRY_SIM_DEVICES=0 expect_hello bare/bin/hello

  # That build, taken to machines with a GPU.
  if [[ $FERRY_TEST_DEVICES == *cuda* ]]; then
    expect_no_default 'cuda \(built without cudaTypedefs\.h'
    CUDA_VISIBLE_DEVICES='' expect_hello bare/bin/hello
    FERRY_SIM_INIT_RESULT=34 expect_hello bare/bin/hello
  fi
  export FERRY_SIM_DEVICES=0
  if [[ ${FERRY_AMD_MACHINE-} ]]; then
    expect_no_default 'hsa \(built without hsa/' "${amd_machine[@]}"
    expect_hello env "${amd_machine[@]}" HIP_VISIBLE_DEVICES=7 bare/bin/hello
  fi
  if [[ ${FERRY_OPENCL_GPU_VENDORS-} ]]; then
    expect_no_default 'opencl \(built without CL/' "OCL_ICD_VENDORS=$FERRY_OPENCL_GPU_VENDORS"
  fi
}

# expect_no_default CAUSE [VARIABLE=VALUE...]
expect_no_default() {
  ! env "${@:2}" bare/bin/gpuferry check >check.log || fail "the check passed, with a GPU that goes unused"
  expect_match "default device FAILED: .*$1.*FERRY_DEVICE=host" cat check.log
  expect_hello env "${@:2}" FERRY_DEVICE=host bare/bin/hello
}

# The two ways share one build folder, so the library is compiled once for both.
test_add_subdirectory() { build_and_run_consumer embedded add_subdirectory; }
test_fetch_content() { build_and_run_consumer embedded FetchContent; }

"test_$1"
