# shellcheck shell=bash
# What the scripts share: messages, installing what is missing, and building. Source it; do not run it.

set -euo pipefail

root=$(CDPATH='' cd -- "$(dirname -- "${BASH_SOURCE[0]}")/.." && pwd)
jobs=${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}

# What the tests need beyond a compiler and CMake, by Debian's names.
# shellcheck disable=SC2034 # The scripts use it.
readonly test_packages=(catch2 opencl-c-headers ocl-icd-libopencl1 pocl-opencl-icd python3 pkg-config)
# What the HSA tests need as well. Not every distribution has a ROCr that they can run on.
# shellcheck disable=SC2034
readonly hsa_test_packages=(libhsa-runtime-dev libhsakmt-dev libamd-comgr-dev)

# NVIDIA's own package on PyPI that holds cuda.h and cudaTypedefs.h.
readonly cuda_package=nvidia-cuda-runtime cuda_package_version=13.0.96

say() { printf '%s: %s\n' "${0##*/}" "$*" >&2; }

die() {
  say "$@"
  exit 1
}

# Prints the comment at the top of the running script.
usage() { sed -n '2,/^$/s/^# \{0,1\}//p' "$0"; }

usage_error() {
  say "$@"
  usage >&2
  exit 2
}

have_command() { command -v "$1" >/dev/null; }
have_header() { "${CXX:-c++}" -x c++ -E - <<<"#include <$1>" &>/dev/null; }
have_rocm_header() { [[ -f ${ROCM_PATH:-/opt/rocm}/include/$1 ]] || have_header "$1"; }
have_library() { PATH=$PATH:/sbin:/usr/sbin ldconfig -p | grep -F "$1" >/dev/null; }

# Whether this machine has what a Debian package provides, wherever it came from.
have() {
  case $1 in
    gcc) have_command "${CC:-cc}" ;;
    g++) have_command "${CXX:-c++}" ;;
    abigail-tools) have_command abidiff ;;
    ninja-build) have_command ninja ;;
    catch2) have_header catch2/catch_version_macros.hpp || have_header catch2/catch.hpp ;;
    libhsa-runtime-dev) have_rocm_header hsa/hsa_ext_amd.h ;;
    libhsakmt-dev) have_rocm_header hsakmt.h || have_rocm_header hsakmt/hsakmt.h ;;
    libamd-comgr-dev) have_rocm_header amd_comgr.h || have_rocm_header amd_comgr/amd_comgr.h ;;
    opencl-c-headers) have_header CL/cl.h ;;
    ocl-icd-libopencl1) have_library libOpenCL.so.1 ;;
    pocl-opencl-icd) grep -qsi pocl "${OCL_ICD_VENDORS:-/etc/OpenCL/vendors}"/*.icd ;;
    python3-pip) python3 -m pip --version &>/dev/null ;;
    *) have_command "$1" ;;
  esac
}

# try_to_provide PACKAGE...
# Installs those that are missing. Where it may not, it prints the command that does, and fails.
try_to_provide() {
  local package missing=() as_root=()
  for package; do
    have "$package" || missing+=("$package")
  done
  ((${#missing[@]})) || return 0

  if ! have_command apt-get; then
    say "please install what Debian calls: ${missing[*]}"
    return 1
  fi
  ((EUID == 0)) || as_root=(sudo -n)
  if "${as_root[@]}" true 2>/dev/null; then
    say "installing ${missing[*]}"
    # One unreachable source fails the update, though the others may have all that is needed.
    "${as_root[@]}" apt-get -qq update >&2 || true
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
      apt-get -qq install --no-install-recommends "${missing[@]}" >&2 && return
  fi
  say "some packages are missing. To install them, run:"
  printf '\n    sudo apt-get update && sudo apt-get install %s\n\n' "${missing[*]}" >&2
  return 1
}

# provide_build_tools [PACKAGE...]
# Provides what any build needs, along with those packages, or ends the script.
provide_build_tools() {
  local builder=make
  if have ninja-build; then
    builder=ninja-build
    export CMAKE_GENERATOR=${CMAKE_GENERATOR:-Ninja} # It applies only to a new build folder.
  fi
  try_to_provide gcc g++ cmake "$builder" "$@" || exit 1
}

# configure FOLDER [CMAKE_OPTION...]
configure() { cmake -S "$root" -B "$@" >&2; }

# build FOLDER [CMAKE_OPTION...]
build() { cmake --build "$@" --parallel "$jobs" >&2; }

# provide_cuda_headers FOLDER
# Where a configured build found no CUDA toolkit, gives it the headers from PyPI. Fails if they cannot be had.
provide_cuda_headers() {
  local found unpacked=$root/build-deps/$cuda_package-$cuda_package_version
  found=$(sed -n 's/^FERRY_CUDA_INCLUDE_DIR:[A-Z]*=//p' "$1/CMakeCache.txt")
  [[ -f $found/cudaTypedefs.h ]] && return

  local headers=$unpacked/nvidia/cu13/include
  if [[ ! -f $headers/cuda.h || ! -f $headers/cudaTypedefs.h ]]; then
    say "no CUDA toolkit was found; taking its headers from the PyPI package $cuda_package"
    try_to_provide python3-pip || return
    python3 -m pip install --quiet --no-deps --only-binary :all: --upgrade --target "$unpacked" \
      "$cuda_package==$cuda_package_version" >&2 || return
    if [[ ! -f $headers/cuda.h || ! -f $headers/cudaTypedefs.h ]]; then
      say "$cuda_package has no cuda.h and cudaTypedefs.h in $headers"
      return 1
    fi
  fi
  configure "$1" -DFERRY_CUDA_INCLUDE_DIR:PATH="$headers"
}
