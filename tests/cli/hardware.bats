#!/usr/bin/env bats
# The measurements that need a processor's counters: with tests/support/standin.c, and live where there are some.
load helpers

standin() {
	rm -f standin.log
	"$(dirname "$(command -v cal-record)")/../standin/cal-record" -o a.cal "$@"
}

needs_two_cpus() {
	taskset -c 0 taskset -c 1 true || skip 'it needs CPUs 0 and 1'
}

# unit NAME FILE=TEXT...
unit() {
	export STANDIN_SYSFS=$SCRATCH/sys
	for setting in "${@:2}"; do
		install -D -m 644 <(echo "${setting#*=}") "sys/bus/event_source/devices/$1/${setting%%=*}"
	done
}

ON_BOTH='import os, time
for cpu in 0, 1:
    os.sched_setaffinity(0, {cpu})
    while time.process_time() < 0.3 * (cpu + 1): pass'

@test "each hardware measurement works, or says why not before the program starts" {
	needs_perf_events
	for measurement in branch_prediction dcache icache dtlb itlb; do
		if cal-record -m "$measurement" -o a.cal "$PYTHON" -c 'open("ran", "w"); import json, random; sorted(random.random() for _ in range(10 ** 6))' 2>refusal; then
			between 1 "$(query 'select count(*) from t' a.cal)" 1000000
			rm ran
		else
			has "$(cat refusal)" 'cannot sample .*page-faults work everywhere'
			[ ! -e ran ]
		fi
	done
}

@test "ecount takes what the machine has, and derives its ratios" {
	needs_perf_events
	build pages
	standin -m ecount ./pages 2000
	same "$(counter instructions)" "$(counter page-faults)"
	same "$(counter branch_miss_percent)" 100
	between 0.99 "$(counter cpi "value * $(counter instructions) / $(counter cycles)")" 1.01
	lacks "$(cal-report a.cal)" 'caled'
	cal-record -m ecount -o a.cal ./pages 2000
	if cal-record -m ecount -e cycles,instructions -o a.cal ./pages 2000; then
		between 0.05 "$(counter cpi)" 100
	fi
}

@test "events that share counters are scaled and marked, and one that never ran is not zero" {
	needs_perf_events
	needs_two_cpus
	STANDIN_SHARING=1 standin -m ecount -e cycles,page-faults "$PYTHON" -c "$ON_BOTH"
	between 0.9 "$(counter cycles "1.0 * value / $(counter cpu_ns)")" 1.1
	between 30 "$(counter cycles coverage_percent)" 70
	same "$(counter cycles nature) $(counter page-faults nature)" 'scaled measured'
	has "$(cal-report --format csv --view threads a.cal 2>&1)" 'Scaled: .*cycles [3-6].%'
	mv a.cal scaled.cal
	standin -m ecount -e cycles "$PYTHON" -c "$ON_BOTH"
	same "$(counter ghz 'round(value), nature' scaled.cal)" '1.0|scaled'
	taskset -pc 1 "$BASHPID"
	STANDIN_SHARING=1 standin -m ecount -e cycles true
	same "$(counter cycles "value || nature")" 'never ran'
	same "$(query 'select cycles from t' --view runs a.cal)" ''
	run -1 cal-report --baseline a.cal --fail-above cycles:1% a.cal
}

@test "a hybrid processor counts on both kinds of core, and a region on one" {
	needs_perf_events
	needs_two_cpus
	unit cpu_core type=4 cpus=0
	unit cpu_atom type=10 cpus=1-1023
	standin -m ecount -e cycles "$PYTHON" -c "$ON_BOTH"
	between 0.9 "$(counter cycles "1.0 * value / $(counter cpu_ns)")" 1.1
	same "$(counter cycles nature)" measured
	same "$(grep '^cpu=[01] ' standin.log | cut -d' ' -f1,3 | xargs)" 'cpu=0 config=400000000 cpu=1 config=a00000000'
	build regions
	run -125 standin -m ecount --user-regions -e instructions ./regions 100
	has "$output" taskset
	taskset -pc 1 "$BASHPID"
	standin -m ecount --user-regions -e instructions ./regions 100
	same "$(counter instructions)" 100
}

@test "misses come by function, at the best precision, and without branch records if there are none" {
	needs_perf_events
	build pages
	for measurement in branch dcache icache dtlb itlb; do
		standin -m "$measurement" -s 10 ./pages 5000
		between 4900 "$(query "select samples * 10 from t where function = 'touch'" a.cal)" 5100
		has "$(cat standin.log)" 'precise=2 samples=1'
		between 5000 "$(query "select max(value) from t where event like '%misses'" --view counters a.cal)" 5200
	done
}

@test "dcache takes Intel's load latency under its leader, or AMD's IBS" {
	needs_perf_events
	build regions
	unit cpu type=4 format/event=config:0-7 format/umask=config:8-15 format/ldlat=config1:0-15 \
		events/mem-loads=event=0xcd,umask=1,ldlat=3 events/mem-loads-aux=event=3,umask=0x82
	standin -m dcache -s 1 ./regions 10
	has "$(xargs <standin.log)" 'config=8203 precise=0 samples=0 member=0 cpu=[0-9]+ type=4 config=1cd precise=2 samples=1 member=1'
	same "$(query "select \"mem-loads\" from t where object = 'table'" --view data a.cal)" 64
	rm -r sys
	unit ibs_op type=11
	standin -m dcache -s 1 ./regions 10
	same "$(query "select ibs_op from t where object = 'table'" --view data a.cal)" 64
}

@test "samples never share a counter" {
	needs_perf_events
	STANDIN_COUNTERS=2 run -125 standin -m fprof -e cycles,instructions,branches touch ran
	has "$output" 'no counter is left for branches'
	[ ! -e ran ]
	LIBPFM_FORCE_PMU=icl STANDIN_COUNTERS=2 run -125 standin -m fprof -e fp touch ran
	has "$output" 'fp: no counter is left'
	STANDIN_COUNTERS=1 standin -s 400000,10%,CC "$PYTHON" -c 'sum(range(10 ** 7))'
	same "$(query 'select distinct cycles / samples from t where samples' a.cal)" 400000
}

@test "floating-point operations encode for Intel and AMD" {
	encoding() {
		cal-events --format csv --describe "$1" | grep -o 'config 0x[0-9a-f]*'
	}
	has "$(cal-events --describe fp)" 'flops=4\*fp_arith_inst_retired:128b_packed_single\+256b_packed_double'
	for processor in skl icl spr; do
		same "$(encoding $processor::fp_arith_inst_retired:128b_packed_single+256b_packed_double)" 'config 0x18c7'
	done
	same "$(encoding amd64_fam19h_zen4::retired_sse_avx_flops:any)" 'config 0x1f03'
}
