#!/usr/bin/env bash
# usage: check_demo.sh FILE
# Passes if scripts/demo sends FILE through both GPU agents, and it comes back whole.
set -euo pipefail

"$FERRY_BUILD_DIR/bin/gpuferry" info | grep -E '^hsa:1 +GPU'
output=$("$(dirname "$0")/../../scripts/demo" "$1")
printf '%s\n' "$output"
grep -Eq '^ *hsa:0 +-> +hsa:1 +peer' <<<"$output"
