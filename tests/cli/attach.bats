#!/usr/bin/env bats
# cal-attach.
load helpers

# Starts a program in the background as $target, to end with the test.
start() {
	"$@" >printed 3>&- &
	target=$!
	started+=("$target")
}

has_threads() {
	[ "$(find "/proc/$target/task" -mindepth 1 -maxdepth 1 | wc -l)" -ge "$1" ]
}

is_untraced() {
	! grep -q '^TracerPid:.[1-9]' /proc/"$target"/task/*/status 2>/dev/null
}

@test "every measurement attaches, with all threads and their names" {
	needs_perf_events
	needs_ptrace
	build idlers
	start ./idlers 40 0
	eventually has_threads 41
	for measurement in scgprof fprof cstack overview pmu_trace; do
		cal-attach -m "$measurement" --duration 300ms -o a.cal "$target"
		between 0.02e9 "$(query "select cpu_ns from t where function = 'work'" --view functions a.cal)" 0.6e9
		same "$(query 'select count(*) from t where pid' --view threads a.cal)" 41
	done
	for measurement in ecount cpu traps syscalls; do
		cal-attach -m "$measurement" --duration 300ms -o a.cal "$target"
		between 0.01e9 "$(query "select cpu_ns from t where tid = $target" --view threads a.cal)" 0.6e9
	done
	same "$(query 'select command, origin from t where pid' --view processes a.cal)" './idlers 40 0|root'
	is_untraced
}

@test "it follows new threads and children, counts nothing twice, and ends with its target" {
	needs_perf_events
	build split
	build pages
	mkfifo go
	start sh -c 'read -r _ <go; ./pages 3000; exec ./split'
	cal-attach -o a.cal "$target" 3>&- &
	sampler=$!
	cal-attach -m ecount -o counted.cal "$target" 3>&- &
	eventually test -s a.cal -a -s counted.cal
	echo >go
	wait "$sampler" $!
	between 270 "$(query "select total_samples from t where function = 'in_worker'" a.cal)" 400
	between 180 "$(query "select total_samples from t where function = 'in_child'" a.cal)" 270
	between 3000 "$(query "select \"page-faults\" from t where executable like '%/pages'" --view processes counted.cal)" 3200
	between 1.05e9 "$(query 'select cpu_ns from t' --view runs counted.cal)" 1.4e9
}

@test "threads born during the attach are counted once" {
	needs_perf_events
	cat >a.c <<-'END'
		#include <pthread.h>
		#include <stdio.h>
		#include <sys/mman.h>
		#include <unistd.h>
		pthread_barrier_t go;
		void *run(void *unused) { pthread_barrier_wait(&go); volatile char *m = mmap(0, 50 << 12, 3, MAP_SHARED | MAP_ANON, -1, 0);
			for (int i = 0; i < 50; i++) m[i << 12] = 1; return unused; }
		int main(void) { pthread_t threads[400]; pthread_barrier_init(&go, 0, 401);
			for (int i = 0; i < 400; i++) { pthread_create(threads + i, 0, run, 0); usleep(300); }
			while (access("go", F_OK)) usleep(1000);
			pthread_barrier_wait(&go); for (int i = 0; i < 400; i++) pthread_join(threads[i], 0); }
	END
	gcc -O2 -pthread a.c
	start ./a.out
	eventually has_threads 20
	cal-attach -m traps -o a.cal "$target" 3>&- &
	eventually test -s a.cal
	touch go
	wait $!
	same "$(query "select samples from t where function = 'run'" a.cal)" 20000
}

@test "with -p it takes the descendants that there are already" {
	needs_perf_events
	build idlers
	start sh -c './idlers 0 0; true'
	eventually pgrep -P "$target" idlers
	cal-attach --duration 100ms -o a.cal "$target"
	same "$(query 'select count(*) from t where pid' --view processes a.cal)" 1
	cal-attach --duration 200ms -p idlers -o a.cal "$target"
	touch stop
	same "$(query "select handling, origin, cpu_ns > 0 from t where pid = $target or ppid = $target order by pid != $target" --view processes a.cal | xargs)" 'track|root|1 measure|exec|1'
	has "$(query 'select function from t' a.cal)" work
}

@test "a deleted program, in other mount and PID namespaces, has its names" {
	needs_perf_events
	unshare -Urmpf true || skip 'there are no user namespaces'
	build idlers
	mkdir hidden
	start unshare -Urmpf --kill-child sh -c 'mount -t tmpfs none hidden && mv idlers hidden/gone && exec hidden/gone 2 0'
	eventually pgrep -P "$target" gone
	inner=$(pgrep -P "$target")
	rm "/proc/$inner/root$SCRATCH/hidden/gone"
	cal-attach --duration 200ms -o a.cal "$inner"
	touch stop
	wait "$target"
	same "$(query 'select module, function from t limit 1' a.cal)" 'gone|work'
}

@test "triggers and regions work in a program that was already running" {
	needs_perf_events
	cat >a.c <<-'END'
		#include <caliper_control.h>
		#include <unistd.h>
		int main(void) { while (access("stop", F_OK)) { CALIPER_PMU_TAKE_SAMPLE_5(); usleep(5000); } }
	END
	gcc -O2 -I"$ROOT/include" a.c
	start ./a.out
	eventually grep -q a.out "/proc/$target/comm"
	cal-attach -m pmu_trace -s ,,NO_EVENT --duration 300ms -o a.cal "$target"
	between 3 "$(query "select count(*) from t where origin = 5 and function = 'main'" a.cal)" 65
}

@test "Ctrl-C ends it cleanly, and a stopped target stays stopped" {
	needs_ptrace
	build idlers
	start ./idlers 2 0
	eventually has_threads 3
	kill -STOP "$target"
	env --default-signal=INT cal-attach -m cstack -o a.cal "$target" 3>&- &
	eventually test -s a.cal
	kill -INT $!
	wait $!
	same "$(query 'select complete from t' --view runs a.cal)" 1
	eventually grep -q '^State:.T' "/proc/$target/status"
	kill -CONT "$target"
	touch stop
	wait "$target"
}

@test "200 attaches, some of them killed, cost a busy server no request" {
	needs_perf_events
	needs_ptrace
	build server
	build refuse
	start ./server 280
	eventually has_threads 2
	mkfifo stream
	ways=('cal-attach' 'cal-attach -m cstack -F 2000' './refuse cal-attach' './refuse cal-attach -m syscalls' 'cal-attach -m ecount -p all')
	for round in $(seq 200); do
		way=${ways[round % 5]}
		if ((round % 3)); then
			$way --duration 10ms -o a.cal "$target"
		else
			$way -o stream "$target" &
			tool=$!
			exec 4<stream
			sleep "0.0$((round % 40 / 10))$((round % 10))"
			kill -KILL "$tool"
			timeout 20 cat <&4 >a.cal
			wait "$tool" 2>/dev/null || true
		fi
		eventually is_untraced
	done
	touch stop
	wait "$target"
	between 200 "$(cat printed)" 1e9
}

@test "each thing in the way gets its own message" {
	needs_perf_events
	needs_ptrace
	run -1 cal-attach -o a.cal 4194999
	has "$output" 'no process 4194999'
	run -2 cal-attach -o a.cal sleep
	has "$output" 'not a process id'
	start sh -c 'true & exec sleep 100'
	eventually pgrep -r Z -P "$target"
	run -1 cal-attach -o a.cal "$(pgrep -P "$target")"
	has "$output" 'has exited'
	run -125 cal-record -p "$target"
	has "$output" "cal-attach $target"
	cal-attach -m cstack -o b.cal "$target" 3>&- &
	eventually test -s b.cal
	run -1 cal-attach -m cstack -o a.cal "$target"
	has "$output" 'already traced'
	if [ "$(id -u)" = 0 ]; then
		run -1 unprivileged "cal-attach -o a.cal $target"
		has "$output" 'another user'
	fi
	[ ! -e a.cal ]
	kill "$target"
	wait $!
}

is_in_call() {
	grep -q "^$1 " "/proc/$target/syscall"
}

@test "a blocked write and a wait's registers outlast an attach, also one that fails" {
	needs_ptrace
	build calls
	build refuse
	start ./calls blocked
	eventually is_in_call 20
	./refuse cal-attach -m syscalls --duration 50ms -o a.cal "$target"
	cal-record -m cstack -o b.cal sh -c 'echo $$ >traced; until [ -e go ]; do sleep 0.05; done' 3>&- &
	started+=($!)
	eventually test -s traced
	run -1 ./refuse cal-attach -m syscalls -o a.cal "$target" "$(cat traced)"
	touch go
	wait $!
	wait "$target"
	start ./calls registers
	cal-attach -m cstack --duration 100ms -o a.cal "$target"
	wait "$target"
}

@test "attaching does not block a thread that executes a program" {
	needs_ptrace
	build calls
	start ./calls executing
	for _ in $(seq 30); do
		status=0
		timeout -s KILL 20 cal-attach -m cstack --duration 5ms -o a.cal "$target" 2>/dev/null || status=$?
		between 0 "$status" 1
	done
	touch go
	wait "$target"
}

@test "cstack needs no descriptor for each thread, and summed threads keep their stacks" {
	needs_ptrace
	build idlers -O0
	start ./idlers 200 0
	eventually has_threads 201
	sleep 0.2
	build refuse
	(ulimit -n 64 && ./refuse cal-attach -m cstack --duration 0 -o a.cal "$target")
	same "$(query "select count(*) from t where function = 'idle'" a.cal)" 200
	cal-aggregate -o b.cal a.cal
	same "$(query "select count(distinct function) from t where function in ('idle', 'main')" --view stacks b.cal)" 2
	lacks "$(cal-report --view stacks b.cal)" 'thread 0'
}

@test "a sleep stays one after a look, a stopped process shows so, and the exit status is told" {
	needs_ptrace
	start sleep 100
	eventually is_in_call 230
	for _ in 1 2; do
		eventually grep -q '^State:.S' "/proc/$target/status"
		cal-attach -m cstack --duration 0 -o a.cal "$target"
		same "$(query 'select distinct state from t' a.cal)" sleep
	done
	kill -STOP "$target"
	eventually grep -q '^State:.T' "/proc/$target/status"
	cal-attach -m cstack --duration 0 -o a.cal "$target"
	same "$(query 'select distinct state from t' a.cal)" stopped
	cal-attach -m cstack -o b.cal "$target" 3>&- &
	eventually test -s b.cal
	kill -KILL "$target"
	wait $!
	has "$(cal-report b.cal)" 'killed by signal 9'
}
