#!/usr/bin/env bats
# cal-record --from-perf: on what perf records here, and on public recordings of real hardware where those are at hand.
load helpers

RECORDINGS=${CAL_RECORDINGS:-$ROOT/../shared/recordings}

needs_recordings() {
	[ -f "$RECORDINGS/expected.csv" ] || skip 'CAL_RECORDINGS names no folder of recordings'
}

record() {
	perf record -q --no-bpf-event -N "$@"
}

needs_perf() {
	record -o /dev/null true 2>/dev/null || skip 'perf does not work here'
	build split
}

@test "every event and module of the public recordings has perf's totals" {
	needs_recordings
	same "$("$PYTHON" "$ROOT/tests/support/recordings.py" "$RECORDINGS")" '31 agree'
	for name in sleep.data sleep.compressed2.data; do
		same "$(query 'select samples, complete from t' --view runs <(cal-record --from-perf "$RECORDINGS/$name"))" '7|1'
	done
}

@test "load latency has perf's shares by level" {
	needs_recordings
	cal-record --from-perf "$RECORDINGS/perf.data.weight_struct" | cal-aggregate -o a.cal
	same "$(query 'select level, round(percent, 2) from t' --view levels a.cal | paste -sd,)" 'fill buffer|42.26,L3|29.39,L1|23.88,L2|4.46'
}

@test "branch records have perf's sources, targets and mispredictions" {
	needs_recordings
	needs_perf
	for name in branch-4.14 branch_stack_spec callgraph_and_branch-3.8; do
		perf script -f -i "$RECORDINGS/perf.data.$name" -G -F brstack 2>/dev/null | tr -s ' ' '\n' | grep '^0x[1-9a-f]' >theirs
		cal-record --from-perf "$RECORDINGS/perf.data.$name" -o a.cal
		same "$(query 'select sum(count) from t' --view arcs a.cal)" "$(wc -l <theirs)"
		if grep -q /M/ theirs; then
			same "$(query 'select sum(mispredicted) from t' --view arcs a.cal)" "$(grep -c /M/ theirs)"
		fi
	done
}

@test "files, pipes, compression, stack copies and call chains give perf's samples, with names" {
	needs_perf
	build split -fno-omit-frame-pointer -O0
	for options in '' '-z' '-g' '--call-graph dwarf,16384' '-B -z --call-graph dwarf'; do
		# shellcheck disable=SC2086 # several words
		record -e cpu-clock:u -F 500 $options -o perf.data ./split >/dev/null
		cal-record --from-perf perf.data -o a.cal
		same "$(query 'select samples from t' --view runs a.cal)" "$(perf script -i perf.data -G -F tid | wc -l)"
		has "$(query 'select function from t limit 1' a.cal)" '^[a-z_]+$'
		if [[ $options == *-g* ]]; then
			between 60 "$(query "select total_percent from t where function = 'main'" a.cal)" 85
		fi
	done
	# shellcheck disable=SC2002 # a pipe
	cat perf.data | cal-record --from-perf - | cal-merge - a.cal 2>&1 >/dev/null | grep 'given twice'
	record -e cpu-clock:u,task-clock:u -o - ./split 2>/dev/null | cal-record --from-perf - -p root-forks --module-include split -o a.cal
	between 0.8e9 "$(query 'select cpu_ns from t' --view runs a.cal)" 1.5e9
	same "$(query 'select module from t' --view modules a.cal)" split
}

@test "a sample that reads a group counts for each member" {
	needs_perf
	build pages
	record -e '{page-faults,minor-faults}:uS' -c 100 -o perf.data ./pages 5000
	cal-record --from-perf perf.data -o a.cal
	between 4800 "$(query "select \"minor-faults\" from t where function = 'touch'" a.cal)" 5200
}

@test "a program rebuilt since perf recorded it gets no names from the new build" {
	needs_perf
	record -B -e cpu-clock:u -o perf.data ./split >/dev/null
	sleep 0.05
	build split -O1
	cal-record --from-perf perf.data -o a.cal
	same "$(query "select function from t where module = 'split'" a.cal 2>/dev/null)" '[unknown]'
}

@test "a damaged perf.data yields what it can, and anything else a clear error" {
	needs_perf
	record -e cpu-clock:u -F 4000 -o perf.data ./split >/dev/null
	head -c 20000 perf.data >cut.data
	run -4 cal-record --from-perf cut.data -o a.cal
	has "$output" 'cut.data: it is cut short'
	between 100 "$(query 'select samples from t' --view runs a.cal)" 1000
	run -4 cal-report a.cal
	run -125 cal-record --from-perf a.cal -o b.cal
	has "$output" 'not what perf record writes'
	run -125 cal-record --from-perf perf.data -o perf.data
	[ ! -e b.cal ]
	record -e cpu-clock:u -F 20 -g -d -o small.data ./split >/dev/null
	"$PYTHON" - <<-'END'
		import random, subprocess
		whole = open("small.data", "rb").read()
		random.seed(1)
		for _ in range(60):
		    data = bytearray(whole)
		    for _ in range(random.choice([1, 4, 30])):
		        data[random.randrange(min(len(data), 4000))] = random.choice([0, 1, 9, 128, 255])
		    done = subprocess.run(["cal-record", "--from-perf", "-"], input=data, capture_output=True, timeout=60)
		    assert done.returncode in (0, 4, 125), done.stderr
		    if done.returncode != 125:
		        assert subprocess.run(["cal-report", "--view", "modules"], input=done.stdout, capture_output=True).returncode in (0, 4)
	END
}
