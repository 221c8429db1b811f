#!/usr/bin/env bats
# What takes ptrace: cstack, syscalls, failures, and sampling where perf events are refused.
load helpers

near() {
	between "$(awk "BEGIN { print $2 - $3 }")" "$1" "$(awk "BEGIN { print $2 + $3 }")"
}

@test "waits on a lock, asleep and on a pipe have their shares, paths and holder, without privilege" {
	for level in -O2 -O0; do
		build waiter "$level"
		read -r lock sleep pipe < <(unprivileged 'cal-record -m cstack -o a.cal ./waiter')
		share() {
			query "select sum(percent) from t where kind = '$1' and path like '_start;%;main;$2;%'" --view waits --thread waiter a.cal
		}
		near "$(share lock take_lock)" "$lock" 3
		near "$(share sleep doze)" "$sleep" 3
		near "$(share pipe read_pipe)" "$pipe" 3
		has "$(query "select object, holder from t where kind = 'lock' limit 1" --view waits a.cal)" '^big_lock\|holder \([0-9]+\)$'
	done
}

@test "wall time is running, runnable or blocked" {
	build crowd
	cal-record -m cstack -o a.cal taskset -c "$(taskset -pc $$ | grep -oE '[0-9]+$')" ./crowd 3 300
	between 0.8e9 "$(query "select total_cpu_ns from t where function = 'work'" a.cal)" 0.95e9
	between 1.4e9 "$(query "select total_runnable_ns from t where function = 'work'" a.cal)" 30e9
	same "$(query 'select count(*) from t where wall_ns != cpu_ns + runnable_ns + blocked_ns' a.cal)" 0
	same "$(query 'select kind from t limit 1' --view waits a.cal)" thread
}

@test "a child, a socket and a blocked write are told apart, and a stack may be of any depth" {
	cal-record -m cstack -o a.cal "$PYTHON" -c 'import os, socket, subprocess, sys, threading
subprocess.run(["sleep", "0.2"])
near, far = socket.socketpair()
threading.Timer(0.2, far.send, [b"x"]).start()
near.recv(1)
reader = subprocess.Popen("sleep 0.2; cat >/dev/null", shell=True, stdin=subprocess.PIPE, bufsize=0)
assert os.write(reader.stdin.fileno(), bytes(10 ** 6)) == 10 ** 6
def down(depth): return list(map(down, [depth - 1])) if depth else sum(range(10 ** 7))
down(400)'
	for kind in child socket pipe; do
		between 0.12e9 "$(query "select sum(blocked_ns) from t where kind = '$kind'" --view waits -p root a.cal)" 20e9
	done
	between 1 "$(query "select sum(samples) from t where path like '_start;%' and length(path) > 10000" --view paths a.cal)" 1e6
}

@test "--duration 0 shows each of 1,000 threads' stacks once" {
	needs_ptrace
	build idlers -O0
	./idlers 1000 0 >/dev/null 3>&- &
	started+=($!)
	eventually grep -q '^Threads:.1001' "/proc/$!/status"
	sleep 0.2
	cal-attach -m cstack --duration 0 -o a.cal $!
	same "$(query "select count(*) from t where function = 'idle' and state = 'lock'" a.cal)" 1000
	same "$(query "select state from t where function = 'main'" a.cal)" running
	has "$(cal-report --top 3 a.cal)" 'idlers, thread [0-9]+ of process [0-9]+: lock never'
}

