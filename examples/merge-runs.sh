#!/bin/sh
# Profiles a program once for each argument, and reports on all the runs together. They stay in runs/.
#
#   merge-runs.sh PROGRAM ARGUMENT...
set -eu
program=$1
shift
mkdir runs
for argument in "$@"; do
	cal-record -o runs/%p.cal --program-output /dev/null -- "$program" "$argument"
done
cal-merge runs | cal-symbolize -o all.cal
cal-report --view runs,functions --top 10 all.cal
