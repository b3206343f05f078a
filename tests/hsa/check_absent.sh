#!/bin/sh
# usage: check_absent.sh GPUFERRY REASON [DEVICE_FILE]
#
# Checks that `gpuferry info` gives REASON for having no HSA device, and that the other drivers work.
# Exits with 77, for a skipped test, on a machine that has DEVICE_FILE.
set -eu
gpuferry=$1 reason=$2

if [ -e "${3-}" ]; then
  echo "skipped: this machine has $3"
  exit 77
fi

info=$("$gpuferry" info)
printf '%s\n' "$info"
case $info in
  *hsa:0*) echo "there is an HSA device" && exit 1 ;;
  *"$reason"*) "$gpuferry" check ;;
  *) echo "it does not say: $reason" && exit 1 ;;
esac