@test "ignored signals neither interrupt a traced program's wait nor prolong it" {
	cat >a.c <<-'END'
		#include <signal.h>
		#include <sys/epoll.h>
		#include <unistd.h>
		#include "spin.h"
		int main(void) { struct epoll_event event; pid_t parent = getpid(), child = fork();
			if (!child) for (int i = 0; i < 400; i++) { kill(parent, SIGWINCH); usleep(20000); }
			double start_ms = clock_ms(CLOCK_MONOTONIC); int count = epoll_wait(epoll_create1(0), &event, 1, 300);
			double ms = clock_ms(CLOCK_MONOTONIC) - start_ms; kill(child, SIGKILL); return count || ms < 299 || ms > 4000; }
	END
	gcc -O2 -I"$ROOT/tests/programs" a.c
	build refuse
	for options in '-m cstack' '-m syscalls' '-m fprof'; do
		# shellcheck disable=SC2086 # several words
		./refuse cal-record $options -o a.cal ./a.out
	done
}

count_calls() {
	cat >a.c <<-'END'
		#include <fcntl.h>
		#include <unistd.h>
		__attribute__((noinline)) void probe(void) { open("/nowhere", O_RDONLY); getppid(); }
		int main(void) { for (int i = 0; i < 300; i++) probe(); if (fork()) usleep(200000); else probe(); }
	END
	gcc -O1 -g a.c
	"$@" cal-record -m syscalls -o a.cal ./a.out
	same "$(query "select calls, errors from t where syscall = 'getppid'" a.cal)" '301|0'
	between 0.2e9 "$(query "select wall_ns from t where syscall = 'clock_nanosleep'" a.cal)" 10e9
	between 250 "$(query "select errors from t where syscall = 'openat' and error = 'ENOENT' and function = 'probe' and line = 3" --view callers a.cal)" 301
}

@test "syscalls has counts, errors, times and callers, by ptrace" {
	build refuse
	count_calls ./refuse
	rm a.cal
	unprivileged 'cal-record -m syscalls -o a.cal ./a.out'
	same "$(query "select calls from t where syscall = 'getppid'" a.cal)" 301
}

@test "and by tracepoints" {
	needs_perf_events
	# shellcheck disable=SC2016 # for the inner shell
	with_tracefs=(unshare -m sh -c '{ [ -d /sys/kernel/tracing/events ] || mount -t tracefs none /sys/kernel/tracing; } && exec "$@"' -)
	"${with_tracefs[@]}" test -d /sys/kernel/tracing/events/syscalls || skip 'there are no tracepoints for this user'
	count_calls "${with_tracefs[@]}"
	"${with_tracefs[@]}" cal-record -m syscalls -o a.cal grep -q '^TracerPid:.0' /proc/self/status
	"${with_tracefs[@]}" cal-record -m ecount -e syscalls:sys_enter_getppid -o a.cal ./a.out
	same "$(counter syscalls:sys_enter_getppid)" 301
}

@test "a crash names its signal, and where it is traced the failing thread's stack" {
	cat >a.c <<-'END'
		#include <pthread.h>
		#include <unistd.h>
		__attribute__((noinline)) void *fail(void *nowhere) { *(volatile int *)nowhere = 1; return 0; }
		int main(void) { pthread_t thread; pthread_create(&thread, 0, fail, 0); pause(); }
	END
	gcc -O2 -g -pthread a.c
	ulimit -c 0
	run -139 cal-record -o a.cal ./a.out
	has "$(cal-report a.cal)" 'killed by signal 11'
	for options in '-m fprof --failure-stack' '-m cstack'; do
		# shellcheck disable=SC2086 # several words
		cal-record $options -o a.cal sh -c './a.out; true' 2>/dev/null
		same "$(query 'select state, function, line, pid != tid from t where depth = 0' --view failures a.cal)" 'SIGSEGV|fail|3|1'
		has "$(cal-report a.cal)" 'start_thread'
	done
	# shellcheck disable=SC2016 # for the inner shell
	run -137 cal-record --failure-stack -o a.cal sh -c 'kill -KILL $$'
	has "$(cal-report a.cal)" 'SIGKILL'
}

