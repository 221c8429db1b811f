#!/bin/sh
# Fails with status 3 if NEW takes more CPU time than OLD, and prints a comparison in Markdown.
#
#   [RUNS=10] [LIMIT=5] ci-gate.sh OLD NEW [ARGUMENT...]
set -eu
old=${1?usage: ci-gate.sh OLD NEW [ARGUMENT...]} new=${2?NEW is missing}
shift 2
scratch=$(mktemp -d)
trap 'rm -r "$scratch"' EXIT

# The two take turns, so that a machine that slows down meanwhile slows both. Databases can be appended to.
# If a program fails, the gate says so.
for _ in $(seq "${RUNS:-10}"); do
	cal-record --program-output /dev/null -- "$old" "$@" >>"$scratch/old.cal" || [ $? -lt 125 ]
	cal-record --program-output /dev/null -- "$new" "$@" >>"$scratch/new.cal" || [ $? -lt 125 ]
done
cal-report --format markdown --baseline "$scratch/old.cal" --fail-above "cpu_ns:${LIMIT:-5}%" "$scratch/new.cal"
