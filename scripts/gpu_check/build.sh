#!/usr/bin/env bash
# Builds the bundle's test programs in build-test/, or in $FERRY_BUILD_DIR, and prints that folder.

# shellcheck source=scripts/common.sh
source "$(dirname -- "$(readlink -f -- "$0")")/../common.sh"

folder=${FERRY_BUILD_DIR:-$root/build-test}
provide_build_tools "${test_packages[@]}"
provide_cuda_headers || die "the test of adoption needs the CUDA headers"
configure "$folder" -DBUILD_TESTING=ON
build "$folder" --target ferry_conformance ferry_model ferry_native_cuda ferry_sharing
printf '%s\n' "$folder"
