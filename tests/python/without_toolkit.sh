#!/usr/bin/env bash
# usage: without_toolkit.sh COMMAND...
#
# Runs the command as on a machine that has NVIDIA's driver, here the simulated one in $FERRY_SIMULATED_DRIVER,
# and no CUDA toolkit. Empty folders cover the toolkit's in a mount namespace, so its links in the default include
# and library folders lead nowhere. Exits with 77, for a skipped test, where that cannot be done, except in CI.
set -euo pipefail

give_up() {
  echo "skipped: $*"
  [[ ${CI-} == true ]] || exit 77
  exit 1
}

mapfile -t toolkits < <(readlink -e -- "${CUDAToolkit_ROOT-}" "${CUDA_HOME-}" "${CUDA_PATH-}" /usr/local/cuda* /opt/cuda |
  sort -u)
if ((${#toolkits[@]})) && [[ ! ${FERRY_IN_NAMESPACE-} ]]; then
  unshare=(unshare --mount)
  ((EUID == 0)) || unshare+=(--map-root-user)
  "${unshare[@]}" true || give_up "the CUDA toolkit cannot be hidden without a mount namespace"
  FERRY_IN_NAMESPACE=1 exec "${unshare[@]}" bash "$0" "$@"
fi
for toolkit in "${toolkits[@]}"; do
  mount -t tmpfs hidden "$toolkit"
done
unset CUDAToolkit_ROOT CUDA_HOME CUDA_PATH FERRY_CUDA_INCLUDE_DIR
for header in cuda.h nvrtc.h nvtx3/nvToolsExt.h; do
  if "${CXX:-c++}" -x c++ -E - <<<"#include <$header>" &>/dev/null; then
    give_up "$header is among the system's own headers, where it cannot be hidden"
  fi
done

driver=$(mktemp -d)
trap 'rm -rf "$driver"' EXIT
cp "$FERRY_SIMULATED_DRIVER" "$driver/libcuda.so.1"
# An architecture that NVRTC does not know gets PTX, which is all that the simulator can run.
LD_LIBRARY_PATH=$driver FERRY_SIM_DRIVER_VERSION=13000 FERRY_SIM_ARCHITECTURE=91 FERRY_CACHE_BYTES=0 "$@"
