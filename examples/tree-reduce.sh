#!/bin/sh
# Sums a directory of many databases into one, as a tree, on all CPUs. Summing is associative, so the result is that of
# one long cal-aggregate. With its --sshlogin, GNU parallel spreads the same jobs over hosts that share the files.
#
#   [FAN_IN=64] tree-reduce.sh DIRECTORY OUTPUT
set -eu
level=$1
scratch=$(mktemp -d)
trap 'rm -r "$scratch"' EXIT

depth=0
while [ "$(find "$level" -name '*.cal' | wc -l)" -gt "${FAN_IN:-64}" ]; do
	depth=$((depth + 1))
	mkdir "$scratch/$depth"
	# Damage is noted in a sum and comes out at the end, so status 4 need not stop the tree.
	find "$level" -name '*.cal' -print0 | sort -z |
		OUT="$scratch/$depth" parallel -0 -n "${FAN_IN:-64}" \
			"printf '%s\\0' {} | cal-aggregate --files-from - -o \"\$OUT\"/{#}.cal || [ \$? = 4 ]"
	level=$scratch/$depth
done
cal-aggregate -o "$2" "$level"