@test "where perf events are refused, the default measurement samples by ptrace and says so" {
	build refuse
	build split
	unprivileged './refuse cal-record sh -c "./split; (exit 3); true" >a.cal'
	has "$(cal-report a.cal)" 'sampled by ptrace.*seccomp'
	for share in sixty:33 in_worker:27 in_child:18; do
		near "$(query "select total_percent from t where function = '${share%:*}'" a.cal)" "${share#*:}" 6
	done
	between 0 "$(query "select total(percent) from t where module != 'split'" --view modules a.cal)" 10
	between 0.29e9 "$(query "select cpu_ns from t where thread = 'worker'" --view threads a.cal)" 0.35e9
	same "$(query "select origin, exit_status from t where pid order by start_ns" --view processes a.cal | sed 's/.*|$//; s/^fork|0/-/' | xargs)" 'root|0 exec|0 - fork|3'
	run -127 ./refuse cal-record -o a.cal nonesuch
}

@test "a traced program keeps its signals, its job control and its daemons" {
	# shellcheck disable=SC2016 # for the inner shell
	run -7 cal-record -m cstack -o a.cal sh -c 'trap "exit 7" USR1; (sleep 0.1; grep -q "^State:.[Tt]" /proc/$$/status && kill -CONT $$) & kill -STOP $$; wait; kill -USR1 $$'
	cal-record -m cstack -o a.cal sh -c '(sleep 0.3; grep TracerPid /proc/self/status >left) >/dev/null 2>&1 &' 3>&-
	eventually test -s left
	has "$(cat left)" 'TracerPid:.0'
}

@test "transfers, timeouts and job control do under tracing what they do without" {
	build calls
	build refuse
	for case in broken_pipe broken_socket messages vectors timeouts continued suspended; do
		runs=()
		for way in env 'cal-record -m cstack -o a.cal' 'cal-record -m syscalls -o b.cal' 'cal-record --failure-stack -o c.cal'; do
			# shellcheck disable=SC2086 # several words
			./refuse $way ./calls "$case" 3>&- &
			runs+=($!)
		done
		for run in "${runs[@]}"; do
			wait "$run" || complain "$case has failed with $?"
		done
	done
	./refuse cal-record -m syscalls -o a.cal ./calls stolen
}

@test "a 32-bit program's wait is not interrupted" {
	cat >a.c <<-'END'
		static int call(int n, int a, int b, int c, int d) { asm volatile("int $0x80" : "+a"(n) : "b"(a), "c"(b), "d"(c), "S"(d) : "memory"); return n; }
		char event[64];
		void _start(void) { int parent = call(20, 0, 0, 0, 0);
			if (!call(2, 0, 0, 0, 0)) call(1, call(168, 0, 0, 100, 0), 0, 0, 0);
			call(1, -call(256, call(254, parent, 0, 0, 0), (int)event, 1, 300), 0, 0, 0); }
	END
	{ gcc -m32 -O1 -static -nostdlib -fno-pie -fno-stack-protector a.c && ./a.out; } || skip 'there are no 32-bit programs'
	cal-record -m cstack -o a.cal ./a.out
}

@test "sampling goes on while threads are created quickly" {
	build calls -O1 -fno-inline
	cal-record -m cstack -o a.cal ./calls churning
	between 30 "$(query "select total_samples from t where function = 'churning'" a.cal)" 1e6
}

@test "a call through a null pointer and a stack overflow have their callers" {
	cat >a.c <<-'END'
		int down(int depth) { volatile char room[200]; room[0] = depth; return down(depth + 1) + room[0]; }
		int main(int count, char **words) { int (*volatile nowhere)(void) = 0; return 1 + (count > 1 ? down(0) : nowhere()); }
	END
	gcc -O0 -g a.c
	ulimit -c 0 -s 256
	run -139 cal-record --failure-stack -o a.cal ./a.out
	same "$(query 'select function from t where depth = 1' --view failures a.cal)" main
	run -139 cal-record --failure-stack -o a.cal ./a.out deep
	between 100 "$(query "select count(*) from t where function = 'down'" --view failures a.cal)" 2000
}
