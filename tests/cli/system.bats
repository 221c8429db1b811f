#!/usr/bin/env bats
# The process tree, memory, and the whole system.
load helpers

# In a namespace, the system is our own processes.
isolated() {
	unshare --pid --fork --mount-proc "$@"
}

needs_system() {
	isolated cal-record -a -o /dev/null true || skip 'measuring the system takes privilege'
}

@test "in a parallel build, the slow compiler shows by its source file" {
	echo 'int fast;' | tee one.c >two.c
	seq 1500 | sed 's/.*/int f&(int x) { return x * & % (x + &); }/' >slow.c
	MAKEFLAGS='' cal-record -o a.cal make -s -j3 CFLAGS=-O2 CPPFLAGS= CC=gcc one.o two.o slow.o
	has "$(query 'select command from t limit 1' --view processes a.cal)" 'cc1 .*slow\.c'
	has "$(cal-report a.cal | grep -A 14 '^Processes')" '      .*cc1 .*slow\.c'
}

@test "the tree has each process's handling, and its status where the kernel tells" {
	cal-record -p '(ignore)env' -p '(track)timeout' -o a.cal sh -c 'env sh -c "sleep 0.1; true"; timeout 9 sh -c "sleep 0.1; exit 5"; true'
	cal-merge -o a.cal a.cal
	same "$(query "select handling from t where command like 'env%' or command like 'timeout%' or executable like '%/env' order by start_ns" --view processes a.cal | xargs)" 'ignore track'
	same "$(query "select count(*) from t where executable like '%/sleep'" --view processes a.cal)" 1
	printf '6.15\n%s\n' "$(uname -r)" | sort -CV || skip 'older kernels do not tell the statuses'
	same "$(query "select exit_status from t where command like 'timeout%'" --view processes a.cal)" 5
}

@test "--memory-usage follows resident, shared and private memory" {
	cal-record --memory-usage -o a.cal "$PYTHON" -c 'import mmap, time
time.sleep(0.2)
private = b"x" * (50 << 20)
shared = mmap.mmap(-1, 30 << 20)
shared.write(memoryview(private)[:30 << 20])
time.sleep(0.4)
del private, shared
time.sleep(0.4)'
	between 50 "$(query 'select max(private_bytes) >> 20 from t' --view memory a.cal)" 65
	between 30 "$(query 'select max(shared_bytes) >> 20 from t' --view memory a.cal)" 45
	same "$(query 'select resident_bytes < 3e7, peak_bytes > 8e7 from t order by time_ns desc limit 1' --view memory a.cal)" '1|1'
	has "$(cal-aggregate a.cal | cal-report)" ' [89].\.. MiB .*python'
}

@test "the system has short processes' functions, and each CPU's use" {
	needs_system
	build idlers
	# shellcheck disable=SC2016 # for the inner shell
	isolated cal-record -a -o a.cal sh -c 'for _ in $(seq 400); do ./idlers 0 0.5; done >/dev/null'
	between 120 "$(query "select total_samples from t where function = 'work'" a.cal)" 500
	same "$(query 'select count(*) from t' --view cpus a.cal)" "$(getconf _NPROCESSORS_ONLN)"
	between 0.2e9 "$(query 'select sum(busy_ns) from t' --view cpus a.cal)" 1e12
	has "$(cal-report a.cal)" 'idle'
}

@test "the system by module, by process or as one, in user or kernel code, for a duration" {
	needs_system
	build idlers
	watch() {
		isolated bash -c './idlers 0 0 & sleep 0.1; cal-record --duration 300ms -o a.cal "$@"' - "$@"
	}
	watch --scope system -e cpu-clock:user
	between 20 "$(query "select samples from t where function = 'work'" a.cal)" 400
	lacks "$(query 'select module from t' a.cal)" kernel
	watch --scope system -e cpu-clock:kernel -m fprof
	lacks "$(query 'select module from t' a.cal)" idlers
	watch --scope system,attr-proc
	same "$(query 'select module from t' --view modules -p idlers a.cal | grep -v kernel)" '[user]'
	watch --scope System,attr-none
	same "$(query 'select executable from t' --view executables a.cal)" '[unattributed]'
	watch -a -m ecount
	between 1 "$(counter context-switches)" 1e9
}

@test "the system can be one control group" {
	needs_system
	group=$(findmnt -n -t cgroup2 -o TARGET | head -n 1)/cal-test-$$
	[ "$group" != "/cal-test-$$" ] && mkdir "$group" || skip 'no control group can be made'
	build idlers
	cp idlers inside
	# shellcheck disable=SC2016 # for the inner shell
	run isolated cal-record -a --cgroup "$group" -o a.cal sh -c './idlers 0 200; echo $$ >"$0/cgroup.procs"; ./inside 0 200' "$group"
	rmdir "$group"
	same "$(query "select module from t where function = 'work'" a.cal)" inside
}

@test "the system needs privilege, and says so" {
	needs_perf_events
	[ "$(cat /proc/sys/kernel/perf_event_paranoid)" -gt 0 ] || skip 'anyone may measure this system'
	run -125 unprivileged 'cal-record -a -o a.cal touch ran'
	has "$output" 'needs root, CAP_PERFMON'
	[ ! -e ran ]
	echo 'scope = system' >.caliperinit
	run -125 cal-record true
	has "$output" 'only on the command line'
}
