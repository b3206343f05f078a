# shellcheck shell=bash
# What the package tests share. CMakeLists.txt sets their environment, and each works in the current folder.

set -euo pipefail

here=$FERRY_SOURCE_DIR/tests/package

fail() {
  echo "FAILED: $*" >&2
  exit 1
}

# expect_match PATTERN COMMAND...
expect_match() {
  local output
  output=$("${@:2}") || fail "'${*:2}' ended with status $?: $output"
  grep -Eq -- "$1" <<<"$output" || fail "expected /$1/ from '${*:2}', but got: $output"
}

# expect_hello COMMAND...
# Runs examples/hello.c, however it was built.
expect_hello() { expect_match '^There and back again$' "$@"; }

# configure_afresh SOURCE FOLDER [CMAKE_OPTION...]
# Forgets the last configuration but keeps its objects, so that a second run need not compile again.
configure_afresh() {
  rm -f "$2/CMakeCache.txt"
  env -u CMAKE_BUILD_TYPE "$CMAKE" -S "$1" -B "${@:2}"
}

build() { "$CMAKE" --build "$@" --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}"; }

# build_and_run_consumer FOLDER WAY [CMAKE_OPTION...]
build_and_run_consumer() {
  configure_afresh "$here/consumer" "$1" -DWAY="$2" -DSOURCE="$FERRY_SOURCE_DIR" "${@:3}"
  rm -f "$1/hello"
  build "$1"
  expect_hello "$1/hello"
}
