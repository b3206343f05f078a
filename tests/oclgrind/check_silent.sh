#!/usr/bin/env bash
# Usage: check_silent.sh COMMAND...
# Oclgrind prints its diagnostics to stderr, in many forms, and leaves the exit status alone. So this fails
# with 99 if the command succeeds but prints anything there.
set -u
unset FERRY_LOG OCLGRIND_LOG

status=0
{ diagnostics=$("$@" 2>&1 >&3) || status=$?; } 3>&1
if [[ $diagnostics ]]; then
  printf 'Diagnostics:\n%s\n' "$diagnostics"
  ((status != 0)) || status=99
fi
exit "$status"
