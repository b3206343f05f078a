#!/bin/sh
# usage: check_mutant.sh FERRY_MODEL FOLDER
# Passes if, with the library in FOLDER and its mutation $FERRY_MUTANT, the model reports a mismatch, its seed
# and a shrunk program, and the real library passes with that seed.
set -eu
model=$1 folder=$2

fail() {
  echo "check_mutant: $*" >&2
  exit 1
}

# The search goes on from the next seed after a race that was lost by luck, which cannot be shrunk, and
# after one that a simulated driver noticed before the model could.
seed=0
for _ in $(seq 20); do
  status=0
  report=$(LD_LIBRARY_PATH="$folder:$LD_LIBRARY_PATH" \
    "$model" --keep-memory --seed $((seed + 1)) --operations 200000) || status=$?
  echo "$report"
  [ "$status" -eq 3 ] || fail "the exit status is $status, and a mismatch's is 3"
  seed=$(echo "$report" | sed -n 's/^MISMATCH with seed \([0-9]*\),.*/\1/p')
  [ -n "$seed" ] || fail "no seed was printed"
  steps=$(echo "$report" | sed -n 's/^Shrunk from [0-9]* steps to \([0-9]*\):$/\1/p')
  if [ -n "$steps" ] && [ "$steps" -le 30 ] && echo "$report" | grep -q '^Mismatch: .* but the model has '; then
    "$model" --keep-memory --seed "$seed" || fail "the real library fails with that seed too"
    exit 0
  fi
done
fail "no mismatch of the model's own was shrunk to 30 steps or fewer"
