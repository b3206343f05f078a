#!/bin/sh
# Usage: check_copy.sh SUITE LIBRARY
# Shows that the suite and the library are all that another machine needs, side by side or in bin/ and lib/.
set -eu

folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
unset LD_LIBRARY_PATH

mkdir "$folder/flat" "$folder/bin" "$folder/lib"
cp "$1" "$2" "$folder/flat"
cp "$1" "$folder/bin"
cp "$2" "$folder/lib"
cd "$folder"

for suite in flat/ferry_conformance bin/ferry_conformance; do
  if ! ldd "$suite" | grep "libgpuferry.*/$(basename "$folder")/"; then
    echo "$suite does not load the library that was copied with it" >&2
    exit 1
  fi
  FERRY_TEST_DEVICES=host "$suite" '[devices],[fills]~[full]'
done

if FERRY_TEST_DEVICES=host,cuda:999 flat/ferry_conformance '[devices]' >missing.log; then
  echo "the suite passed although a device in FERRY_TEST_DEVICES is missing" >&2
  exit 1
fi
grep 'cuda:999' missing.log
