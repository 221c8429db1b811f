#!/usr/bin/env bats
# caliper_control.h: regions and triggers; and pmu_trace.
load helpers

needs_watchpoints() {
	needs_perf_events
	build regions
	cal-record -m ecount --user-regions -o a.cal ./regions 2
	cal-report a.cal >/dev/null 2>refusal || skip "$(cat refusal)"
	rm a.cal
}

@test "the header compiles cleanly as old and new C and C++, and does nothing unmeasured" {
	cat >a.c <<-'END'
		#include <caliper_control.h>
		#include <errno.h>
		int other(void);
		int main(void) { errno = 7; CALIPER_PMU_ENABLE(); if (other()) CALIPER_PMU_TAKE_SAMPLE_3(); else CALIPER_PMU_DISABLE(); return errno - 7; }
	END
	printf '#include <caliper_control.h>\nint other(void);\nint other(void) { CALIPER_PMU_DISABLE(); return 1; }\n' >b.c
	for compiler in 'gcc -std=c89' 'gcc -O2 -flto -masm=intel' 'clang -std=c17 -O2' 'g++ -x c++ -std=c++98 -O2' 'clang++ -x c++ -Wold-style-cast'; do
		$compiler -Wall -Wextra -Wpedantic -Wconversion -Wshadow -Werror -I"$ROOT/include" a.c b.c
		./a.out
	done
}

@test "a region counts and samples its N faults, and none from outside it or another thread" {
	needs_watchpoints
	unprivileged 'cal-record -m ecount --user-regions ./regions 1234 >a.cal'
	same "$(counter page-faults)" 1234
	unprivileged 'cal-record -m traps --user-regions ./regions 1234 >a.cal'
	same "$(query 'select function, "page-faults" from t' a.cal)" 'touch|1234'
	cal-record -m cpu --user-regions -o a.cal ./regions 1234
	same "$(query 'select sum("page-faults") from t' --view timeline a.cal)" 1234
}

@test "regions work in a loaded library, a forked child and a program with no environment" {
	needs_watchpoints
	gcc -O2 -fPIC -shared -Wl,-Bsymbolic -o library.so "$ROOT/tests/programs/regions.c"
	cal-record -m traps --user-regions -o a.cal env -i sh -c './regions 500 ./library.so; ./regions 70'
	same "$(query "select module, samples from t where function = 'touch'" a.cal | xargs)" 'library.so|1000 regions|70'
}

@test "triggers give rows with their origin, their place and the N faults between them" {
	needs_watchpoints
	cal-events --measurement pmu_trace >my_pmu_trace
	for nothing in '"NO_EVENT"' None; do
		printf 'collect_sample_desc = True\nsampling_counter = %s\n' "$nothing" >>my_pmu_trace
		unprivileged 'cal-record -m my_pmu_trace ./regions 777 >a.cal'
		same "$(query 'select origin, function from t' a.cal | xargs)" '1|work 8|work'
		same "$(query 'select "page-faults", line from t where origin = 8' a.cal)" "777|$(grep -n SAMPLE_8 "$ROOT/tests/programs/regions.c" | cut -d: -f1)"
	done
	unprivileged 'cal-record -m pmu_trace -g -s ,,NO_EVENT ./regions 1 >a.cal'
	has "$(query 'select path from t' --view paths a.cal)" '^_start;.*;main;work$'
}

@test "a trace's samples and triggers add up, in order" {
	needs_watchpoints
	cal-record -m sample_cpu -s 100,,page-faults -o a.cal ./regions 5000
	same "$(query 'select sum("page-faults") from t where time_ns > (select time_ns from t where origin = 1)
		and time_ns <= (select time_ns from t where origin = 8) and tid = (select tid from t where origin = 1)' a.cal)" 5000
	between 100 "$(query "select count(*) from t where function = 'touch'" a.cal)" 107
	tail -n +2 query.csv | sort -c -s -n -t, -k1,1
}

@test "no mark is lost, however fast they come, and a region may end with its thread" {
	needs_watchpoints
	build marks
	unprivileged 'cal-record -m pmu_trace -s ,,NO_EVENT ./marks triggers 5000 8 >a.cal'
	same "$(query 'select count(*), count(distinct tid) from t' a.cal)" '40000|8'
	cal-record -m ecount --user-regions -o a.cal ./marks open 100 50
	between 5000 "$(counter page-faults)" 5500
	run -0 cal-record -m pmu_trace --duration 20ms -o a.cal ./marks triggers 200000 2
}

@test "a run without regions says so" {
	needs_perf_events
	has "$(cal-record --user-regions true | cal-report)" 'no thread reached CALIPER_PMU_ENABLE'
}

@test "a long region shows in each interval, and ends when any thread executes a program" {
	needs_watchpoints
	build pages
	cat >a.c <<-'END'
		#include <caliper_control.h>
		#include <pthread.h>
		#include <unistd.h>
		#include "spin.h"
		void *run(void *unused) { CALIPER_PMU_ENABLE(); SPIN_MS(500); execl("./pages", "pages", "3000", NULL); return unused; }
		int main(void) { pthread_t thread; pthread_create(&thread, NULL, run, NULL); pause(); }
	END
	gcc -O2 -pthread -I"$ROOT/include" -I"$ROOT/tests/programs" a.c
	cal-record -m cpu --user-regions -o a.cal ./a.out
	between 0 "$(counter page-faults)" 500
	between 4 "$(query 'select count(*) from t where cpu_ns > 1e7' --view timeline a.cal)" 1000
}

@test "threads that the recorder has no descriptors for run on, and the run is incomplete" {
	needs_watchpoints
	build marks
	for limit in 60 61 62 63; do
		(ulimit -n $((limit + 4 * $(nproc --all))) && timeout 60 cal-record -m pmu_trace -o a.cal ./marks triggers 300 200)
	done
	run cal-report --view runs a.cal
	[ "$status" = 0 ] || has "$output" 'some threads were not measured'
}
